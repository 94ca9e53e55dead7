//! Ctrl-C and SIGTERM.

use crate::error::Error;

/// Calls `stop`, on a thread of its own, at the first signal. A second one ends the process at once.
#[cfg(unix)]
pub(super) fn on_stop(stop: impl FnOnce() + Send + 'static) -> Result<(), Error> {
    use std::time::{Duration, Instant};

    use signal_hook::consts::{SIGINT, SIGTERM};

    /// `timeout` and some supervisors signal the process and then its group, which is one request.
    const ECHO: Duration = Duration::from_millis(50);

    let failed = |error| Error::Failed(format!("cannot handle signals: {error}"));
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM]).map_err(failed)?;
    let listen = move || {
        let mut signals = signals.forever();
        signals.next();
        let first = Instant::now();
        stop();
        if let Some(signal) = signals.find(|_| first.elapsed() > ECHO) {
            signal_hook::low_level::exit(128 + signal);
        }
    };
    crate::system::spawn("flow-signals", listen).map(drop)
}

/// Elsewhere Ctrl-C ends the process at once, and a run with checkpoints resumes as it does after a crash.
#[cfg(not(unix))]
pub(super) fn on_stop(_stop: impl FnOnce() + Send + 'static) -> Result<(), Error> {
    Ok(())
}
