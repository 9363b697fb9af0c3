//! Runs several scenarios on one cluster, so that the first failure does not hide the rest.
//!
//! Brokers are too slow to start for each scenario to be a `#[test]`. Set `SCENARIO` to part of a
//! name to run only those that match.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    time::Instant,
};

/// `scenarios!(&mut kafka; first, second)` calls each function with that argument, and then fails
/// if any of them did.
macro_rules! scenarios {
    ($cluster:expr; $($scenario:path),+ $(,)?) => {{
        let failed = [$($crate::harness::attempt(stringify!($scenario), || $scenario($cluster))),+];
        let failed: Vec<_> = failed.into_iter().flatten().collect();
        assert!(failed.is_empty(), "these scenarios failed, as printed above: {failed:?}");
    }};
}
pub(crate) use scenarios;

/// Gives the name back if the scenario panics.
pub fn attempt(name: &'static str, scenario: impl FnOnce()) -> Option<&'static str> {
    if std::env::var("SCENARIO").is_ok_and(|wanted| !name.contains(&wanted)) {
        return None;
    }
    let began = Instant::now();
    let failed = catch_unwind(AssertUnwindSafe(scenario)).is_err();
    let outcome = if failed { "FAILED" } else { "ok" };
    println!("scenario {name} ... {outcome} in {:.1?}", began.elapsed());
    failed.then_some(name)
}
