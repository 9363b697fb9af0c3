//! `kcat -L -J`.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    rackplan_fuzz::check(r#"{"controllerid": 1, "#, data, "}");
});
