//! Asking several brokers at once.

use std::thread;

/// Calls `work` for each item, on up to `at_once` threads. The results are in the items' order.
pub fn side_by_side<T: Sync, R: Send>(
    items: &[T],
    at_once: usize,
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let together = |some: &[T]| {
        thread::scope(|scope| {
            let threads: Vec<_> = some.iter().map(|item| scope.spawn(|| work(item))).collect();
            threads.into_iter().map(|own| own.join().expect("no read panics")).collect::<Vec<_>>()
        })
    };
    items.chunks(at_once).flat_map(together).collect()
}
