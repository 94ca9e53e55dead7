//! The status page. It is whole as it is served; its script only fetches it again.

use super::graph::GraphPicture;
use super::markup::Markup;
use super::view::StatusView;
use crate::engine::{Phase, Report};
use crate::human::{self, count};

pub(super) fn render(graph: &GraphPicture, view: &StatusView) -> String {
    let tables = [inputs(view), streams(view), computations(view), outputs(view), counters(view)];
    let columns = [Markup::tag("figure", graph.draw(view)), Markup::classed("div", "tables", tables)];
    format!(
        include_str!("page.html"),
        title = Markup::from(view.program.as_str()),
        style = include_str!("page.css"),
        main =
            Markup::from([header(view), notices(&view.report), Markup::classed("div", "columns", columns)]),
        script = include_str!("page.js"),
    )
}

fn header(view @ StatusView { report, rates, .. }: &StatusView) -> Markup {
    let phase = match report.phase {
        Phase::Starting => "starting",
        Phase::Running => "running",
        Phase::CaughtUp => "caught up",
        Phase::WaitingForClock => "waiting for wall-clock timers",
        Phase::Finished | Phase::AlreadyFinished => "finished",
        Phase::Stopped => "stopped",
    };
    let ago = |time| human::seconds(view.now.saturating_sub(time));
    let lowest = report.inputs.iter().map(|input| input.watermark).min().unwrap_or(0);
    let checkpoint = report.checkpoint.as_ref();
    let facts = [
        ("Reading", rates.of(report, |report| Some(report.inputs.iter().map(|input| input.rows).sum()))),
        ("Behind the clock", lag(lowest, view.now)),
        (
            "Last checkpoint",
            checkpoint.map_or("none".into(), |last| format!("{} ago", ago(last.committed_at))),
        ),
        ("Stored state", checkpoint.map_or("none".into(), |last| human::bytes(last.state_bytes))),
        ("Up for", ago(view.started_at)),
    ];
    let facts =
        facts.map(|(what, value)| Markup::tag("div", [Markup::tag("dt", what), Markup::tag("dd", value)]));
    let title = [Markup::tag("h1", view.program.as_str()), Markup::classed("span", "phase", phase)];
    [Markup::tag("header", title), Markup::tag("dl", facts)].into()
}

fn notices(report: &Report) -> Markup {
    let troubles = report.retrying().map(|(who, what)| ("notice trouble", format!("Retrying {who}: {what}")));
    let holder = report.holding_back.as_ref().map(|holder| {
        let partition =
            holder.partition.as_ref().map_or_else(String::new, |partition| format!(" ({partition})"));
        let quiet = holder
            .quiet_seconds
            .filter(|&seconds| seconds >= human::QUIET_SECONDS)
            .map(|seconds| format!(" It has been quiet for {}.", human::seconds(seconds)));
        let text = format!(
            "Time waits for the input {}{partition}, whose watermark is {}.{}",
            holder.input,
            human::watermark(holder.watermark),
            quiet.unwrap_or_default(),
        );
        ("notice holder", text)
    });
    troubles.chain(holder).map(|(class, text)| Markup::classed("p", class, text)).collect()
}

fn inputs(StatusView { report, rates, now, .. }: &StatusView) -> Markup {
    let rows = report.inputs.iter().enumerate().map(|(index, input)| {
        let rate = rates.of(report, |report| Some(report.inputs.get(index)?.rows));
        let (partitions, lag) = (count(input.partitions as u64), lag(input.watermark, *now));
        [input.name.clone(), count(input.rows), rate, count(input.rejected), partitions, lag]
    });
    table(["Input", "Rows", "Rate", "Rejected", "Partitions", "Behind the clock"], rows)
}

fn streams(StatusView { report, rates, .. }: &StatusView) -> Markup {
    let rows = report.streams.iter().enumerate().map(|(index, stream)| {
        let rate = rates.of(report, |report| Some(report.streams.get(index)?.rows));
        let late = stream.late.as_ref().map_or(0, |late| late.rows);
        [stream.name.clone(), count(stream.rows), rate, count(late), human::watermark(stream.watermark)]
    });
    table(["Stream", "Rows", "Rate", "Late", "Watermark"], rows)
}

fn computations(view: &StatusView) -> Markup {
    let is_source = |id: &str| view.report.inputs.iter().any(|input| input.computation == id);
    let computations = view.report.computations.iter().filter(|it| !is_source(&it.id));
    let rows =
        computations.map(|it| [it.id.clone(), count(it.keys), count(it.timers), count(it.timers_fired)]);
    table(["Computation", "Open keys", "Waiting timers", "Fired timers"], rows)
}

fn outputs(StatusView { report, rates, .. }: &StatusView) -> Markup {
    let rows = report.outputs.iter().enumerate().map(|(index, output)| {
        let rate = rates.of(report, |report| Some(report.outputs.get(index)?.rows));
        [output.name.clone(), count(output.rows), rate, output.place.clone()]
    });
    table(["Output", "Rows", "Rate", "Place"], rows)
}

fn counters(view: &StatusView) -> Markup {
    table(["Counter", "Total"], view.counters.iter().map(|(name, total)| [(*name).to_owned(), count(*total)]))
}

fn lag(watermark: u64, now: u64) -> String {
    match watermark {
        0 | u64::MAX => human::watermark(watermark),
        _ => human::seconds(now.saturating_sub(watermark)),
    }
}

/// A table with no rows is left out.
fn table<const N: usize>(headings: [&str; N], rows: impl Iterator<Item = [String; N]>) -> Markup {
    let mut rows = rows.peekable();
    if rows.peek().is_none() {
        return Markup::default();
    }
    let headings = Markup::tag("tr", headings.map(|heading| Markup::tag("th", heading)));
    let rows = rows.map(|cells| Markup::tag("tr", cells.map(|cell| Markup::tag("td", cell))));
    Markup::tag("table", std::iter::once(headings).chain(rows).collect::<Markup>())
}
