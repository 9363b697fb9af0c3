//! A policy file.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    for start in ["", "[pools]\np = [", "[pools]\np = [1]\n[[topics]]\nmatch = '"] {
        let _ = rackplan::fuzzing::read_policy(&format!("{start}{text}"));
    }
});
