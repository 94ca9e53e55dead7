//! Turning what changed into blocks. This is the only part of a checkpoint that workers spend time on.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::block::{self, StateBlock, TimerBlock};
use super::commit::{Draft, Record};
use super::frame::Frame;
use super::ledger::Ledger;
use super::log::Log;
use super::manifest::{StoredComputation, StoredSource, StoredState};
use super::tail::Tail;
use crate::engine::keys::trimmed;
use crate::engine::merge::FEW_ROWS;
use crate::engine::pool::{Pool, lock};
use crate::engine::shard::Shard;
use crate::engine::stage::Stage;
use crate::error::Error;
use crate::size::BATCH_BYTES;

/// A block ends once its keys take this much, or the values of one state take [`BATCH_BYTES`].
const KEY_BYTES: usize = BATCH_BYTES / 4;

/// Adds a computation to a checkpoint.
pub(in crate::engine) fn snapshot(
    stage: &mut Stage,
    log: &mut Log,
    source: Option<StoredSource>,
    record: &mut Record,
    draft: &Draft,
    pool: &Pool,
) -> Result<(), Error> {
    if stage.node().is_keyed() || log.is_outdated {
        let inline = stage.keys() < FEW_ROWS;
        let mut live = BTreeMap::new();
        for (segment, bytes) in
            stage.each_shard(pool, inline, |shard, _| Ok(ledger(shard).lasting()))?.into_iter().flatten()
        {
            *live.entry(segment).or_default() += bytes;
        }
        record.dropped.extend(log.drop_garbage(&live));
        let target = log.target(record.manifest.next_segment);
        let first_kept = log.segments.first().unwrap_or(&target).number;
        let tail = Arc::new(Mutex::new(Tail { segment: target, appends: draft.appends.clone() }));
        let shared = tail.clone();
        stage.each_shard(pool, inline, move |shard, _| append_changes(shard, first_kept, &shared))?;
        let extended = lock(&tail).segment;
        if extended.bytes > target.bytes {
            record.manifest.next_segment = record.manifest.next_segment.max(target.number + 1);
            log.extend(extended);
        }
    }
    let node = stage.node();
    let states = node.program.iter().flat_map(|program| &program.states);
    record.manifest.computations.push(StoredComputation {
        id: node.spec.id.clone(),
        key: node.key.clone(),
        states: states
            .map(|state| StoredState { name: state.name.clone(), schema: state.schema.clone() })
            .collect(),
        timers: node.spec.timers.iter().map(|timer| timer.id.clone()).collect(),
        messages: stage.next_seq,
        sweeps: node
            .spec
            .visitors
            .iter()
            .map(|visitor| visitor.id.clone())
            .zip(stage.sweeps.iter().copied())
            .collect(),
        segments: log.segments.clone(),
        source,
    });
    Ok(())
}

pub(super) fn ledger(shard: &mut Shard) -> &mut Ledger {
    shard.ledger.as_mut().expect("a run with checkpoints keeps ledgers")
}

/// Removals come first, as a removed key may have come back.
fn append_changes(shard: &mut Shard, first_kept: u32, tail: &Mutex<Tail>) -> Result<(), Error> {
    let target = lock(tail).segment.number;
    for (lengths, bytes) in ledger(shard).take_graves(first_kept) {
        let (mut rest, mut keys, mut size) = (&bytes[..], Vec::new(), 0);
        for (count, &length) in (1..).zip(&lengths) {
            keys.extend(rest.split_off(..length as usize));
            size += length as usize + 4;
            if size >= KEY_BYTES || count == lengths.len() {
                let frame = block::encode(&keys, &[], &[])?;
                lock(tail).append(frame);
                keys.clear();
                size = 0;
            }
        }
    }
    let due = ledger(shard).take_due(first_kept);
    let mut rest = &due[..];
    while !rest.is_empty() {
        let mut slots = shard.keys.within(rest, KEY_BYTES);
        let frame = encode(shard, &mut slots)?;
        ledger(shard).place(slots, target, frame.bytes().len() / slots.len());
        lock(tail).append(frame);
        rest = &rest[slots.len()..];
    }
    Ok(())
}

/// Cuts `slots` short where their values would make the block too large.
fn encode(shard: &mut Shard, slots: &mut &[u32]) -> Result<Frame, Error> {
    let program = shard.node().program.clone().expect("a shard has handlers");
    let mut states = Vec::new();
    for (number, state) in program.states.iter().enumerate() {
        let (keys, rows) = shard.export(number, slots, BATCH_BYTES)?;
        states.push(StateBlock { name: state.name.clone(), keys, rows });
    }
    let slots = *slots;
    states.retain_mut(|StateBlock { keys, rows, .. }| {
        keys.truncate(keys.partition_point(|&key| (key as usize) < slots.len()));
        *rows = rows.slice(0, keys.len());
        !keys.is_empty()
    });
    let mut blocks = Vec::new();
    for (queue, stream) in shard.timers.iter().zip(&program.computation.timers) {
        let mut timers = Vec::with_capacity(slots.len());
        for (key, &slot) in (0..).zip(slots) {
            queue.of(&shard.keys, slot).for_each(|(trigger, timer)| timers.push((key, trigger, timer)));
        }
        blocks.extend((!timers.is_empty()).then(|| TimerBlock { stream: stream.id.clone(), timers }));
    }
    let keys: Vec<_> = slots.iter().map(|&slot| trimmed(shard.keys.key(slot))).collect();
    block::encode(&keys, &states, &blocks)
}
