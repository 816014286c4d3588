//! Turns a request to stop into an error, so that the usual clean-up runs.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, ensure};

static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub fn catch() -> anyhow::Result<()> {
    ctrlc::set_handler(|| IS_INTERRUPTED.store(true, Ordering::Relaxed))
        .context("cannot watch for signals")
}

pub fn check() -> anyhow::Result<()> {
    ensure!(!IS_INTERRUPTED.load(Ordering::Relaxed), "interrupted");
    Ok(())
}
