//! Processes several files in parallel.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::{iter, thread};

use anyhow::anyhow;

/// Runs `work` on each item, on up to `threads` threads. Items start in order, but the results may come in any order.
/// After an error, no more items are started.
pub fn map<T: Sync, R: Send>(
    items: &[T],
    threads: usize,
    work: impl Fn(&T) -> anyhow::Result<R> + Sync,
) -> anyhow::Result<Vec<R>> {
    let next = AtomicUsize::new(0);
    let worker = || {
        iter::from_fn(|| items.get(next.fetch_add(1, Ordering::Relaxed)))
            .map(&work)
            .collect::<anyhow::Result<Vec<R>>>()
            .inspect_err(|_| next.store(items.len(), Ordering::Relaxed))
    };
    thread::scope(|scope| {
        // The current thread works too, so the work gets done even if no thread can be spawned.
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, worker).ok();
        let others = Vec::from_iter((1..threads.min(items.len())).map_while(spawn));
        let mut results = worker()?;
        for other in others {
            results.extend(other.join().map_err(|_| anyhow!("a thread failed"))??);
        }
        Ok(results)
    })
}
