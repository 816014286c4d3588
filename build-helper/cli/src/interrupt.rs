//! Turns Ctrl-C and similar signals into an error, so that the usual clean-up runs.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use anyhow::{Context, ensure};
use signal_hook::consts::signal::*;

/// The signals that end a process by default and do not report a crash.
#[cfg(unix)]
const SIGNALS: &[c_int] = &[
    SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGVTALRM, SIGXCPU, SIGXFSZ,
];
#[cfg(windows)]
const SIGNALS: &[c_int] = &[SIGINT, SIGTERM, SIGBREAK];

static IS_INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Installs the signal handlers. From then on, a signal only makes [`check`] fail.
pub fn catch() -> anyhow::Result<()> {
    for &signal in SIGNALS {
        signal_hook::flag::register(signal, Arc::clone(&IS_INTERRUPTED))
            .context("cannot watch for signals")?;
    }
    Ok(())
}

/// Fails if a signal has arrived.
pub fn check() -> anyhow::Result<()> {
    ensure!(!IS_INTERRUPTED.load(Ordering::Relaxed), "interrupted");
    Ok(())
}
