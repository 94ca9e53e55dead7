//! The kinds of computation that only a spec file gives, with a resource, a joined table, a batch and a visitor.

use std::error::Error;

use flow_runtime::Handlers;
use flow_runtime::prelude::*;

pub fn all() -> Handlers {
    Handlers::new().with(split).with(label).with(tally).with(report)
}

/// It takes a timer for a sign that time is up, and so repeats a row when the timer comes twice.
pub fn alarms() -> Handlers {
    Handlers::new().with(arm).with(ring)
}

#[derive(FlowRow)]
struct Line<'a> {
    text: &'a str,
}

#[derive(FlowRow)]
struct Word<'a> {
    word: &'a str,
}

#[derive(FlowRow)]
struct Spelling<'a> {
    preferred: Option<&'a str>,
}

#[derive(serde::Deserialize)]
struct Prefix {
    prefix: String,
}

impl FlowResource for Prefix {
    type Params = Self;

    fn load(prefix: Self) -> Result<Self, Box<dyn Error + Send + Sync>> {
        Ok(prefix)
    }
}

#[derive(FlowRow, Default)]
struct Tally {
    count: u64,
}

#[derive(FlowRow)]
struct Total<'a> {
    word: &'a str,
    count: u64,
}

#[computation(id = "split", spec = false)]
fn split(line: Record<Line>, mut out: Output<Word>) {
    line.text.split(' ').for_each(|word| out.emit(Word { word }));
}

#[computation(id = "label", spec = false)]
fn label(
    words: Batch<Word>,
    prefix: Resource<Prefix>,
    #[flow(stream = "labelled")] mut out: PerRow<Output<Word>>,
) {
    for word in words.iter() {
        out.of(word).emit(Word { word: &format!("{}{}", prefix.prefix, word.word) });
    }
}

#[computation(id = "tally", spec = false)]
fn tally(#[flow(stream = "labelled")] _: Message<Word>, mut tally: State<Tally>) {
    tally.get_or_default().count += 1;
}

#[computation(id = "tally", spec = false)]
fn report(visit: Visit<Word>, spelling: Lookup<Spelling>, mut tally: State<Tally>, mut out: Output<Total>) {
    let word = spelling.get().and_then(|spelling| spelling.preferred).unwrap_or(visit.key().word);
    tally.take().into_iter().for_each(|Tally { count }| out.emit(Total { word, count }));
}

#[computation(id = "alarm", key = word)]
fn arm(_: Message<Word>, #[flow(wall_clock)] mut timers: Timers) {
    timers.add(UnixTime::from_secs(1));
}

#[computation(id = "alarm")]
fn ring(timer: Timer<&str>, mut out: Output<Total>) {
    out.emit(Total { word: timer.key(), count: 1 });
}
