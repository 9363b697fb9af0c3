//! Stands in for libfuzzer-sys while the fuzz targets are linted. The real one turns on a feature
//! of `cc`, and that would have cargo compile HiGHS and librdkafka a second time.

#[macro_export]
macro_rules! fuzz_target {
    ($target:expr) => {
        pub const TARGET: fn(&[u8]) = $target;
    };
}
