//! The positions of a source's partitions, stored so that those at rest are not written again at each checkpoint.
//!
//! The manifest lists the few that have changed lately. When they are many, they move to a segment, whose frames are
//! JSON lists of ordinals, each with the partition or a null for one that is gone. A later entry replaces an earlier.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::append::SegmentAppender;
use super::commit::{CheckpointRecord, PendingCheckpoint};
use super::directory::{OpenSegments, SegmentFrame};
use super::frame::{Frame, damaged};
use super::log::Segment;
use super::manifest::{StoredPartition, StoredSource};
use crate::error::Error;

const MOST_IN_MANIFEST: usize = 64;
const ENTRIES_PER_FRAME: usize = 256;

type PartitionEntry = (u64, Option<StoredPartition>);

pub(in crate::engine) struct PartitionLog {
    segment: Option<Segment>,
    /// How many entries the segment has, outdated ones included.
    entries: usize,
    /// The ordinals of which the segment has no entry or an outdated one.
    recent: BTreeSet<u64>,
}

impl PartitionLog {
    /// Also gives all partitions, in the order of their ordinals.
    pub(in crate::engine) fn read(
        directory: &Path,
        source: &StoredSource,
    ) -> Result<(Self, Vec<StoredPartition>), Error> {
        let (mut all, mut entries) = (BTreeMap::new(), 0);
        let segment = OpenSegments::open(directory, source.segment.as_slice())?;
        segment.read(|SegmentFrame { path, frame, .. }| {
            let payload = frame.verify().map_err(|reason| damaged(&path, reason))?;
            let list: Vec<PartitionEntry> =
                serde_json::from_slice(&payload).map_err(|error| damaged(&path, error))?;
            entries += list.len();
            all.extend(list.into_iter().map(|(ordinal, it)| (ordinal, it.map(Box::new))));
            Ok(())
        })?;
        all.extend(source.removed.iter().map(|&ordinal| (ordinal, None)));
        all.extend(source.partitions.iter().map(|it| (it.ordinal, Some(Box::new(it.clone())))));
        let recent = source.partitions.iter().map(|it| it.ordinal).chain(source.removed.iter().copied());
        let log = Self { segment: source.segment, entries, recent: recent.collect() };
        Ok((log, all.into_values().flatten().map(|it| *it).collect()))
    }

    /// Adds the `changed` among `all` partitions to a checkpoint. `find` gives nothing for one that is gone.
    pub(in crate::engine) fn write(
        &mut self,
        changed: BTreeSet<u64>,
        all: impl Iterator<Item = u64> + Clone,
        find: impl Fn(u64) -> Option<StoredPartition>,
        source: &mut StoredSource,
        record: &mut CheckpointRecord,
        pending: &PendingCheckpoint,
    ) -> Result<(), Error> {
        self.recent.extend(changed);
        source.partitions.iter().for_each(|it| _ = self.recent.remove(&it.ordinal));
        if self.recent.len() > MOST_IN_MANIFEST {
            let mut ordinals: Vec<_> = std::mem::take(&mut self.recent).into_iter().collect();
            // Once half of the entries would be outdated, a new segment takes the place of the old.
            if self.entries + ordinals.len() > 2 * all.clone().count() {
                record.dropped.extend(self.segment.take().map(|segment| segment.number));
                (self.entries, ordinals) = (0, all.collect());
            }
            let new = Segment { number: record.manifest.next_segment, bytes: 0, checksum: 0 };
            let mut appender =
                SegmentAppender { segment: self.segment.unwrap_or(new), appends: pending.appends.clone() };
            for ordinals in ordinals.chunks(ENTRIES_PER_FRAME) {
                let list: Vec<PartitionEntry> =
                    ordinals.iter().map(|&ordinal| (ordinal, find(ordinal))).collect();
                let unwritable = |error| Error::Failed(format!("cannot write a checkpoint: {error}"));
                appender
                    .append(Frame::build(0, |out| serde_json::to_writer(out, &list).map_err(unwritable))?);
                (self.segment, self.entries) = (Some(appender.segment), self.entries + list.len());
            }
            record.manifest.next_segment = new.number.max(appender.segment.number + 1);
        }
        self.recent.retain(|&ordinal| match find(ordinal) {
            Some(partition) => {
                source.partitions.push(partition);
                true
            }
            None => {
                source.removed.extend(self.segment.map(|_| ordinal));
                self.segment.is_some()
            }
        });
        source.segment = self.segment;
        Ok(())
    }
}
