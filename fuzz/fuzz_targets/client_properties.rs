//! Client properties and their JAAS setting.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let _ = rackplan::fuzzing::check_client_properties(data);
});
