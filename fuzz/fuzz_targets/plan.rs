//! The plans that `compare` takes.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let _ = rackplan::fuzzing::read_plan(data);
});
