//! Sorting a request's inputs by stream, and choosing the calls that deliver them.
//!
//! A request mixes streams, and a call takes rows of one. Each input joins the latest call for its stream, unless
//! its key has been in a later call. That keeps the order of every key and of every stream, in few calls. Timers
//! come after all messages, and visits last.

use std::ops::Range;

use foldhash::{HashMap, HashMapExt};

use crate::companion::job::{Address, Binding, Inlet};
use crate::companion::wire::request::{Batch, Header};

pub(super) struct Lanes<'a> {
    pub lanes: Vec<Lane<'a>>,
    pub runs: Vec<Run>,
    pub keys: Keys<'a>,
}

/// The inputs that came through one inlet.
pub(in crate::companion) struct Lane<'a> {
    pub inlet: &'a Inlet,
    /// Payloads, or for timers and visits keys.
    pub rows: Vec<&'a [u8]>,
    pub headers: Vec<Header<'a>>,
    pub(super) slots: Vec<u32>,
    pub(super) event_times: Vec<u64>,
    pub(super) triggers: Vec<u64>,
    /// Where each stands among all inputs of the request.
    pub(super) positions: Vec<u32>,
    latest_run: usize,
    /// A `Batch` handler sees all of its stream in one call.
    is_whole: bool,
}

/// One call of a handler.
pub(super) struct Run {
    pub lane: usize,
    pub rows: Range<usize>,
}

/// The keys of a request. A key has the same bytes wherever it appears, so they are never decoded for this.
pub(in crate::companion) struct Keys<'a> {
    pub slots: HashMap<&'a [u8], u32>,
    pub by_slot: Vec<&'a [u8]>,
}

struct Sorter<'a> {
    binding: &'a Binding,
    sorted: Lanes<'a>,
    /// By slot.
    latest_runs: Vec<usize>,
    count: u32,
}

impl<'a> Lanes<'a> {
    pub fn sort(binding: &'a Binding, request: &Batch<'a>) -> Result<Self, String> {
        let total = request.messages.len() + request.timers.len() + request.visits.len();
        let keys = Keys { slots: HashMap::with_capacity(total), by_slot: Vec::with_capacity(total) };
        let sorted = Self { lanes: Vec::new(), runs: Vec::new(), keys };
        let mut sorter = Sorter { binding, sorted, latest_runs: Vec::with_capacity(total), count: 0 };
        for message in &request.messages {
            let id = message.spec_id;
            let lane = sorter.lane(request.messages.len(), |address| *address == Address::SpecId(id));
            let lane = lane.ok_or_else(|| format!("it reads no stream that has the spec id {id}"))?;
            sorter.add(lane, message.header, message.payload);
        }
        for timer in &request.timers {
            let is_own =
                |address: &_| matches!(address, Address::Timers(id) if id.as_bytes() == timer.stream);
            let lane = sorter.lane(request.timers.len(), is_own);
            let lane =
                lane.ok_or_else(|| format!("it handles no timer stream `{}`", timer.stream.escape_ascii()))?;
            sorter.add(lane, timer.header, timer.header.key);
            sorter.sorted.lanes[lane].triggers.push(timer.trigger);
        }
        for visit in &request.visits {
            let is_own =
                |address: &_| matches!(address, Address::Visits(id) if id.as_bytes() == visit.stream);
            let lane = sorter.lane(request.visits.len(), is_own);
            let lane =
                lane.ok_or_else(|| format!("it handles no key visitor `{}`", visit.stream.escape_ascii()))?;
            sorter.add(lane, visit.header, visit.header.key);
        }
        Ok(sorter.sorted)
    }
}

impl<'a> Sorter<'a> {
    /// `inputs` is how many the request has of this kind.
    #[inline(always)]
    fn lane(&mut self, inputs: usize, is_own: impl Fn(&Address) -> bool) -> Option<usize> {
        self.sorted.lanes.iter().position(|lane| is_own(&lane.inlet.address)).or_else(|| {
            let inlet = self.binding.inlets.iter().find(|inlet| is_own(&inlet.address))?;
            // Less for each, so that many streams do not multiply the room that is reserved.
            Some(self.open(inlet, inputs / (1 + self.sorted.lanes.len() / 2).pow(2)))
        })
    }

    fn open(&mut self, inlet: &'a Inlet, room: usize) -> usize {
        let Lanes { lanes, runs, .. } = &mut self.sorted;
        let lane = lanes.len();
        lanes.push(Lane {
            inlet,
            rows: Vec::with_capacity(room),
            headers: Vec::with_capacity(room),
            slots: Vec::with_capacity(room),
            event_times: Vec::with_capacity(room),
            triggers: Vec::new(),
            positions: Vec::with_capacity(room),
            latest_run: runs.len(),
            is_whole: self.binding.program.entries[inlet.entry].takes_batches(),
        });
        runs.push(Run { lane, rows: 0..0 });
        lane
    }

    #[inline(always)]
    fn add(&mut self, index: usize, header: Header<'a>, row: &'a [u8]) {
        let Lanes { lanes, runs, keys } = &mut self.sorted;
        let slot = *keys.slots.entry(header.key).or_insert_with(|| {
            keys.by_slot.push(header.key);
            self.latest_runs.push(0);
            keys.by_slot.len() as u32 - 1
        });
        let (lane, key_run) = (&mut lanes[index], &mut self.latest_runs[slot as usize]);
        if *key_run > lane.latest_run && !lane.is_whole {
            lane.latest_run = runs.len();
            runs.push(Run { lane: index, rows: lane.rows.len()..lane.rows.len() });
        }
        *key_run = lane.latest_run.max(*key_run);
        runs[lane.latest_run].rows.end += 1;
        lane.rows.push(row);
        lane.headers.push(header);
        lane.slots.push(slot);
        lane.event_times.push(if header.event_time == 0 { header.system_time } else { header.event_time });
        lane.positions.push(self.count);
        self.count += 1;
    }
}
