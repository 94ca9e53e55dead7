//! What a run shows while it goes on: a live line on a terminal, plain lines in a log, and notes in both.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::console;
use crate::connector::input::Mode;
use crate::engine::{Holder, Monitor, Phase, Report};
use crate::error::Error;
use crate::human::{self, QUIET_SECONDS, RATE_WINDOW};
use crate::system::{spawn, unix_now};

/// A run that ends sooner shows no live line at all.
const BUSY_TICK: Duration = Duration::from_millis(200);
const IDLE_TICK: Duration = Duration::from_secs(1);
const FIRST_LOG_LINE: Duration = Duration::from_secs(10);
const BETWEEN_LOG_LINES: Duration = Duration::from_secs(60);
const BAR_STEPS: u64 = 1000;

/// Watches a run from a thread of its own. Dropping it erases the live line, and waits for no tick.
pub(super) struct ProgressDisplay {
    events: Sender<ProgressEvent>,
    thread: Option<JoinHandle<()>>,
}

enum ProgressEvent {
    Stopping,
    Ended,
}

impl ProgressDisplay {
    /// It draws a live line if it may, and if standard error is a terminal.
    pub(super) fn start(monitor: Arc<Monitor>, mode: Mode, may_draw: bool) -> Result<Self, Error> {
        let (events, received) = mpsc::channel();
        let bar = may_draw.then(|| ProgressBar::new(BAR_STEPS)).filter(|bar| !bar.is_hidden());
        let thread = spawn("flow-progress", move || watch(&monitor, mode, bar.as_ref(), &received))?;
        Ok(Self { events, thread: Some(thread) })
    }

    /// Says that the run is stopping. It never waits for standard error, so the caller stays free for a second signal.
    pub(super) fn stop_announcer(&self) -> impl FnOnce() + Send + use<> {
        let events = self.events.clone();
        move || drop(events.send(ProgressEvent::Stopping))
    }
}

impl Drop for ProgressDisplay {
    fn drop(&mut self) {
        let _ = self.events.send(ProgressEvent::Ended);
        let _ = self.thread.take().map(JoinHandle::join);
        console::set_live_line(None);
    }
}

fn watch(monitor: &Monitor, mode: Mode, bar: Option<&ProgressBar>, events: &Receiver<ProgressEvent>) {
    let started = Instant::now();
    let (mut samples, mut notes) = (RecentSamples::default(), Notes::default());
    let (mut next_line, mut logged_rows) = (FIRST_LOG_LINE, None);
    let (mut tick, mut drawn) = (BUSY_TICK, false);
    loop {
        match events.recv_timeout(tick) {
            Ok(ProgressEvent::Stopping) => tracing::info!("stopping; a second signal exits at once"),
            Ok(ProgressEvent::Ended) | Err(RecvTimeoutError::Disconnected) => return,
            Err(RecvTimeoutError::Timeout) => {}
        }
        let (report, elapsed) = (monitor.report(), started.elapsed());
        let sample = Sample::of(&report, mode, elapsed);
        samples.add(sample);
        for note in notes.news(&report) {
            match note {
                Note::Trouble(text) => tracing::warn!("{text}"),
                Note::Remark(text) => tracing::info!("{text}"),
            }
        }
        let line = samples.line(&report, unix_now());
        if let Some(bar) = bar {
            draw(bar, sample.done, &line);
            if !std::mem::replace(&mut drawn, true) {
                console::set_live_line(Some(bar.clone()));
            }
        } else if elapsed >= next_line && logged_rows.replace(sample.rows) != Some(sample.rows) {
            let percent =
                sample.done.map_or_else(String::new, |done| format!("{:.0}%, ", (done * 100.0).floor()));
            tracing::info!("{percent}{line}");
            next_line = elapsed + BETWEEN_LOG_LINES;
        }
        let busy = matches!(report.phase, Phase::Starting | Phase::Running);
        tick = if busy && bar.is_some() { BUSY_TICK } else { IDLE_TICK };
    }
}

fn draw(bar: &ProgressBar, done: Option<f64>, line: &str) {
    // indicatif's own colours would go by whether standard output is a terminal.
    let template = match done {
        Some(_) => console::accented("{bar:24}") + " {percent:>3}% {wide_msg}",
        None => console::accented("{spinner}") + " {wide_msg}",
    };
    bar.set_style(
        ProgressStyle::with_template(&template).expect("the templates are valid").progress_chars("━╸─"),
    );
    bar.set_message(line.to_owned());
    bar.update(|state| state.set_pos((done.unwrap_or(0.0) * BAR_STEPS as f64) as u64));
}

#[derive(Clone, Copy, Default)]
struct Sample {
    at: Duration,
    rows: u64,
    /// The share of the input that has been read, if it has an end and a known size.
    done: Option<f64>,
}

impl Sample {
    fn of(report: &Report, mode: Mode, at: Duration) -> Self {
        let sum = |(read, all): (u64, u64), (more_read, more)| (read + more_read, all + more);
        let sizes = report.inputs.iter().try_fold((0, 0), |sizes, input| Some(sum(sizes, input.progress?)));
        let sizes = sizes.filter(|&(_, all)| all > 0 && mode != Mode::Follow);
        let rows = report.inputs.iter().map(|input| input.rows).sum();
        Self { at, rows, done: sizes.map(|(read, all)| (read as f64 / all as f64).min(1.0)) }
    }
}

/// The recent samples.
#[derive(Default)]
struct RecentSamples(VecDeque<Sample>);

impl RecentSamples {
    fn add(&mut self, sample: Sample) {
        self.0.push_back(sample);
        while self.0.len() > 2 && sample.at - self.0[1].at >= RATE_WINDOW {
            self.0.pop_front();
        }
    }

    fn line(&self, report: &Report, now: u64) -> String {
        if report.phase == Phase::Starting {
            return "starting".to_owned();
        }
        let last = self.0.back().copied().unwrap_or_default();
        let first = if self.0.len() > 1 { self.0[0] } else { Sample::default() };
        let rate = human::rate(last.rows.saturating_sub(first.rows), last.at - first.at);
        let mut parts = vec![human::counted(last.rows, "row"), rate];
        if let Some(done) = last.done {
            let since = self.0.iter().find_map(|sample| Some((sample.at, sample.done?)));
            parts.extend(since.filter(|&(_, before)| before < done).map(|(at, before)| {
                let left = (last.at - at).as_secs_f64() * (1.0 - done) / (done - before);
                format!("{} left", human::seconds(left.ceil() as u64))
            }));
        } else if let Some(watermark) = report.inputs.iter().map(|input| input.watermark).min()
            && ![0, u64::MAX].contains(&watermark)
        {
            parts.push(format!("watermark {}", human::time(watermark)));
            parts.push(format!("lag {}", human::seconds(now.saturating_sub(watermark))));
        }
        let late =
            report.streams.iter().filter_map(|stream| stream.late.as_ref()).map(|late| late.rows).sum();
        let rejected = report.inputs.iter().map(|input| input.rejected).sum();
        for (rows, what) in [(late, "late"), (rejected, "rejected")] {
            parts.extend((rows > 0).then(|| format!("{} {what}", human::count(rows))));
        }
        parts.extend(match report.phase {
            _ if report.retrying().next().is_some() => Some("retrying".to_owned()),
            Phase::CaughtUp => Some("caught up".to_owned()),
            Phase::WaitingForClock => Some("waiting for wall-clock timers".to_owned()),
            _ => None,
        });
        parts.join(", ")
    }
}

/// `` `hit` `` or `` `hit` (hits/10.csv) ``.
pub(super) fn holder_name(holder: &Holder) -> String {
    match &holder.partition {
        Some(partition) => format!("`{}` ({partition})", holder.input),
        None => format!("`{}`", holder.input),
    }
}

#[derive(Debug, PartialEq)]
enum Note {
    Trouble(String),
    Remark(String),
}

/// What has been said already, so that each episode is told once.
#[derive(Default)]
struct Notes {
    quiet: Option<String>,
    troubles: BTreeMap<String, String>,
}

impl Notes {
    fn news(&mut self, report: &Report) -> Vec<Note> {
        let troubles: BTreeMap<_, _> = report.retrying().map(|(who, what)| (who, what.to_owned())).collect();
        let begun = troubles.iter().filter(|&(who, what)| self.troubles.get(who) != Some(what));
        let mut news: Vec<_> = begun.map(|(who, what)| Note::Trouble(format!("{who}: {what}"))).collect();
        let ended = self.troubles.keys().filter(|who| !troubles.contains_key(*who));
        news.extend(ended.map(|who| Note::Remark(format!("{who} works again"))));
        self.troubles = troubles;

        let quiet = report.holding_back.as_ref().filter(|holder| holder.quiet_seconds >= Some(QUIET_SECONDS));
        let before = std::mem::replace(&mut self.quiet, quiet.map(holder_name));
        if let Some(holder) = quiet.filter(|_| before != self.quiet) {
            let held = match holder.watermark {
                0 => "holds time back".to_owned(),
                watermark => format!("holds time at {}", human::time(watermark)),
            };
            news.push(Note::Remark(format!(
                "the input {} has been quiet for {} and {held}, so timers wait for its next rows; \
                 `idle_partitions = {{max_ratio = 1.0}}` in its `watermark_generator` lets time pass a quiet partition",
                holder_name(holder),
                human::seconds(holder.quiet_seconds.unwrap_or_default()),
            )));
        }
        news
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::InputReport;

    fn reading(rows: u64, progress: Option<(u64, u64)>) -> Report {
        let input = InputReport {
            name: "hit".to_owned(),
            computation: "reader".to_owned(),
            rows,
            rejected: 0,
            withheld: 0,
            skipped_lines: 0,
            watermark: 1_700_000_000,
            partitions: 1,
            progress,
            status: None,
        };
        Report { phase: Phase::Running, inputs: vec![input], ..Report::default() }
    }

    fn line(mode: Mode, reports: &[(u64, Report)]) -> String {
        let mut samples = RecentSamples::default();
        for (second, report) in reports {
            samples.add(Sample::of(report, mode, Duration::from_secs(*second)));
        }
        samples.line(&reports[reports.len() - 1].1, 1_700_000_090)
    }

    #[test]
    fn time_left_ignores_what_an_earlier_run_read() {
        let reports = [(1, reading(0, Some((512, 1024)))), (3, reading(4000, Some((640, 1024))))];
        assert_eq!(line(Mode::Finite, &reports), "4,000 rows, 2.00k rows/s, 6s left");
    }

    #[test]
    fn a_followed_input_shows_its_lag_and_its_recent_rate() {
        let reports =
            [(1, 9000), (2, 9000), (7, 9050)].map(|(second, rows)| (second, reading(rows, Some((1, 1)))));
        assert_eq!(
            line(Mode::Follow, &reports),
            "9,050 rows, 10 rows/s, watermark 2023-11-14T22:13:20Z, lag 1m 30s"
        );
    }

    #[test]
    fn a_quiet_input_is_named_once_an_episode() {
        let mut notes = Notes::default();
        let told = [Some(1), Some(5), Some(6), Some(600), None, Some(2), Some(7)].map(|quiet_seconds| {
            let holder = Holder { input: "hit".to_owned(), partition: None, watermark: 5, quiet_seconds };
            notes.news(&Report { holding_back: Some(holder), ..Report::default() }).len()
        });
        assert_eq!(told, [0, 1, 0, 0, 0, 0, 1]);
    }

    #[test]
    fn a_trouble_is_told_when_it_begins_and_when_it_ends() {
        let (mut notes, healthy, mut troubled) = (Notes::default(), reading(0, None), reading(0, None));
        troubled.inputs[0].status = Some("the broker is down".to_owned());
        assert_eq!(notes.news(&troubled), [Note::Trouble("input `hit`: the broker is down".to_owned())]);
        assert_eq!(notes.news(&troubled), []);
        assert_eq!(notes.news(&healthy), [Note::Remark("input `hit` works again".to_owned())]);
    }
}
