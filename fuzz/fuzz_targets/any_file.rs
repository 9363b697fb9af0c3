//! Decoding, and telling the kinds of file apart.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    rackplan_fuzz::check("", data, "");
});
