//! What waits for one key of an ordered computation, and the state value that holds it between requests.

use flow_core::spec::Computation;
use flow_core::yson::{self, Node};

use crate::operator::{NewTimer, Program, Turn};

const SECOND: u64 = 1_000_000;

#[derive(Default)]
pub(super) struct KeyQueue {
    /// Rows with equal turns are in the order of their arrival.
    pub rows: Vec<QueuedRow>,
    /// They are in the order in which they were set.
    pub timers: Vec<NewTimer>,
}

pub(super) struct QueuedRow {
    /// The position of its stream among the program's entries.
    pub entry: usize,
    pub turn: Turn,
    pub id: Vec<u8>,
    pub system_time: u64,
    /// A map from column names to values, which outlasts a change of the stream's schema.
    pub columns: Node,
}

impl KeyQueue {
    /// Adds a timer, or merges it with its equal. Says whether anything changed.
    pub(super) fn add_timer(&mut self, timer: NewTimer, computation: &Computation) -> bool {
        let merges = computation.timers[timer.stream as usize].deduplicate;
        let is_equal =
            |it: &&mut NewTimer| merges && (it.stream, it.trigger) == (timer.stream, timer.trigger);
        match self.timers.iter_mut().find(is_equal) {
            Some(equal) if equal.event_time <= timer.event_time => return false,
            Some(equal) => equal.event_time = timer.event_time,
            None => self.timers.push(timer),
        }
        true
    }

    /// Takes the first timer, if it is due by this time.
    pub(super) fn take_timer(&mut self, time: u64) -> Option<NewTimer> {
        let due = self.timers.iter().enumerate().filter(|(_, timer)| timer.trigger <= time);
        let (position, _) = due.min_by_key(|(_, timer)| (timer.trigger, timer.stream))?;
        Some(self.timers.remove(position))
    }

    pub(super) fn decode(value: &[u8], slot: u32, program: &Program) -> Result<Self, String> {
        let mut value = yson::parse(value).map_err(|error| format!("it is not YSON: {error}"))?;
        let mut items = |name| match value.get_mut(name).map(|list| std::mem::take(list).value) {
            Some(yson::Value::List(items)) => Ok(items),
            _ => Err(format!("it has no list of {name}")),
        };
        let number = |item: &Node, name| {
            item.get(name).and_then(Node::as_u64).ok_or_else(|| format!("it lacks `{name}`"))
        };
        let stream = |item: &Node| item.get("stream").and_then(Node::as_str).unwrap_or_default().to_owned();
        let gone =
            |item: &Node| format!("it has inputs of `{}`, which no handler takes in order", stream(item));
        let row = |mut item: Node| {
            let (name, time) = (stream(&item), number(&item, "time")?);
            let entry =
                program.entries.iter().position(|it| it.route.stream == name).ok_or_else(|| gone(&item))?;
            let order = program.entries[entry].route.order.as_ref().ok_or_else(|| gone(&item))?;
            Ok(QueuedRow {
                entry,
                turn: order.turn(time / SECOND, time % SECOND),
                id: item.get("id").and_then(Node::as_bytes).unwrap_or_default().to_vec(),
                system_time: number(&item, "system_time")?,
                columns: item.get_mut("columns").map(std::mem::take).ok_or("it lacks `columns`")?,
            })
        };
        let timer = |item: Node| {
            let name = stream(&item);
            let position =
                program.computation.timers.iter().position(|it| it.id == name).ok_or_else(|| gone(&item))?;
            let (trigger, event_time) = (number(&item, "trigger")?, number(&item, "event_time")?);
            Ok(NewTimer { trigger, event_time, slot, cause: 0, stream: position as u32 })
        };
        Ok(Self {
            rows: items("rows")?.into_iter().map(row).collect::<Result<_, String>>()?,
            timers: items("timers")?.into_iter().map(timer).collect::<Result<_, String>>()?,
        })
    }

    /// `None` if nothing waits.
    pub(super) fn encode(self, program: &Program) -> Option<Vec<u8>> {
        let row = |row: QueuedRow| {
            Node::map([
                ("stream", program.entries[row.entry].route.stream.as_str().into()),
                ("time", row.turn.time().into()),
                ("id", row.id[..].into()),
                ("system_time", row.system_time.into()),
                ("columns", row.columns),
            ])
        };
        let timer = |timer: NewTimer| {
            Node::map([
                ("stream", program.computation.timers[timer.stream as usize].id.as_str().into()),
                ("trigger", timer.trigger.into()),
                ("event_time", timer.event_time.into()),
            ])
        };
        (!self.rows.is_empty() || !self.timers.is_empty()).then(|| {
            let (rows, timers) = (self.rows.into_iter().map(row), self.timers.into_iter().map(timer));
            yson::to_binary(&Node::map([("rows", Node::list(rows)), ("timers", Node::list(timers))]))
        })
    }
}
