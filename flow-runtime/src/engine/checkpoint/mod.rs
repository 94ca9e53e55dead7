//! The state directory. `docs/state-format.md` describes its files.
//!
//! Each computation's keys are a log of append-only segments, and a checkpoint appends only the keys that changed.
//! One file, the manifest, says how much of each segment counts, and replacing it is the commit.

mod append;
mod block;
mod commit;
mod directory;
mod edit;
mod evolve;
mod frame;
mod inspect;
mod log;
mod manifest;
mod partitions;
mod patches;
mod restore;
mod snapshot;
mod waiting;

pub(super) use commit::{CheckpointRecord, Commit, PendingCheckpoint, RunningCommit};
pub(super) use directory::StateDirectory;
pub(crate) use edit::{Import, StateEdit};
pub(crate) use inspect::{ComputationContents, DirectoryContents, StoredCheckpoint};
pub(super) use log::SegmentLog;
pub(super) use manifest::{Manifest, OpenStep, StoredOutput, StoredPartition, StoredSource};
pub(super) use partitions::PartitionLog;
pub(super) use restore::restore;
pub(super) use snapshot::snapshot;
