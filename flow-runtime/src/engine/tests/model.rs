//! What the pipeline should give, worked out one row at a time from the documented rules.

use std::collections::{BTreeMap, VecDeque};

use super::pipeline::{Case, Event, deadline, expand, mix, next_timer};

struct File {
    side: usize,
    records: VecDeque<Event>,
    latest: u64,
}

#[derive(Clone, Copy)]
struct Timer {
    /// The number of the message that it descends from.
    message: u64,
    event_time: u64,
    waits: bool,
}

#[derive(Default)]
struct Model {
    /// Of `left`, `right` and `summary`.
    watermarks: [u64; 3],
    messages: u64,
    /// By key: a digest, and how many timers have fired on it.
    windows: BTreeMap<u64, (u64, u64)>,
    /// By trigger and key.
    timers: BTreeMap<(u64, u64), Timer>,
    responders: BTreeMap<u64, u64>,
    folds: BTreeMap<u64, Vec<u64>>,
    late_rows: u64,
}

fn rows_of(side: usize, record: Event) -> Vec<(Event, bool)> {
    if side == 0 { vec![(record, true)] } else { expand(record) }
}

fn latest_of(side: usize, record: Event) -> Option<u64> {
    rows_of(side, record).iter().map(|(event, _)| event.time).max()
}

/// The group and digest of each row of `folded`, by group; and how many rows of `left` and `right` were late.
pub(super) fn expected(case: &Case) -> (Vec<(u64, u64)>, u64) {
    let mut files = Vec::new();
    for side in [0, 1] {
        let peeked = if side == 1 && case.has_batch_handlers { case.batch_rows[1] } else { usize::MAX };
        for records in case.files[side].iter().filter(|records| !records.is_empty()) {
            let latest = records.iter().take(peeked).find_map(|&record| latest_of(side, record)).unwrap_or(0);
            files.push(File { side, records: records.iter().copied().collect(), latest });
        }
    }
    let watermark = |file: &File| file.latest.saturating_sub(case.bounds[file.side]);
    let mut model = Model::default();
    let mut rows = Vec::new();
    loop {
        let of_side =
            |side| files.iter().filter(|file| file.side == side).map(watermark).min().unwrap_or(u64::MAX);
        model.step(case, &rows, [of_side(0), of_side(1)]);
        rows.clear();
        let lowest =
            (0..files.len()).min_by_key(|&at| (watermark(&files[at]), files[at].side, files[at].latest));
        let Some(at) = lowest else {
            if model.timers.is_empty() {
                let rows = model
                    .folds
                    .iter()
                    .flat_map(|(&group, digests)| digests.iter().map(move |&it| (group, it)));
                return (rows.collect(), model.late_rows);
            }
            continue;
        };
        let File { side, records, latest } = &mut files[at];
        let count = records.len().min(case.batch_rows[*side]);
        for record in records.drain(..count) {
            *latest = latest_of(*side, record).unwrap_or(0).max(*latest);
            rows.extend(
                rows_of(*side, record).into_iter().filter(|&(_, is_sent)| is_sent).map(|(event, _)| event),
            );
        }
        if count < case.batch_rows[*side] {
            files.remove(at);
        }
    }
}

impl Model {
    fn step(&mut self, case: &Case, rows: &[Event], next: [u64; 2]) {
        let before = self.watermarks[0].min(self.watermarks[1]);
        for event in rows {
            self.late_rows += u64::from(event.time < before);
            self.set_timer(
                deadline(event.time),
                event.key,
                Timer { message: self.messages, event_time: event.time, waits: false },
            );
            self.absorb(event, before);
        }
        for event in rows.iter().filter(|event| case.has_cycle && event.value.is_multiple_of(3)) {
            let digest = self.responders.entry(event.value % 4).or_default();
            *digest = mix(*digest, [event.key, (event.time < before).into()]);
            let echo = Event { value: *digest, ..*event };
            self.absorb(&echo, before);
        }
        (0..2).for_each(|side| self.watermarks[side] = self.watermarks[side].max(next[side]));
        let after = self.watermarks[0].min(self.watermarks[1]);

        let summaries = self.fire(after);
        let batch = if case.has_batch_handlers { summaries.len() as u64 } else { 0 };
        for (value, event_time) in summaries {
            let digests = self.folds.entry(value % 5).or_default();
            let is_late = u64::from(event_time < self.watermarks[2]);
            digests.push(mix(digests.last().copied().unwrap_or(0), [value, 2 * batch + is_late]));
        }
        let held = self.timers.values().map(|timer| timer.event_time).fold(after, u64::min);
        self.watermarks[2] = self.watermarks[2].max(held);
    }

    fn absorb(&mut self, event: &Event, watermark: u64) {
        let (digest, _) = self.windows.entry(event.key).or_default();
        *digest = mix(*digest, [event.value, (event.time < watermark).into()]);
        self.messages += 1;
    }

    fn set_timer(&mut self, trigger: u64, key: u64, timer: Timer) {
        let known = self.timers.entry((trigger, key)).or_insert(timer);
        known.event_time = known.event_time.min(timer.event_time);
    }

    /// Returns the value and event time of each summary.
    fn fire(&mut self, watermark: u64) -> Vec<(u64, u64)> {
        let mut summaries = Vec::new();
        loop {
            let ready = || self.timers.iter().filter(|(_, timer)| !timer.waits);
            let Some(trigger) =
                ready().next().map(|(&(trigger, _), _)| trigger).filter(|&it| it <= watermark)
            else {
                break;
            };
            let mut due: Vec<_> =
                ready().take_while(|(it, _)| it.0 == trigger).map(|(it, timer)| (it.1, *timer)).collect();
            due.sort_by_key(|(_, timer)| timer.message);
            for (key, timer) in due {
                self.timers.remove(&(trigger, key));
                let Some((digest, links)) = self.windows.remove(&key) else { continue };
                let digest = mix(digest, [trigger, timer.event_time]);
                summaries.push((digest, timer.event_time));
                if let Some(next) = next_timer(digest, links, trigger) {
                    self.windows.insert(key, (digest, links + 1));
                    self.set_timer(next, key, Timer { waits: next <= trigger, ..timer });
                }
            }
        }
        self.timers.values_mut().for_each(|timer| timer.waits = false);
        summaries
    }
}
