//! The state directory. `docs/durability.md` describes its files.
//!
//! Each computation's keys are a log of append-only segments, and a checkpoint appends only the keys that changed.
//! One file, the manifest, says how much of each segment counts, and replacing it is the commit.

mod block;
mod commit;
mod directory;
mod edit;
mod evolve;
mod frame;
mod inspect;
mod ledger;
mod log;
mod manifest;
mod partitions;
mod restore;
mod snapshot;
mod tail;

pub(super) use block::{read_arrow, write_arrow};
pub(super) use commit::{Commit, Committer, Draft, Record};
pub(super) use directory::Directory;
pub(crate) use edit::{Import, StateEdit};
pub(crate) use inspect::{ComputationContents, Contents, Stored};
pub(super) use ledger::Ledger;
pub(super) use log::Log;
pub(super) use manifest::{Manifest, StoredOutput, StoredPartition, StoredSource};
pub(super) use partitions::PartitionLog;
pub(super) use restore::restore;
pub(super) use snapshot::snapshot;
