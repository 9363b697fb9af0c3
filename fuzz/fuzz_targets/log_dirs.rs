//! `kafka-log-dirs`.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    rackplan_fuzz::check(
        r#"{"brokers": [{"broker": 1, "logDirs": "#,
        data,
        rackplan_fuzz::ASSIGNMENT,
    );
});
