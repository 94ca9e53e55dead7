//! What windows mean, with no panes, timers or state: each row is put into each of its windows. Times are milliseconds,
//! and multiples of 100.

use std::collections::BTreeMap;

use super::pipeline::{Case, ECHO_ID, Event};

/// A key, the end and the start of its window, and the ids of the rows in it.
type Window = (u64, u64, u64, Vec<u64>);

/// By computation, in order.
#[derive(Default, PartialEq)]
pub(super) struct Outcome {
    pub windows: BTreeMap<&'static str, Vec<Window>>,
    pub missed: BTreeMap<&'static str, Vec<u64>>,
}

impl Outcome {
    /// The computations in which the two differ.
    pub(super) fn differences(&self, other: &Self) -> Vec<&'static str> {
        let differs =
            |id: &&str| self.windows[id] != other.windows[id] || self.missed.get(id) != other.missed.get(id);
        self.windows.keys().copied().filter(differs).collect()
    }
}

pub(super) fn expected(case: &Case) -> Outcome {
    let rows = case.arrivals();
    let echoes =
        rows.iter().map(|&(event, watermark)| (Event { id: event.id + ECHO_ID, ..event }, watermark));
    let both: Vec<_> = rows.iter().copied().chain(echoes).collect();

    let mut outcome = Outcome::default();
    for (id, (windows, mut missed)) in [
        ("joined", fixed(&both, 3000, 3000, 0)),
        ("fine", fixed(&rows, 700, 700, 0)),
        ("zoned", fixed(&rows, 7000, 7000, 19_800_000)),
        ("sliding", fixed(&rows, 6000, 2000, 0)),
        ("fine_sliding", fixed(&rows, 1500, 300, 0)),
        ("session", sessions(&rows, 2000)),
        ("fine_session", sessions(&rows, 900)),
    ] {
        missed.retain(|&id| id < ECHO_ID);
        outcome.windows.insert(id, windows);
        outcome.missed.insert(id, missed);
    }
    // What a window emits is never late, so no watermark has a part in the chained one.
    let emitted =
        [("joined", 100), ("fine_sliding", 100), ("session", 0)].into_iter().flat_map(|(id, before_end)| {
            outcome.windows[id]
                .iter()
                .map(move |&(_, end, ..)| (Event { time: end - before_end, key: 0, id: end }, 0))
        });
    let (chained, _) = fixed(&emitted.collect::<Vec<_>>(), 1000, 1000, 0);
    outcome.windows.insert("chained", chained);
    outcome
}

/// Each row comes with the watermark that it arrives under. `offset` is how far the local clock is ahead.
fn fixed(rows: &[(Event, u64)], size: u64, every: u64, offset: u64) -> (Vec<Window>, Vec<u64>) {
    let (mut windows, mut missed) = (BTreeMap::<_, Vec<u64>>::new(), Vec::new());
    for &(Event { time, key, id }, watermark) in rows {
        let ends = (time + 100..=time + size).step_by(100).filter(|end| (end + offset).is_multiple_of(every));
        let open: Vec<_> = ends.filter(|&end| end > watermark).collect();
        missed.extend(open.is_empty().then_some(id));
        open.into_iter().for_each(|end| windows.entry((key, end)).or_default().push(id));
    }
    (sorted(windows.into_iter().map(|((key, end), ids)| (key, end, end - size, ids))), missed)
}

fn sessions(rows: &[(Event, u64)], gap: u64) -> (Vec<Window>, Vec<u64>) {
    let (mut sessions, mut missed) = (Vec::<Vec<Event>>::new(), Vec::new());
    let end = |session: &[Event]| session.iter().map(|it| it.time).max().unwrap() + gap;
    for &(event, watermark) in rows {
        let is_near = |other: &Event| other.time.abs_diff(event.time) <= gap;
        let joins =
            |it: &mut Vec<Event>| it[0].key == event.key && it.iter().any(is_near) && end(it) >= watermark;
        let merged: Vec<_> = sessions.extract_if(.., joins).flatten().chain([event]).collect();
        if end(&merged) >= watermark { sessions.push(merged) } else { missed.push(event.id) }
    }
    let window = |session: &Vec<Event>| {
        let start = session.iter().map(|it| it.time).min().unwrap();
        (session[0].key, end(session), start, session.iter().map(|it| it.id).collect())
    };
    (sorted(sessions.iter().map(window)), missed)
}

fn sorted(windows: impl Iterator<Item = Window>) -> Vec<Window> {
    let mut windows: Vec<_> = windows.collect();
    windows.iter_mut().for_each(|(.., ids)| ids.sort_unstable());
    windows.sort();
    windows
}
