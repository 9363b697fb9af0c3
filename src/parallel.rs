//! Runs two independent pieces of work side by side.
//!
//! Neither piece can see the other, and work is divided by the input alone, so no result depends on
//! timing or on the number of cores.

use std::{sync::LazyLock, thread::available_parallelism};

use rayon_core::{ThreadPool, ThreadPoolBuilder};

/// A plan has up to this many pieces in hand at once, and a short one must not queue behind a long one.
const MIN_THREADS: usize = 4;
/// A pass over fewer partitions takes about as long as waking a thread.
const MIN_PARTITIONS: usize = 2000;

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

/// `work` on each of two parts, which have so many `partitions` together.
pub fn each<P: Send, T: Send>(
    partitions: usize,
    [one, other]: [P; 2],
    work: impl Fn(P) -> T + Sync,
) -> [T; 2] {
    match partitions < MIN_PARTITIONS {
        true => [work(one), work(other)],
        false => both(|| work(one), || work(other)).into(),
    }
}

/// `work` on each of `items`, which are by partition, with its position.
pub fn update<T: Send>(items: &mut [T], work: impl Fn(usize, &mut T) + Sync) {
    let count = items.len();
    let (front, back) = items.split_at_mut(count / 2);
    each(count, [(0, front), (count / 2, back)], |(first, items)| {
        (first..).zip(items).for_each(|(index, item)| work(index, item));
    });
}
