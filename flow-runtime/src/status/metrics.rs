//! `/metrics`, in Prometheus's text format.

use std::fmt::Display;

use super::view::StatusView;
use crate::engine::{ComputationReport, InputReport, OutputReport, Phase, StreamReport};

pub(super) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub(super) fn render(view: &StatusView) -> String {
    let mut text = String::new();
    run(&mut text, view);
    inputs(&mut text, view);
    streams(&mut text, &view.report.streams);
    computations(&mut text, &view.report.computations);
    outputs(&mut text, &view.report.outputs);
    let counters: Vec<_> = view.counters.iter().collect();
    let mut each = MetricFamilies::new(&mut text, &counters, |(name, _)| labels(&[("name", name)]));
    each.add("counter_total", "A count that handlers keep.", |(_, total)| Some(*total));
    text
}

fn run(text: &mut String, view: &StatusView) {
    let mut each = MetricFamilies::new(text, std::slice::from_ref(view), |_| String::new());
    each.add("start_time_seconds", "When this process began its run.", |view| Some(view.started_at));
    each.add("caught_up", "1 when no input has anything left to read.", |view| {
        Some(u8::from(!matches!(view.report.phase, Phase::Starting | Phase::Running)))
    });
    let mut each = MetricFamilies::new(text, view.report.checkpoint.as_slice(), |_| String::new());
    each.add("checkpoint_number", "The number of the last checkpoint.", |last| Some(last.number));
    each.add("checkpoint_time_seconds", "When the last checkpoint was committed.", |last| {
        Some(last.committed_at)
    });
    each.add("state_bytes", "The size of the stored keys, state and timers.", |last| Some(last.state_bytes));
}

fn inputs(text: &mut String, StatusView { report, .. }: &StatusView) {
    let label = |input: &InputReport| labels(&[("input", &input.name), ("computation", &input.computation)]);
    let mut each = MetricFamilies::new(text, &report.inputs, label);
    each.add("input_rows_total", "Rows read.", |input| Some(input.rows));
    each.add("input_rejected_rows_total", "Bad rows sent to --rejects.", |input| Some(input.rejected));
    each.add("input_withheld_rows_total", "Rows emitted with distribute(false).", |input| {
        Some(input.withheld)
    });
    each.add("input_partitions", "Files, or partitions of a topic.", |input| Some(input.partitions));
    each.add("input_watermark_seconds", "The input's event watermark.", |input| watermark(input.watermark));
    each.add("input_read_ratio", "The share of the known input that has been read.", |input| {
        input.progress.filter(|&(_, all)| all > 0).map(|(read, all)| (read as f64 / all as f64).min(1.0))
    });
    each.add("input_holds_time", "1 for the input with the lowest watermark.", |input| {
        Some(u8::from(report.holding_back.as_ref().is_some_and(|holder| holder.input == input.name)))
    });
    each.add("input_retrying", "1 while the input waits a trouble out.", |input| {
        Some(u8::from(input.status.is_some()))
    });
}

fn streams(text: &mut String, streams: &[StreamReport]) {
    let mut each = MetricFamilies::new(text, streams, |stream| labels(&[("stream", &stream.name)]));
    each.add("stream_rows_total", "Rows emitted to the stream.", |stream| Some(stream.rows));
    each.add("stream_late_rows_total", "Rows that came behind the watermark.", |stream| {
        Some(stream.late.as_ref().map_or(0, |late| late.rows))
    });
    each.add("stream_watermark_seconds", "The stream's event watermark.", |stream| {
        watermark(stream.watermark)
    });
}

fn computations(text: &mut String, computations: &[ComputationReport]) {
    let mut each = MetricFamilies::new(text, computations, |it| labels(&[("computation", &it.id)]));
    each.add("keys", "Keys that have state or timers.", |it| Some(it.keys));
    each.add("open_windows", "Windows that are open, or panes of sliding ones.", |it| it.open_windows);
    each.add("waiting_rows", "Rows that wait for their turn in ordered delivery.", |it| it.waiting_rows);
    each.add("entries", "Entries of maps and lists.", |it| it.entries);
    each.add("expired_entries_total", "Values and entries that have expired.", |it| it.expired);
    each.add("timers", "Timers that wait.", |it| Some(it.timers));
    each.add("timers_fired_total", "Timers that fired.", |it| Some(it.timers_fired));
}

fn outputs(text: &mut String, outputs: &[OutputReport]) {
    let mut each =
        MetricFamilies::new(text, outputs, |it| labels(&[("output", &it.name), ("place", &it.place)]));
    each.add("output_rows_total", "Rows written.", |output| Some(output.rows));
    each.add("output_retrying", "1 while the output waits a trouble out.", |output| {
        Some(u8::from(output.status.is_some()))
    });
}

/// A watermark that is not known yet has no sample, since 0 would show as a lag of decades.
fn watermark(seconds: u64) -> Option<String> {
    match seconds {
        0 => None,
        u64::MAX => Some("+Inf".to_owned()),
        _ => Some(seconds.to_string()),
    }
}

fn labels(pairs: &[(&str, &str)]) -> String {
    let escape = |value: &str| value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    let pairs: Vec<_> = pairs.iter().map(|(name, value)| format!("{name}=\"{}\"", escape(value))).collect();
    format!("{{{}}}", pairs.join(","))
}

/// Metrics that have one sample for each of the same things.
struct MetricFamilies<'a, T> {
    text: &'a mut String,
    labelled: Vec<(String, &'a T)>,
}

impl<'a, T> MetricFamilies<'a, T> {
    fn new(text: &'a mut String, things: &'a [T], labels: impl Fn(&T) -> String) -> Self {
        Self { text, labelled: things.iter().map(|thing| (labels(thing), thing)).collect() }
    }

    /// By Prometheus's convention, a counter is what ends in `_total`.
    fn add<V: Display>(&mut self, name: &str, help: &str, value: impl Fn(&'a T) -> Option<V>) {
        let sample =
            |(labels, thing): &(String, &'a T)| Some(format!("flow_{name}{labels} {}\n", value(thing)?));
        let samples: String = self.labelled.iter().filter_map(sample).collect();
        if !samples.is_empty() {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            *self.text += &format!("# HELP flow_{name} {help}\n# TYPE flow_{name} {kind}\n{samples}");
        }
    }
}
