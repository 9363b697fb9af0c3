//! Snapshots and reassignment JSON.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    rackplan_fuzz::check(r#"{"racks_known": true, "#, data, "}");
});
