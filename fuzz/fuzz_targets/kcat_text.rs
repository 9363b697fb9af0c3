//! `kcat -L`.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    rackplan_fuzz::check("Metadata for all topics (from broker 1: b:9092/1):\n", data, "");
});
