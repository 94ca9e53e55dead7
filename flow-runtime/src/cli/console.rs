//! All that is written for a person, and the live line that it must not trample.
//!
//! A failure to write to standard error is ignored: it must not end a run, and there is nowhere to report it.

use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Mutex};
use std::{env, fmt};

use clap::builder::styling::{AnsiColor, Style};
use flow_core::spec::{Diagnostics, SpecSource};
use indicatif::ProgressBar;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

use crate::error::Error;
use crate::human;
use crate::system::{lock, unix_now};

const ERROR: Style = AnsiColor::Red.on_default().bold();
const WARNING: Style = AnsiColor::Yellow.on_default().bold();
const NOTE: Style = AnsiColor::Cyan.on_default().bold();
const SUCCESS: Style = AnsiColor::Green.on_default().bold();

static LIVE_LINE: Mutex<Option<ProgressBar>> = Mutex::new(None);
static QUIET: AtomicBool = AtomicBool::new(false);
static COLOR: LazyLock<bool> = LazyLock::new(|| {
    io::stderr().is_terminal()
        && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && env::var_os("TERM").is_none_or(|term| term != "dumb")
});

/// Sends `tracing` events to standard error, unless the app has a subscriber of its own.
pub(super) fn start_logging(quiet: bool) {
    QUIET.store(quiet, Ordering::Relaxed);
    let level = if quiet { LevelFilter::WARN } else { LevelFilter::INFO };
    // A RUST_LOG that names only some crates must not hide the warnings of the others.
    let chosen = env::var(EnvFilter::DEFAULT_ENV).unwrap_or_default();
    // The S3 client logs each of its retries, where the connector names an outage once.
    let filter = EnvFilter::builder().parse_lossy(format!("{level},object_store=warn,{chosen}"));
    let subscriber = tracing_subscriber::fmt()
        .with_ansi(false)
        .event_format(LogLine { timed: !io::stderr().is_terminal() })
        .with_env_filter(filter)
        .with_writer(|| StandardError)
        .finish();
    let _ = tracing::subscriber::set_global_default(subscriber);
}

/// Keeps `bar` below whatever is printed, or erases the one that was there.
pub(super) fn set_live_line(bar: Option<ProgressBar>) {
    let mut line = lock(&LIVE_LINE);
    if let Some(old) = std::mem::replace(&mut *line, bar) {
        old.finish_and_clear();
    }
}

pub(super) fn error(text: &str) {
    write(labelled(ERROR, "error:", text).as_bytes());
}

pub(super) fn warning(text: &str) {
    write(labelled(WARNING, "warning:", text).as_bytes());
}

pub(super) fn note(text: &str) {
    write_unless_quiet(&labelled(NOTE, "note:", text));
}

pub(super) fn success(verb: &str, text: &str) {
    write_unless_quiet(&labelled(SUCCESS, verb, text));
}

pub(super) fn plain(text: &str) {
    write_unless_quiet(&format!("{}\n", printable(text)));
}

pub(super) fn diagnostics(diagnostics: &Diagnostics, source: &SpecSource) {
    if !diagnostics.is_empty() {
        write((diagnostics.render(source, *COLOR) + "\n").as_bytes());
    }
}

/// Shows the diagnostics, and gives the value if none of them is an error.
pub(super) fn accept<T>(
    value: Option<T>,
    diagnostics: &Diagnostics,
    source: &SpecSource,
) -> Result<T, Error> {
    self::diagnostics(diagnostics, source);
    value.filter(|_| !diagnostics.has_errors()).ok_or_else(|| {
        let errors = human::counted(diagnostics.errors().count() as u64, "error");
        Error::Spec(format!("cannot use {} because of {errors}", source.name))
    })
}

/// Writes what a command was asked for to standard output.
pub(super) fn data(text: &str) -> Result<(), Error> {
    let mut out = io::stdout().lock();
    out.write_all(text.as_bytes()).and_then(|()| out.flush()).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Error::OutputClosed,
        _ => Error::io("write to", Path::new("standard output"))(error),
    })
}

/// Escapes what a terminal would obey: messages quote rows and file names, which anyone may have written.
pub(super) fn printable(text: &str) -> Cow<'_, str> {
    let is_command = |c: char| c.is_control() && c != '\n' && c != '\t';
    if !text.contains(is_command) {
        return Cow::Borrowed(text);
    }
    text.chars().map(|c| if is_command(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

pub(super) fn accented(text: &str) -> String {
    styled(NOTE, text)
}

fn styled(style: Style, text: &str) -> String {
    if *COLOR { format!("{style}{text}{style:#}") } else { text.to_owned() }
}

fn labelled(style: Style, label: &str, text: &str) -> String {
    format!("{} {}\n", styled(style, label), printable(text))
}

fn write_unless_quiet(text: &str) {
    if !QUIET.load(Ordering::Relaxed) {
        write(text.as_bytes());
    }
}

fn write(bytes: &[u8]) {
    let write = || drop(io::stderr().write_all(bytes));
    match &*lock(&LIVE_LINE) {
        Some(bar) => bar.suspend(write),
        None => write(),
    }
}

struct StandardError;

impl Write for StandardError {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        write(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// `warning: text field=value`, after the time when the line is bound for a log.
struct LogLine {
    timed: bool,
}

impl<S, N> FormatEvent<S, N> for LogLine
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut out: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let metadata = event.metadata();
        let (style, label) = match *metadata.level() {
            Level::ERROR => (ERROR, "error:"),
            Level::WARN => (WARNING, "warning:"),
            Level::INFO => (NOTE, "note:"),
            Level::DEBUG => (Style::new(), "debug:"),
            _ => (Style::new(), "trace:"),
        };
        let mut text = String::new();
        if !metadata.target().starts_with(env!("CARGO_CRATE_NAME")) {
            text = format!("{}: ", metadata.target());
        }
        for span in context.event_scope().into_iter().flat_map(|scope| scope.from_root()) {
            text += &format!("{}: ", span.name());
        }
        context.format_fields(Writer::new(&mut text), event)?;
        if self.timed {
            write!(out, "{} ", human::time(unix_now()))?;
        }
        out.write_str(&labelled(style, label, &text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_shown_and_not_obeyed() {
        assert_eq!(printable("a\u{1b}[2Jb\r\n\tж"), "a\\u{1b}[2Jb\\r\n\tж");
    }
}
