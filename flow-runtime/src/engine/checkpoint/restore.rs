//! Loading a checkpoint into the shards, however many there are now.

use std::mem;
use std::path::Path;
use std::sync::Arc;

use flow_core::schema::{Absent, conform};

use super::block::Block;
use super::directory::{Found, Segments};
use super::evolve::{self, Migration};
use super::frame::damaged;
use super::log::Log;
use super::manifest::Manifest;
use super::snapshot::ledger;
use crate::engine::pool::Pool;
use crate::engine::shard::Shard;
use crate::engine::stage::Stage;
use crate::error::Error;

/// This much is read before the workers decode and apply it.
const GROUP_BYTES: usize = 8 << 20;

struct Loaded {
    block: Block,
    segment: u32,
    bytes_per_key: usize,
    /// By shard.
    picks: Vec<Vec<u32>>,
}

/// Returns the log of each stage. `dropped` names what may be discarded where the code has changed, and
/// `replaced` the states, each after its computation, that are not to be loaded.
pub(in crate::engine) fn restore(
    directory: &Path,
    manifest: &Manifest,
    stages: &mut [Stage],
    dropped: &[String],
    replaced: &[(&str, &str)],
    pool: &Pool,
) -> Result<Vec<Log>, Error> {
    let nodes: Vec<_> = stages.iter().map(Stage::node).collect();
    let migrations = evolve::plan(directory, manifest, &nodes, dropped, replaced)?;
    let mut logs = Vec::new();
    for (stage, migration) in stages.iter_mut().zip(migrations) {
        let Some(stored) = manifest.computation(&stage.node().spec.id) else {
            logs.push(Log::default());
            continue;
        };
        stage.next_seq = stored.messages;
        let visitors: Vec<_> =
            stage.node().spec.visitors.iter().map(|it| stored.sweeps.get(&it.id).copied()).collect();
        stage.sweeps.iter_mut().zip(visitors).for_each(|(next, stored)| *next = stored.unwrap_or(*next));
        logs.push(Log { segments: stored.segments.clone(), is_outdated: migration.is_some() });
        if stage.node().is_keyed() && !migration.as_ref().is_some_and(|it| it.drops_all) {
            load(&Segments::open(directory, &stored.segments)?, stage, Arc::new(migration), pool)?;
        }
    }
    Ok(logs)
}

fn load(
    segments: &Segments,
    stage: &mut Stage,
    migration: Arc<Option<Migration>>,
    pool: &Pool,
) -> Result<(), Error> {
    let (mut group, mut bytes) = (Vec::new(), 0);
    segments.read(|found| {
        bytes += found.frame.bytes().len();
        group.push(found);
        if bytes < GROUP_BYTES {
            return Ok(());
        }
        bytes = 0;
        load_group(mem::take(&mut group), stage, &migration, pool)
    })?;
    load_group(group, stage, &migration, pool)?;
    let finish = |shard: &mut Shard, _| {
        ledger(shard).forget_graves();
        shard.timers.iter_mut().for_each(|queue| queue.requeue(&shard.keys));
        let slots = if shard.node().shared.is_empty() { Vec::new() } else { shard.keys.live_slots() };
        for shared in 0..shard.node().shared.len() {
            shard.mirror(shared, &slots)?;
        }
        Ok(())
    };
    stage.each_shard(pool, false, finish).map(drop)
}

fn load_group(
    group: Vec<Found>,
    stage: &mut Stage,
    migration: &Arc<Option<Migration>>,
    pool: &Pool,
) -> Result<(), Error> {
    let (shards, migration) = (stage.shards.len(), migration.clone());
    let loaded = pool.map(group, false, move |Found { segment, path, frame }| {
        let bytes = frame.bytes().len();
        let mut block = Block::decode(frame).map_err(|reason| damaged(&path, reason))?;
        migration.iter().try_for_each(|migration| migrate(migration, &mut block))?;
        let (bytes_per_key, picks) = (bytes / block.keys.len().max(1), block.keys.split(shards));
        Ok(Loaded { block, segment, bytes_per_key, picks })
    })?;
    stage
        .each_shard(pool, false, move |shard, number| {
            loaded.iter().try_for_each(|it| apply(shard, it, number))
        })
        .map(drop)
}

fn migrate(migration: &Migration, block: &mut Block) -> Result<(), Error> {
    if let Some(widening) = &migration.key {
        block.keys = widening.apply(&block.keys)?;
    }
    block.timers.retain(|timers| migration.timers.contains(&timers.stream));
    block.states.retain(|state| migration.states.contains_key(&state.name));
    for state in &mut block.states {
        let (kept, schema) = &migration.states[&state.name];
        let kept: Vec<_> =
            kept.iter().filter_map(|name| state.rows.schema_ref().index_of(name).ok()).collect();
        let rows = state.rows.project(&kept).map_err(|error| unreadable(&state.name, error))?;
        state.rows = conform(&rows, schema, Absent::Null)
            .map_err(|error| unreadable(&state.name, error.without_row()))?;
    }
    Ok(())
}

fn apply(
    shard: &mut Shard,
    Loaded { block, segment, bytes_per_key, picks }: &Loaded,
    number: usize,
) -> Result<(), Error> {
    const ELSEWHERE: u32 = u32::MAX;
    let mut slots = Vec::new();
    shard.resolve(&block.keys, &picks[number], &mut slots);
    let mut slot_of = vec![ELSEWHERE; block.keys.len()];
    picks[number].iter().zip(&slots).for_each(|(&key, &slot)| slot_of[key as usize] = slot);
    let own = |key: u32| Some(slot_of[key as usize]).filter(|&slot| slot != ELSEWHERE);

    shard.operator.states().for_each(|state| state.clear(&slots));
    shard
        .timers
        .iter_mut()
        .for_each(|queue| slots.iter().for_each(|&slot| queue.forget(&mut shard.keys, slot)));
    for state in &block.states {
        let number = shard
            .node()
            .state(&state.name)
            .ok_or_else(|| unreadable(&state.name, "the manifest lacks it"))?;
        let places: Vec<_> =
            state.keys.iter().zip(0..).filter_map(|(&key, row)| Some((own(key)?, row))).collect();
        let imported = shard.operator.state(number).import(&state.rows, &places);
        imported.map_err(|error| unreadable(&state.name, error.without_row()))?;
    }
    for stream in &block.timers {
        let number = shard.node().spec.timers.iter().position(|it| it.id == stream.stream);
        let queue =
            &mut shard.timers[number.ok_or_else(|| unreadable(&stream.stream, "the manifest lacks it"))?];
        for &(key, trigger, timer) in &stream.timers {
            own(key).into_iter().for_each(|slot| queue.record(&mut shard.keys, slot, trigger, timer));
        }
    }
    ledger(shard).place(&slots, *segment, *bytes_per_key);
    shard.sweep(&slots);
    Ok(())
}

fn unreadable(name: &str, reason: impl std::fmt::Display) -> Error {
    Error::Failed(format!(
        "the stored `{name}` cannot be read as it is declared now: {reason}; undo the change to its type, or discard \
         it with `--drop {name}`. Nothing was changed"
    ))
}
