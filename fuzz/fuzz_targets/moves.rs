//! `kafka-reassign-partitions --list`.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    rackplan_fuzz::check("t-0: replicas: ", data, rackplan_fuzz::ASSIGNMENT);
});
