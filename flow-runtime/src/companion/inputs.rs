//! Sorts a request's inputs by stream, and chooses the calls that deliver them.
//!
//! A request mixes streams, and a call takes rows of one. Each input joins the latest call for its stream, unless
//! its key has been in a later call. That keeps the order of every key and of every stream, in few calls. Timers
//! come after all messages, as in upstream's SDKs, and visits last.
//!
//! Where state has a `ttl`, a message would remove what an earlier timer must still see. So there the timers that the
//! watermark has passed come first, by their triggers, as they do embedded.

use std::ops::Range;

use flow_core::order::WAITING_ROWS;
use flow_core::state::EXPIRY;
use foldhash::{HashMap, HashMapExt};

use super::job::{JobBinding, JobInput, JobInputId};
use super::wire::batch::{BatchRequest, InputHeader, WireTimer};

pub(super) struct SortedInputs<'a> {
    pub groups: Vec<InputGroup<'a>>,
    pub calls: Vec<HandlerCall>,
    pub keys: KeySlots<'a>,
    /// The timers that end the wait of an ordered computation's rows: each one's slot, and its position in the request.
    pub releases: Vec<(u32, usize)>,
}

/// The inputs of a request that belong to one stream. The vectors have one entry for each input.
pub(super) struct InputGroup<'a> {
    pub input: &'a JobInput,
    /// The row of a message is its payload, and that of a timer or a visit is its key.
    pub rows: Vec<&'a [u8]>,
    pub headers: Vec<InputHeader<'a>>,
    pub slots: Vec<u32>,
    pub event_times: Vec<u64>,
    pub triggers: Vec<u64>,
    /// Where each stands among all inputs of the request.
    pub positions: Vec<u32>,
    latest_call: usize,
    /// A `Batch` handler sees all of its stream in one call.
    takes_batches: bool,
}

/// One call of a handler.
pub(super) struct HandlerCall {
    pub group: usize,
    pub rows: Range<usize>,
}

/// The keys of a request. A key has the same bytes wherever it appears, so they are never decoded for this.
pub(super) struct KeySlots<'a> {
    pub slots: HashMap<&'a [u8], u32>,
    pub by_slot: Vec<&'a [u8]>,
}

struct InputSorter<'a> {
    binding: &'a JobBinding,
    sorted: SortedInputs<'a>,
    /// For each key slot, this is the last call that the key is in.
    latest_calls: Vec<usize>,
    count: u32,
}

impl<'a> SortedInputs<'a> {
    pub fn sort(binding: &'a JobBinding, request: &BatchRequest<'a>, watermark: u64) -> Result<Self, String> {
        let total = request.messages.len() + request.timers.len() + request.visits.len();
        let keys = KeySlots { slots: HashMap::with_capacity(total), by_slot: Vec::with_capacity(total) };
        let sorted = Self { groups: Vec::new(), calls: Vec::new(), keys, releases: Vec::new() };
        let mut sorter = InputSorter { binding, sorted, latest_calls: Vec::with_capacity(total), count: 0 };
        let has_ttl = binding.program.computation.timers.iter().any(|stream| stream.id == EXPIRY);
        let comes_first = |&position: &usize| has_ttl && request.timers[position].trigger <= watermark;
        let (mut first, others): (Vec<_>, Vec<_>) = (0..request.timers.len()).partition(comes_first);
        first.sort_by_key(|&position| request.timers[position].trigger);
        first.into_iter().try_for_each(|position| sorter.add_timer(&request.timers, position))?;
        for message in &request.messages {
            let spec_id = message.spec_id;
            let group = sorter.group(request.messages.len(), |id| *id == JobInputId::SpecId(spec_id));
            let group = group.ok_or_else(|| format!("it reads no stream that has the spec id {spec_id}"))?;
            sorter.add(group, message.header, message.payload);
        }
        others.into_iter().try_for_each(|position| sorter.add_timer(&request.timers, position))?;
        for visit in &request.visits {
            let is_wanted = |id: &_| matches!(id, JobInputId::Visits(id) if id.as_bytes() == visit.stream);
            let group = sorter.group(request.visits.len(), is_wanted);
            let group = group
                .ok_or_else(|| format!("it handles no key visitor `{}`", visit.stream.escape_ascii()))?;
            sorter.add(group, visit.header, visit.header.key);
        }
        Ok(sorter.sorted)
    }
}

impl<'a> InputSorter<'a> {
    fn add_timer(&mut self, timers: &[WireTimer<'a>], position: usize) -> Result<(), String> {
        let timer = &timers[position];
        if timer.stream == WAITING_ROWS.as_bytes() && self.binding.program.computation.is_ordered() {
            let slot = self.slot(timer.header.key);
            self.sorted.releases.push((slot, position));
            return Ok(());
        }
        let is_wanted = |id: &_| matches!(id, JobInputId::Timers(id) if id.as_bytes() == timer.stream);
        let group = self.group(timers.len(), is_wanted);
        let group =
            group.ok_or_else(|| format!("it handles no timer stream `{}`", timer.stream.escape_ascii()))?;
        self.add(group, timer.header, timer.header.key);
        self.sorted.groups[group].triggers.push(timer.trigger);
        Ok(())
    }

    /// Finds or starts the group of a stream. `inputs` is how many messages, timers or visits the request has.
    #[inline(always)]
    fn group(&mut self, inputs: usize, is_wanted: impl Fn(&JobInputId) -> bool) -> Option<usize> {
        self.sorted.groups.iter().position(|group| is_wanted(&group.input.id)).or_else(|| {
            let input = self.binding.inputs.iter().find(|input| is_wanted(&input.id))?;
            // Each further group reserves less, so that many streams do not multiply the memory that is reserved.
            Some(self.open(input, inputs / (1 + self.sorted.groups.len() / 2).pow(2)))
        })
    }

    fn open(&mut self, input: &'a JobInput, capacity: usize) -> usize {
        let SortedInputs { groups, calls, .. } = &mut self.sorted;
        let group = groups.len();
        groups.push(InputGroup {
            input,
            rows: Vec::with_capacity(capacity),
            headers: Vec::with_capacity(capacity),
            slots: Vec::with_capacity(capacity),
            event_times: Vec::with_capacity(capacity),
            triggers: Vec::new(),
            positions: Vec::with_capacity(capacity),
            latest_call: calls.len(),
            takes_batches: self.binding.program.entries[input.entry].takes_batches(),
        });
        calls.push(HandlerCall { group, rows: 0..0 });
        group
    }

    #[inline(always)]
    fn slot(&mut self, key: &'a [u8]) -> u32 {
        let keys = &mut self.sorted.keys;
        *keys.slots.entry(key).or_insert_with(|| {
            keys.by_slot.push(key);
            self.latest_calls.push(0);
            keys.by_slot.len() as u32 - 1
        })
    }

    #[inline(always)]
    fn add(&mut self, index: usize, header: InputHeader<'a>, row: &'a [u8]) {
        let slot = self.slot(header.key);
        let SortedInputs { groups, calls, .. } = &mut self.sorted;
        let (group, key_call) = (&mut groups[index], &mut self.latest_calls[slot as usize]);
        if *key_call > group.latest_call && !group.takes_batches {
            group.latest_call = calls.len();
            calls.push(HandlerCall { group: index, rows: group.rows.len()..group.rows.len() });
        }
        *key_call = group.latest_call.max(*key_call);
        calls[group.latest_call].rows.end += 1;
        group.rows.push(row);
        group.headers.push(header);
        group.slots.push(slot);
        group.event_times.push(if header.event_time == 0 { header.system_time } else { header.event_time });
        group.positions.push(self.count);
        self.count += 1;
    }
}
