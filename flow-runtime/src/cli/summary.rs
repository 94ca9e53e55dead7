//! The closing summary, for a person and as JSON.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use flow_core::spec::Spec;
use serde::Serialize;

use super::args::RunArguments;
use super::{console, progress};
use crate::connector::{self, FileLocation, Location};
use crate::counter;
use crate::engine::{Content, LateFate, LateRows, OutputReport, Phase, Report};
use crate::error::Error;
use crate::human::{self, counted};

#[derive(Serialize)]
pub(super) struct Summary {
    ok: bool,
    error: Option<String>,
    seconds: f64,
    rows_in: u64,
    rows_out: u64,
    #[serde(flatten)]
    report: Report,
    counters: BTreeMap<&'static str, u64>,
}

impl Summary {
    pub(super) fn new(report: Report, elapsed: Duration, error: Option<&Error>) -> Self {
        let error = error.filter(|error| !matches!(error, Error::OutputClosed));
        let results = report.outputs.iter().filter(|output| output.name != Content::Rejects.name());
        Self {
            ok: error.is_none(),
            error: error.map(Error::to_string),
            seconds: elapsed.as_secs_f64(),
            rows_in: report.inputs.iter().map(|input| input.rows).sum(),
            rows_out: results.map(|output| output.rows).sum(),
            report,
            counters: counter::totals(),
        }
    }

    pub(super) fn show(&self, spec: &Spec, arguments: &RunArguments) {
        if let (Phase::AlreadyFinished, Some(state)) = (self.report.phase, &arguments.state) {
            let text = format!("already: the run that {} belongs to has read all its input", state.display());
            return console::success("Finished", &text);
        }
        console::plain(&self.table());
        for stream in &self.report.streams {
            if let Some(late) = &stream.late {
                let producer = spec.producer(&stream.name).map_or("its source", |producer| &producer.id);
                console::warning(&late_rows(&stream.name, producer, late));
            }
        }
        let rejects = self.report.outputs.iter().find(|it| it.name == Content::Rejects.name());
        if let Some(OutputReport { rows: rows @ 1.., place, .. }) = rejects {
            console::warning(&format!("rejected {}; see {}", counted(*rows, "bad row"), destination(place)));
        }
        let stopped = self.report.phase == Phase::Stopped;
        if stopped {
            self.show_open_windows(arguments.state.as_deref());
        }
        let elapsed = Duration::from_secs_f64(self.seconds);
        console::success(
            if stopped { "Stopped" } else { "Finished" },
            &format!(
                "after {}: {} in, {} out, {}",
                human::elapsed(elapsed),
                counted(self.rows_in, "row"),
                human::count(self.rows_out),
                human::rate(self.rows_in, elapsed)
            ),
        );
    }

    fn table(&self) -> String {
        let Report { inputs, streams, outputs, .. } = &self.report;
        let late = |name: &str| {
            let stream = streams.iter().find(|stream| stream.name == name);
            stream.and_then(|stream| stream.late.as_ref()).map_or(0, |late| late.rows)
        };
        let remarks = |counts: &[(u64, &str)]| {
            let counts = counts.iter().filter(|(rows, _)| *rows > 0);
            counts
                .map(|(rows, what)| format!("{} {what}", human::count(*rows)))
                .collect::<Vec<_>>()
                .join(", ")
        };
        let mut rows = Vec::new();
        let mut add = |kind: &str, name: &str, count: u64, remark: String| {
            rows.push([kind.to_owned(), name.to_owned(), human::count(count), remark]);
        };
        for input in inputs {
            let counts = [
                (late(&input.name), "late"),
                (input.rejected, "rejected"),
                (input.withheld, "not distributed"),
                (input.skipped_lines, "skipped as empty or a repeated header"),
            ];
            add("input", &input.name, input.rows, remarks(&counts));
        }
        for stream in streams {
            let is_input = inputs.iter().any(|input| input.name == stream.name && input.rows == stream.rows);
            if !is_input && outputs.iter().all(|output| output.name != stream.name) {
                add("stream", &stream.name, stream.rows, remarks(&[(late(&stream.name), "late")]));
            }
        }
        for output in outputs {
            let remark = format!("to {}", destination(&output.place));
            add("output", output.name.trim_start_matches("--"), output.rows, remark);
        }
        for computation in &self.report.computations {
            for (kind, count) in [("entries", computation.entries), ("expired", computation.expired)] {
                count.into_iter().for_each(|count| add(kind, &computation.id, count, String::new()));
            }
        }
        for (name, total) in &self.counters {
            add("counter", name, *total, String::new());
        }
        human::table(&rows, &[2])
    }

    fn show_open_windows(&self, state: Option<&Path>) {
        let computations = &self.report.computations;
        let keys = computations.iter().map(|computation| computation.keys).sum();
        let timers = computations.iter().map(|computation| computation.timers).sum();
        // A window's timers are not the user's, so they are shown only where there is no window.
        let windows = computations.iter().filter_map(|computation| computation.open_windows).sum();
        let waiting = if windows > 0 { counted(windows, "window") } else { counted(timers, "timer") };
        let open = format!("{} and {waiting} are still open", counted(keys, "key"));
        let rows = computations.iter().filter_map(|computation| computation.waiting_rows).sum();
        let open = if rows > 0 { format!("{}, {open}", counted(rows, "waiting row")) } else { open };
        match state {
            _ if keys == 0 && timers == 0 && rows == 0 => {}
            None => console::warning(&format!(
                "{open}, and are lost: --state DIR would keep them for the next run"
            )),
            Some(state) => {
                let holder = self.report.holding_back.as_ref().filter(|_| timers > 0 || rows > 0);
                let waits = holder.map_or_else(String::new, |holder| {
                    let (name, watermark) =
                        (progress::holder_name(holder), human::watermark(holder.watermark));
                    format!("\n  time waits for {name}, whose watermark is {watermark}")
                });
                console::note(&format!("{open}, saved in {} for the next run{waits}", state.display()));
            }
        }
    }
}

fn destination(location: &str) -> &str {
    if location == "-" { "standard output" } else { location }
}

fn late_rows(stream: &str, producer: &str, late: &LateRows) -> String {
    let mut lines = vec![format!(
        "{} of `{stream}` came late, up to {} behind the watermark; {}",
        counted(late.rows, "row"),
        human::seconds(late.behind_seconds),
        match late.fate {
            LateFate::Delivered => "handlers saw `is_late()`",
            LateFate::MissedWindows => "they are in no window",
            LateFate::MissedTurn => "they missed their turn, so only a `Late` handler gets them",
        },
    )];
    lines.extend(late.needed_bound_seconds.map(|bound| {
        format!(
            "`--set {stream}.out_of_order={bound}s` would have kept every row on time, as would --unsorted for an input \
             that ends\n  to keep that bound, write it as `out_of_order` beside `event_time`, or in a spec file as \
             `out_of_orderness_bound = \"{bound}s\"` in `{producer}`"
        )
    }));
    lines.extend(late.pushed_by.as_ref().map(|row| {
        let (location, seconds, time) = (&row.location, row.event_time, human::time(row.event_time));
        format!("the watermark was pushed furthest by {location}, whose event time is {seconds} ({time})")
    }));
    lines.join("\n  ")
}

/// Where `--summary` goes. Standard output has no place.
pub(super) struct SummaryFile(Option<FileLocation>);

impl SummaryFile {
    /// Refuses now what would otherwise fail only after the whole run.
    pub(super) fn new(location: &Location) -> Result<Self, Error> {
        let refuse = |reason: &str| Err(Error::Usage(format!("--summary {location}: {reason}")));
        match location {
            Location::Standard(_) => Ok(Self(None)),
            Location::Files(files) if !files.is_directory() => match connector::directory_of(&files.path) {
                directory if directory.is_dir() => Ok(Self(Some(files.clone()))),
                directory => refuse(&format!("there is no directory {}", directory.display())),
            },
            _ => refuse("the summary is one file"),
        }
    }

    pub(super) fn write(self, summary: &Summary, stopping: Arc<AtomicBool>) -> Result<(), Error> {
        let json = serde_json::to_string_pretty(summary).expect("a summary has only text keys") + "\n";
        connector::write_document(self.0.as_ref(), json.as_bytes(), stopping)
    }
}
