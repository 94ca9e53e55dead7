//! The public trait of an input that is made of several sources.

use super::retry::BoxError;
use super::source::{Source, SourceContext};

/// Sources that are read side by side as one input, such as the objects in a bucket or the shards of a log.
///
/// Each has its own position and its own watermark.
pub trait PartitionedSource: Send + 'static {
    /// What reads one partition.
    type Partition: Source;

    /// Takes the id and the position of each partition that earlier runs have listed. It comes before all else.
    fn resume(&mut self, positions: Vec<(String, Option<<Self::Partition as Source>::Position>)>) {
        let _ = positions;
    }

    /// Says what has changed since the last call; the first call gives every partition.
    ///
    /// A run that follows its input calls it again every second, on a thread of its own.
    fn list(&mut self, context: &SourceContext) -> Result<Vec<PartitionChange<Self::Partition>>, BoxError>;
}

/// A partition that has come or gone. Its id is unique, the same in every run, and what messages call it.
pub struct PartitionChange<S> {
    pub(super) id: String,
    pub(super) kind: ChangeKind<S>,
}

pub(super) enum ChangeKind<S> {
    Endless(S),
    Sized(u64, Box<dyn Fn() -> S + Send + Sync>),
    Gone,
}

impl<S: Source> PartitionChange<S> {
    /// A partition that may grow. It stays open, and holds the watermark back while it has nothing to read.
    pub fn endless(id: impl Into<String>, source: S) -> Self {
        Self { id: id.into(), kind: ChangeKind::Endless(source) }
    }

    /// A partition of so many bytes, which does not change. There may be very many, so each is closed when its turn
    /// is far off, and `new` makes a source whenever it is opened again. None hears of [`Source::committed`].
    pub fn sized(id: impl Into<String>, bytes: u64, new: impl Fn() -> S + Send + Sync + 'static) -> Self {
        Self { id: id.into(), kind: ChangeKind::Sized(bytes, Box::new(new)) }
    }

    /// A partition that no longer exists. Once its source has ended, checkpoints forget it.
    pub fn gone(id: impl Into<String>) -> Self {
        Self { id: id.into(), kind: ChangeKind::Gone }
    }
}
