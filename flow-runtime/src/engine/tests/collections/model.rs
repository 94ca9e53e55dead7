//! What collections and expiry mean, with no journals, indexes or timers of expiry: every write has its time beside it,
//! and all are looked at whenever time moves.

use std::collections::{BTreeMap, BTreeSet};

use super::pipeline::{Case, Event, Note, Outcome, name, seen};

type Name = (String, u64);

#[derive(Default)]
pub(super) struct KeyModel {
    pub notes: BTreeMap<Name, (Note, u64)>,
    pub list: Vec<(u64, u64)>,
    last: Option<(Note, u64)>,
    pub set: BTreeMap<u64, u64>,
    sets: [BTreeSet<u64>; 3],
}

#[derive(Default)]
pub(super) struct Model {
    pub keys: BTreeMap<u64, KeyModel>,
    pub outcome: Outcome,
    /// How many values and entries have expired.
    pub expired: u64,
    timers: BTreeSet<(u64, u64)>,
    windows: BTreeMap<(u64, u64), BTreeSet<u64>>,
}

impl KeyModel {
    fn expire(&mut self, clock: u64) -> u64 {
        let size = |it: &Self| it.notes.len() + it.list.len() + it.last.iter().len() + it.set.len();
        let before = size(self);
        self.notes.retain(|_, (_, written)| *written + 20 > clock);
        self.list.retain(|(_, written)| written + 9 > clock);
        self.last.take_if(|(_, written)| *written + 4 <= clock);
        self.set.retain(|_, written| *written + 12 > clock);
        (before - size(self)) as u64
    }

    fn contents(&self) -> (BTreeMap<&Name, &Note>, Vec<u64>, Option<&Note>) {
        let notes = self.notes.iter().map(|(key, (note, _))| (key, note)).collect();
        (notes, self.list.iter().map(|&(item, _)| item).collect(), self.last.as_ref().map(|(note, _)| note))
    }

    fn timed(&mut self, event: &Event) -> String {
        let (note, time, mut results) =
            (Note { id: event.id, text: Some("x".into()) }, event.time, Vec::new());
        for item in event.items() {
            let former = self.notes.get(&name(item)).cloned();
            let mut write = |note| {
                self.notes.insert(name(item), (note, former.as_ref().map_or(time, |it| it.1.max(time))));
            };
            let former = former.as_ref().map(|(note, _)| note.clone());
            match event.action {
                0..5 => {
                    write(note.clone());
                    results.push(former.map(|it| it.id));
                }
                5..7 => write(former.map_or(Note { id: 1, text: None }, |it| Note { id: it.id + 1, ..it })),
                7 => former.into_iter().for_each(|it| write(Note { text: None, ..it })),
                8..10 => results.push(self.notes.remove(&name(item)).map(|it| it.0.id)),
                10..16 => self.list.push((item, time)),
                16..18 => results.push((!self.list.is_empty()).then(|| self.list.remove(0).0)),
                _ => {}
            }
        }
        match event.id % 37 {
            0 => self.notes.clear(),
            1 => self.list.clear(),
            2..5 => self.last = None,
            5..15 => self.last = Some((note, self.last.as_ref().map_or(time, |it| it.1.max(time)))),
            _ => {}
        }
        let ((notes, list, last), bounds) = (self.contents(), name(event.first)..name(event.count));
        let range: Vec<_> = notes.iter().filter(|(key, _)| bounds.contains(key)).rev().collect();
        seen(event.id, (results, range, notes.contains_key(&bounds.start), notes.len(), &notes, list, last))
    }

    fn alone(&mut self, event: &Event) -> String {
        let before = self.set.len();
        for item in event.items() {
            self.set.insert(item, self.set.get(&item).map_or(event.time, |&it| it.max(event.time)));
        }
        seen(event.id, (self.set.len() - before, self.set.len()))
    }

    fn sets(&mut self, event: &Event) -> String {
        match event.action {
            0 => self.sets.swap(0, 1),
            1 => self.sets.swap(0, 2),
            2 => self.sets[1] = self.sets[0].clone(),
            3 => self.sets[0] = &self.sets[0] | &self.sets[2],
            4 => self.sets[0].clear(),
            _ => self.sets[0].extend(event.items()),
        }
        seen(event.id, self.sets.each_ref().map(Vec::from_iter))
    }
}

impl Model {
    /// After the first `rows` of a case, with the input still open.
    pub(super) fn after(case: &Case, rows: usize) -> Self {
        let (mut model, mut latest) = (Self::default(), case.events[0].time);
        for step in case.events[..rows].chunks(case.step_rows) {
            step.iter().for_each(|event| model.handle(event, latest - case.bound));
            latest = step.iter().fold(latest, |latest, event| latest.max(event.time));
            model.advance(latest - case.bound);
        }
        model
    }

    pub(super) fn finished(case: &Case) -> Self {
        let mut model = Self::after(case, case.events.len());
        model.advance(u64::MAX);
        model.outcome.values_mut().for_each(|rows| rows.sort());
        model
    }

    fn handle(&mut self, event: &Event, watermark: u64) {
        let key = self.keys.entry(event.key).or_default();
        self.expired += key.expire(watermark);
        for (output, text) in
            [("timed", key.timed(event)), ("alone", key.alone(event)), ("sets", key.sets(event))]
        {
            self.outcome.entry(output).or_default().push(text);
        }
        self.timers.extend((15..20).contains(&(event.id % 37)).then_some((event.time + 3, event.key)));
        let end = event.time / 10 * 10 + 10;
        if end > watermark {
            self.windows.entry((event.key, end)).or_default().extend(event.items());
        }
    }

    fn advance(&mut self, watermark: u64) {
        for (trigger, key) in self.timers.extract_if(.., |&(trigger, _)| trigger <= watermark) {
            let state = self.keys.get_mut(&key).unwrap();
            self.expired += state.expire(trigger);
            self.outcome.entry("timed").or_default().push(seen((key, trigger), state.contents()));
        }
        for (window, items) in self.windows.extract_if(.., |&(_, end), _| end <= watermark) {
            self.outcome.entry("windows").or_default().push(seen(window, Vec::from_iter(items)));
        }
        self.expired += self.keys.values_mut().map(|key| key.expire(watermark)).sum::<u64>();
    }
}
