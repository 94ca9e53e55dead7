//! Large collections, of which a checkpoint writes only the changes.
//!
//! A key that has one is written in a block of such keys, with a [`Mark`] for each collection. The first time, and
//! whenever the segment with that first form is dropped, the collections are whole. In between they are patches.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use flow_core::row::value::tracked::Baseline;

use super::block::{Block, Mark, StateBlock};
use super::dirty::{DirtyTracker, LargeKey};
use crate::operator::StateColumns;
use crate::size::{BATCH_BYTES, row_bytes};
use crate::system::lock;

/// The states of a shard, with their names.
pub(super) struct NamedStates<'a> {
    pub names: &'a [String],
    pub columns: &'a mut StateColumns,
}

impl NamedStates<'_> {
    /// Finds the large collections of these slots. Those that go on from a form in a kept segment export only their
    /// changes from now until [`track`](Self::track).
    pub(super) fn begin_patches(
        &mut self,
        slots: &[u32],
        dirty: &DirtyTracker,
        first_kept: u32,
    ) -> BTreeMap<u32, Vec<Mark>> {
        let mut found = BTreeMap::<_, Vec<_>>::new();
        for ((number, state), column) in (0..).zip(self.names).zip(&mut *self.columns) {
            let column = column.get_mut();
            for &slot in slots {
                column.tracked(slot, &mut |collection, path| {
                    let stamp = dirty.kept_stamp(slot, first_kept).map(|first| first + number);
                    let from = collection.baseline().filter(|it| Some(it.stamp) == stamp).map(|baseline| {
                        baseline.is_patch = true;
                        baseline.path.clone()
                    });
                    found.entry(slot).or_default().push(Mark {
                        key: 0,
                        state: state.clone(),
                        path,
                        is_map: collection.is_map(),
                        from,
                    });
                });
            }
        }
        found
    }

    /// Makes the collections that were just written or loaded with these marks record their changes.
    pub(super) fn track(&mut self, slot: u32, marks: &[Mark]) -> LargeKey {
        static STAMPS: AtomicU64 = AtomicU64::new(0);
        let mut large =
            LargeKey { stamp: STAMPS.fetch_add(self.names.len() as u64, Ordering::Relaxed), items: 0 };
        let marked: BTreeSet<_> = marks.iter().map(|mark| (&mark.state, &mark.path)).collect();
        for ((stamp, state), column) in (large.stamp..).zip(self.names).zip(&mut *self.columns) {
            column.get_mut().tracked(slot, &mut |collection, path| {
                // A field that was a plain list when it was stored has nothing that a patch could go on from.
                if marked.contains(&(state, &path)) {
                    large.items += collection.size();
                    collection.restart(Baseline { stamp, path, is_patch: false });
                }
            });
        }
        large
    }
}

/// Warns, once for a state, of a plain value that fills a block by itself. Such a value is always the block's last.
pub(super) fn warn_of_large_value<K>(computation: &str, block: &Block<K>, state: &StateBlock) {
    static WARNED: Mutex<BTreeSet<(String, String)>> = Mutex::new(BTreeSet::new());
    let StateBlock { name, keys, rows } = state;
    let bytes = row_bytes(rows, keys.len() - 1..keys.len());
    if bytes >= BATCH_BYTES
        && !block.marks.iter().any(|mark| mark.state == *name && Some(&mark.key) == keys.last())
        && lock(&WARNED).insert((computation.to_owned(), name.clone()))
    {
        tracing::warn!(
            "a value of the state `{name}` of `{computation}` has grown to {}, and a checkpoint writes all of it after \
             any change; a `MapState` or a `ListState` is written by entry",
            crate::human::bytes(bytes as u64)
        );
    }
}
