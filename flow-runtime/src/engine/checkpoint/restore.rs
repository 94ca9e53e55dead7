//! Loading a checkpoint into the shards, however many there are now.

use std::mem;
use std::path::Path;
use std::sync::Arc;

use flow_core::schema::{Absent, conform};

use super::block;
use super::directory::{OpenSegments, SegmentFrame};
use super::evolve::{self, Migration};
use super::frame::damaged;
use super::log::SegmentLog;
use super::manifest::Manifest;
use super::patches::{PatchedKey, PatchedKeys};
use super::waiting;
use crate::engine::graph::Node;
use crate::engine::pool::Pool;
use crate::engine::stage::Stage;
use crate::engine::store::{Block, KeyList, KeyedStore, Keys};
use crate::error::Error;
use crate::setting::Setting;

/// This much is read before the workers decode and apply it.
const GROUP_BYTES: usize = 8 << 20;
/// This many keys with large collections are put together at once.
const GROUP_LARGE_KEYS: usize = 256;

/// A block of whole values, with its segment and its size.
type WholeBlock = (Block<Keys>, u32, usize);

struct DecodedBlock {
    block: Block<Keys>,
    segment: u32,
    bytes_per_key: usize,
    /// The keys that each shard owns.
    picks: Vec<Vec<u32>>,
}

/// Returns the log of each stage. `dropped` names what may be discarded where the code has changed, and
/// `replaced` the states, each after its computation, that are not to be loaded.
pub(in crate::engine) fn restore(
    directory: &Path,
    manifest: &mut Manifest,
    stages: &mut [Stage],
    dropped: &[String],
    replaced: &[(&str, &str)],
    pool: &Pool,
) -> Result<Vec<SegmentLog>, Error> {
    let nodes: Vec<_> = stages.iter().map(Stage::node).collect();
    follow_renamed_source(manifest, &nodes, dropped);
    let migrations = evolve::plan(directory, manifest, &nodes, dropped, replaced)?;
    let mut logs = Vec::new();
    for (stage, migration) in stages.iter_mut().zip(migrations) {
        let Some(stored) = manifest.computation(&stage.node().spec.id) else {
            logs.push(SegmentLog::default());
            continue;
        };
        stage.next_seq = stored.messages;
        let visitors: Vec<_> =
            stage.node().spec.visitors.iter().map(|it| stored.sweeps.get(&it.id).copied()).collect();
        stage.sweeps.iter_mut().zip(visitors).for_each(|(next, stored)| *next = stored.unwrap_or(*next));
        let (waiting, has_dropped) = waiting::restore(directory, stored, stage, dropped)?;
        let is_outdated = migration.is_some() || has_dropped;
        logs.push(SegmentLog { segments: stored.segments.clone(), is_outdated, waiting });
        if stage.node().is_keyed() && !migration.as_ref().is_some_and(|it| it.drops_all) {
            load(&OpenSegments::open(directory, &stored.segments)?, stage, Arc::new(migration), pool)?;
        }
    }
    Ok(logs)
}

/// A spec that is made from the code names its sources itself, so one may get a new id when a spec file is removed.
/// If one source has gone and one has come that feeds the same streams, the positions pass from that to this.
fn follow_renamed_source(manifest: &mut Manifest, nodes: &[&Node], dropped: &[String]) {
    let specs = || nodes.iter().map(|node| &node.spec);
    let new: Vec<_> =
        specs().filter(|it| it.kind.is_source() && manifest.computation(&it.id).is_none()).collect();
    let gone = manifest.computations.iter_mut().filter(|stored| specs().all(|it| it.id != stored.id));
    if let ([new], [gone]) =
        (&new[..], &mut gone.filter(|stored| stored.source.is_some()).collect::<Vec<_>>()[..])
        && !dropped.contains(&gone.id)
        && !new.outputs.is_empty()
        && new.outputs.iter().all(|stream| manifest.watermarks.contains_key(stream))
    {
        gone.id.clone_from(&new.id);
    }
}

fn load(
    segments: &OpenSegments,
    stage: &mut Stage,
    migration: Arc<Option<Migration>>,
    pool: &Pool,
) -> Result<(), Error> {
    let (mut group, mut bytes, mut patched) = (Vec::new(), 0, PatchedKeys::default());
    segments.read(|found| {
        bytes += found.frame.bytes().len();
        group.push(found);
        if bytes < GROUP_BYTES {
            return Ok(());
        }
        bytes = 0;
        load_group(decode(mem::take(&mut group), &mut patched, pool)?, stage, &migration, pool)
    })?;
    load_group(decode(group, &mut patched, pool)?, stage, &migration, pool)?;
    let mut patched = patched.finish().peekable();
    while patched.peek().is_some() {
        let group =
            pool.map(patched.by_ref().take(GROUP_LARGE_KEYS).collect(), false, |key: PatchedKey| {
                let (segment, block) = (key.segment, key.assemble()?);
                let bytes = block.bytes_of(0, block.keys.get(0).len());
                Ok((block, segment, bytes))
            })?;
        load_group(group, stage, &migration, pool)?;
    }
    let finish = move |store: &mut KeyedStore, _| {
        store.finish_loading()?;
        migration.iter().for_each(|_| store.restart_expiry());
        Ok(())
    };
    stage.each_store(pool, false, finish).map(drop)
}

/// The blocks that have patches stay in `patched`.
fn decode(
    group: Vec<SegmentFrame>,
    patched: &mut PatchedKeys,
    pool: &Pool,
) -> Result<Vec<WholeBlock>, Error> {
    let decoded = pool.map(group, false, |SegmentFrame { segment, path, frame }| {
        let bytes = frame.bytes().len();
        Ok((block::decode(frame).map_err(|reason| damaged(&path, reason))?, segment, bytes))
    })?;
    let mut whole = Vec::new();
    for (block, segment, bytes) in decoded {
        whole.extend(patched.read(block, segment)?.map(|block| (block, segment, bytes)));
    }
    Ok(whole)
}

fn load_group(
    group: Vec<WholeBlock>,
    stage: &mut Stage,
    migration: &Arc<Option<Migration>>,
    pool: &Pool,
) -> Result<(), Error> {
    let (shards, migration) = (stage.node().shards, migration.clone());
    let loaded = pool.map(group, false, move |(mut block, segment, bytes): WholeBlock| {
        migration.iter().try_for_each(|migration| migrate(migration, &mut block))?;
        let (bytes_per_key, picks) = (bytes / block.keys.len().max(1), block.keys.split(shards));
        Ok(DecodedBlock { block, segment, bytes_per_key, picks })
    })?;
    let load = move |store: &mut KeyedStore, shard: usize| {
        let loaded = loaded
            .iter()
            .try_for_each(|it| store.load(&it.block, &it.picks[shard], it.segment, it.bytes_per_key));
        loaded.map_err(|(name, reason)| unreadable(name, reason))
    };
    stage.each_store(pool, false, load).map(drop)
}

fn migrate(migration: &Migration, block: &mut Block<Keys>) -> Result<(), Error> {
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

fn unreadable(name: &str, reason: impl std::fmt::Display) -> Error {
    Error::Failed(format!(
        "the stored `{name}` cannot be read as it is declared now: {reason}; undo the change to its type, or discard \
         it with `{} {name}`. Nothing was changed",
        Setting::Drop
    ))
}
