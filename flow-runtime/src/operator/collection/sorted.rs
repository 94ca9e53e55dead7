//! A sorted map that is small when it has few entries, and quick when it changes only at its ends.

use std::borrow::Borrow;
use std::collections::{BTreeMap, VecDeque, btree_map};
use std::mem;
use std::ops::Bound::{self, Excluded, Included, Unbounded};

/// A queue becomes a tree when a change would move more entries than this.
const MOST_MOVED: usize = 32;

pub(super) enum SortedMap<K, V> {
    Queue(VecDeque<(K, V)>),
    Tree(BTreeMap<K, V>),
}

use SortedMap::{Queue, Tree};

/// New keys tend to be the greatest, so the end is tried first.
#[inline]
fn search<K: Borrow<Q>, V, Q: Ord + ?Sized>(queue: &VecDeque<(K, V)>, key: &Q) -> Result<usize, usize> {
    match queue.back() {
        Some((last, _)) if last.borrow() >= key => queue.binary_search_by(|(it, _)| it.borrow().cmp(key)),
        _ => Err(queue.len()),
    }
}

impl<K, V> SortedMap<K, V> {
    #[inline]
    pub(super) fn len(&self) -> usize {
        match self {
            Queue(queue) => queue.len(),
            Tree(tree) => tree.len(),
        }
    }
}

impl<K: Ord, V> SortedMap<K, V> {
    #[inline]
    pub(super) fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        match self {
            Queue(queue) => search(queue, key).ok().map(|at| &queue[at].1),
            Tree(tree) => tree.get(key),
        }
    }

    #[inline]
    pub(super) fn get_mut<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<(&K, &mut V)>
    where
        K: Borrow<Q>,
    {
        match self {
            Queue(queue) => queue.get_mut(search(queue, key).ok()?).map(|(key, value)| (&*key, value)),
            Tree(tree) => tree.range_mut((Included(key), Included(key))).next(),
        }
    }

    /// `visit` gets the key that the map has or is about to have, with its value unless that is still to be made.
    #[inline]
    pub(super) fn get_or_insert_with(
        &mut self,
        key: K,
        make: impl FnOnce() -> V,
        visit: impl FnOnce(&K, Option<&V>),
    ) -> &mut V {
        let found = if let Queue(queue) = self { search(queue, &key) } else { Ok(0) };
        found.err().into_iter().for_each(|at| self.prepare_change(at));
        match (self, found) {
            (Queue(queue), Ok(at)) => {
                let (key, value) = &mut queue[at];
                visit(key, Some(value));
                value
            }
            (Queue(queue), Err(at)) => {
                visit(&key, None);
                // Most collections never get a second entry, and a queue would make room for four.
                queue.reserve_exact(usize::from(queue.capacity() == 0));
                queue.insert(at, (key, make()));
                &mut queue[at].1
            }
            (Tree(tree), _) => {
                let entry = tree.entry(key);
                visit(
                    entry.key(),
                    if let btree_map::Entry::Occupied(it) = &entry { Some(it.get()) } else { None },
                );
                entry.or_insert_with(make)
            }
        }
    }

    #[inline]
    pub(super) fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<(K, V)>
    where
        K: Borrow<Q>,
    {
        let at = if let Queue(queue) = self { search(queue, key).ok()? } else { 0 };
        self.prepare_change(at);
        match self {
            Queue(queue) => remove_at(queue, at),
            Tree(tree) => tree.remove_entry(key),
        }
    }

    #[inline]
    pub(super) fn pop_first(&mut self) -> Option<(K, V)> {
        match self {
            Queue(queue) => remove_at(queue, 0),
            Tree(tree) => tree.pop_first(),
        }
    }

    #[inline]
    fn prepare_change(&mut self, at: usize) {
        if let Queue(queue) = self
            && at.min(queue.len() - at) > MOST_MOVED
        {
            *self = Tree(mem::take(queue).into_iter().collect());
        }
    }

    pub(super) fn retain(&mut self, mut keep: impl FnMut(&K, &mut V) -> bool) {
        match self {
            Queue(queue) => queue.retain_mut(|(key, value)| keep(key, value)),
            Tree(tree) => tree.retain(keep),
        }
    }

    #[inline]
    pub(super) fn iter(&self) -> impl DoubleEndedIterator<Item = (&K, &V)> {
        self.range::<K>(Unbounded, Unbounded)
    }

    /// A range that ends before its start is empty.
    #[inline]
    pub(super) fn range<'a, Q: Ord + ?Sized>(
        &'a self,
        start: Bound<&Q>,
        end: Bound<&Q>,
    ) -> impl DoubleEndedIterator<Item = (&'a K, &'a V)> + use<'a, K, V, Q>
    where
        K: Borrow<Q>,
    {
        let is_empty = match (start, end) {
            (Included(start), Included(end)) => start > end,
            (Included(start) | Excluded(start), Included(end) | Excluded(end)) => start >= end,
            _ => false,
        };
        let (of_queue, of_tree) = match self {
            _ if is_empty => Default::default(),
            Queue(queue) => {
                let below = |key: &Q| queue.partition_point(|(it, _)| it.borrow() < key);
                let up_to = |key: &Q| queue.partition_point(|(it, _)| it.borrow() <= key);
                let start = match start {
                    Included(key) => below(key),
                    Excluded(key) => up_to(key),
                    Unbounded => 0,
                };
                let end = match end {
                    Included(key) => up_to(key),
                    Excluded(key) => below(key),
                    Unbounded => queue.len(),
                };
                (queue.range(start..end), Default::default())
            }
            Tree(tree) => (Default::default(), tree.range((start, end))),
        };
        of_queue.map(|(key, value)| (key, value)).chain(of_tree)
    }
}

#[inline]
fn remove_at<T>(queue: &mut VecDeque<T>, at: usize) -> Option<T> {
    if queue.capacity() > 4 * queue.len().max(MOST_MOVED) {
        queue.shrink_to(2 * queue.len());
    }
    queue.remove(at)
}
