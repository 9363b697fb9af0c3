//! `kafka-cluster list-endpoints`.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    rackplan_fuzz::check(
        "ID HOST PORT RACK STATE ENDPOINT_TYPE\n",
        data,
        rackplan_fuzz::ASSIGNMENT,
    );
});
