//! An answer from Prometheus.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let start = br#"{"status": "success", "data": {"result": [{"metric": "#;
    for answer in [data, &[start, data, b"}]}}"].concat()] {
        let values = rackplan::fuzzing::read_prometheus(answer).unwrap_or_default();
        assert!(values.iter().all(|value| value.is_finite()));
    }
});
