//! Runs two independent pieces of work side by side.
//!
//! Neither piece can see the other, and work is divided by the input alone, so no result depends on
//! timing or on the number of cores. Split work only where that saves 5% of a run, and give the figure.

use std::{sync::LazyLock, thread::available_parallelism};

use rayon_core::{ThreadPool, ThreadPoolBuilder};

/// A plan has up to this many pieces in hand at once, and a short one must not queue behind a long one.
const MIN_THREADS: usize = 4;

/// Threads are kept because Linux often starts a new one on the busy core, but wakes one on an idle core.
static POOL: LazyLock<ThreadPool> = LazyLock::new(|| {
    let threads = available_parallelism().map_or(0, usize::from).max(MIN_THREADS);
    ThreadPoolBuilder::new().num_threads(threads).build().expect("threads can be started")
});

/// Both results. `first` runs on the calling thread.
pub fn both<A, B: Send>(first: impl FnOnce() -> A, second: impl FnOnce() -> B + Send) -> (A, B) {
    let mut other = None;
    let own = POOL.in_place_scope(|scope| {
        scope.spawn(|_| other = Some(second()));
        first()
    });
    (own, other.expect("a scope waits for its work"))
}
