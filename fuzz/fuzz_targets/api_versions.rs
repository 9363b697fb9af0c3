//! `kafka-broker-api-versions`.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    rackplan_fuzz::check("b:9092 (id: ", data, rackplan_fuzz::ASSIGNMENT);
});
