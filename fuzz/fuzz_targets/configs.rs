//! `kafka-configs --describe`.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    rackplan_fuzz::check("All configs for ", data, rackplan_fuzz::ASSIGNMENT);
});
