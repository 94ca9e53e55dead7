//! Turning what changed into blocks. This is the only part of a checkpoint that workers spend time on.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::append::SegmentAppender;
use super::block;
use super::commit::{CheckpointRecord, PendingCheckpoint};
use super::log::SegmentLog;
use super::manifest::{StoredComputation, StoredSource, StoredState};
use super::waiting;
use crate::engine::pool::Pool;
use crate::engine::stage::Stage;
use crate::error::Error;
use crate::system::lock;

/// Adds a computation to a checkpoint.
pub(in crate::engine) fn snapshot(
    stage: &mut Stage,
    log: &mut SegmentLog,
    source: Option<StoredSource>,
    record: &mut CheckpointRecord,
    pending: &PendingCheckpoint,
    pool: &Pool,
) -> Result<(), Error> {
    if stage.node().is_keyed() || log.is_outdated {
        // Even a few keys may have much state.
        let inline = stage.keys() == 0;
        let mut live = BTreeMap::new();
        let of_shards = stage.each_store(pool, inline, |store, _| Ok(store.live_bytes()))?;
        for (segment, bytes) in of_shards.into_iter().flatten() {
            *live.entry(segment).or_default() += bytes;
        }
        record.dropped.extend(log.drop_garbage(&live));
        let target = log.target(record.manifest.next_segment);
        let first_kept = log.segments.first().unwrap_or(&target).number;
        let appender =
            Arc::new(Mutex::new(SegmentAppender { segment: target, appends: pending.appends.clone() }));
        let shared = appender.clone();
        stage.each_store(pool, inline, move |store, _| {
            store.write_changes(first_kept, target.number, |block| {
                let frame = block::encode(&block)?;
                let bytes = frame.bytes().len();
                lock(&shared).append(frame);
                Ok(bytes)
            })
        })?;
        let extended = lock(&appender).segment;
        if extended.bytes > target.bytes {
            record.manifest.next_segment = record.manifest.next_segment.max(target.number + 1);
            log.extend(extended);
        }
    }
    log.waiting = waiting::write(stage, log.waiting, record, pending, pool)?;
    let node = stage.node();
    let states = node.states().iter().map(|state| StoredState {
        name: state.name.clone(),
        schema: state.schema.clone(),
        collection: state.collection,
        ttl: state.ttl.map(|ttl| ttl.seconds),
    });
    let visitors = node.spec.visitors.iter().map(|visitor| visitor.id.clone());
    record.manifest.computations.push(StoredComputation {
        id: node.spec.id.clone(),
        key: node.key.clone(),
        states: states.collect(),
        timers: node.spec.timers.iter().map(|timer| timer.id.clone()).collect(),
        window: node.spec.window.clone(),
        messages: stage.next_seq,
        sweeps: visitors.zip(stage.sweeps.iter().copied()).collect(),
        segments: log.segments.clone(),
        waiting: log.waiting,
        source,
    });
    Ok(())
}
