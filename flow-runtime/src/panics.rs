//! Turning a panic in user code into an error that says where it happened.

use std::any::Any;
use std::backtrace::{Backtrace, BacktraceStatus};
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

thread_local! {
    static CATCHING: Cell<bool> = const { Cell::new(false) };
    /// Where the panic that is being caught began, and any backtrace.
    static ORIGIN: Cell<Option<(String, Backtrace)>> = const { Cell::new(None) };
}

/// Keeps the panics that [`catch`] reports off standard error, where each worker would print its own.
pub(crate) fn install_hook() {
    let previous = panic::take_hook();
    panic::set_hook(Box::new(move |info| match info.location() {
        Some(location) if cfg!(panic = "unwind") && CATCHING.get() => {
            ORIGIN.set(Some((location.to_string(), Backtrace::capture())));
        }
        _ => previous(info),
    }));
}

/// The work's result, or `panicked at PLACE: MESSAGE`. The place is known once the hook is installed.
pub(crate) fn catch<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    let was_catching = CATCHING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    CATCHING.set(was_catching);
    let origin = ORIGIN.take();
    outcome.map_err(|panic| {
        let text = panic_text(&*panic);
        match origin {
            Some((place, trace)) if trace.status() == BacktraceStatus::Captured => {
                format!("panicked at {place}: {text}\n{trace}")
            }
            Some((place, _)) => format!("panicked at {place}: {text}"),
            None => format!("panicked: {text}"),
        }
    })
}

pub(crate) fn panic_text(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("no message")
}
