//! `kafka-topics --describe`.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    rackplan_fuzz::check("Topic: ", data, "");
});
