//! A policy file.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let text = String::from_utf8_lossy(data);
    for start in ["", "[pools]\np = [", "[pools]\np = [1]\n[[topics]]\nmatch = '"] {
        let _ = rackplan::fuzzing::read_policy(&format!("{start}{text}"));
    }
});
