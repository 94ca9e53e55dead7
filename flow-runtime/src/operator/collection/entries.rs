//! One key's collection: its entries, which of them the next checkpoint must write, and which expire first.

use std::borrow::Borrow;
use std::collections::{BTreeMap, VecDeque};

use flow_core::row::value::tracked::{Baseline, TRACKED_FROM, Tracked};

use super::sorted::SortedMap;
use crate::operator::write_times::NEVER;

pub(crate) struct Collection<K, V> {
    pub(super) map: SortedMap<K, TimedValue<V>>,
    /// These two are there only for a large collection, and are dropped when they outgrow it.
    pub(super) journal: Option<Box<Journal<K>>>,
    by_time: Option<Box<TimeIndex<K>>>,
}

pub(super) struct TimedValue<V> {
    pub value: V,
    /// The event time of its latest write.
    pub written: u32,
    /// Whether the journal has its key among the changed.
    pub is_noted: bool,
}

/// What has happened since a checkpoint.
pub(super) struct Journal<K> {
    pub baseline: Baseline,
    /// Some may have been removed since.
    pub changed: Vec<K>,
    /// Some may have come back.
    pub removed: Vec<K>,
}

/// Each key is under a time that is no later than its latest write. So a write to an entry that is there already does
/// not touch the index, and neither does a removal: a key is looked at again when its time comes.
struct TimeIndex<K> {
    keys: BTreeMap<u32, Vec<K>>,
    len: usize,
}

impl<K> TimeIndex<K> {
    fn add(&mut self, time: u32, key: K) {
        self.keys.entry(time).or_default().push(key);
        self.len += 1;
    }
}

impl<K, V> Default for Collection<K, V> {
    #[inline]
    fn default() -> Self {
        Self::sorted(VecDeque::new())
    }
}

impl<K, V> Collection<K, V> {
    #[inline]
    pub(super) fn sorted(entries: VecDeque<(K, TimedValue<V>)>) -> Self {
        Self { map: SortedMap::Queue(entries), journal: None, by_time: None }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.map.len()
    }

    /// Keeps the journal and the index from growing with changes that cancel each other.
    #[inline]
    pub(super) fn trim(&mut self) {
        let most = 2 * self.len() + TRACKED_FROM;
        self.journal.take_if(|journal| journal.changed.len() + journal.removed.len() > most);
        self.by_time.take_if(|index| index.len > most);
    }
}

impl<K: Ord + Clone, V> Collection<K, V> {
    #[inline]
    pub(crate) fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.map.get(key).map(|entry| &entry.value)
    }

    #[inline]
    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = (&K, &V)> {
        self.map.iter().map(|(key, entry)| (key, &entry.value))
    }

    #[inline]
    pub(crate) fn range<'a, Q: Ord + ?Sized, R: std::ops::RangeBounds<Q>>(
        &'a self,
        range: R,
    ) -> impl DoubleEndedIterator<Item = (&'a K, &'a V)> + use<'a, K, V, Q, R>
    where
        K: Borrow<Q>,
    {
        self.map.range(range.start_bound(), range.end_bound()).map(|(key, entry)| (key, &entry.value))
    }

    #[inline]
    pub(super) fn get_mut<Q: Ord + ?Sized>(&mut self, key: &Q, time: u32) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        let (key, entry) = self.map.get_mut(key)?;
        if let Some(journal) = self.journal.as_mut().filter(|_| !entry.is_noted) {
            journal.changed.push(key.clone());
        }
        Some(entry.write(time, self.journal.is_some()))
    }

    #[inline]
    pub(super) fn get_or_insert_with(&mut self, key: K, time: u32, make: impl FnOnce() -> V) -> &mut V {
        let note = |key: &K, former: Option<&TimedValue<V>>| {
            if let Some(journal) = self.journal.as_mut().filter(|_| !former.is_some_and(|it| it.is_noted)) {
                journal.changed.push(key.clone());
            }
            if let Some(index) = self.by_time.as_mut().filter(|_| former.is_none()) {
                index.add(time, key.clone());
            }
        };
        let make = || TimedValue { value: make(), written: time, is_noted: false };
        self.map.get_or_insert_with(key, make, note).write(time, self.journal.is_some())
    }

    #[inline]
    pub(super) fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        self.map.remove(key).map(|removed| self.note_removed(removed))
    }

    #[inline]
    pub(super) fn pop_first(&mut self) -> Option<V> {
        self.map.pop_first().map(|removed| self.note_removed(removed))
    }

    #[inline]
    fn note_removed(&mut self, (key, entry): (K, TimedValue<V>)) -> V {
        if let Some(journal) = &mut self.journal {
            journal.removed.push(key);
        }
        entry.value
    }

    pub(crate) fn into_map(mut self) -> BTreeMap<K, V> {
        std::iter::from_fn(|| self.map.pop_first()).map(|(key, entry)| (key, entry.value)).collect()
    }

    pub(super) fn oldest(&self) -> u32 {
        self.map.iter().map(|(_, entry)| entry.written).min().unwrap_or(NEVER)
    }

    /// Removes what was last written at `cutoff` or before. Returns a time that no write of the rest is before.
    pub(super) fn expire(&mut self, cutoff: u32) -> u32 {
        // The end of the input takes everything, and needs no index for that.
        if self.len() < TRACKED_FROM || cutoff == NEVER - 1 {
            (self.journal, self.by_time) = (None, None);
            self.map.retain(|_, entry| entry.written > cutoff);
            return self.oldest();
        }
        let mut index = self.by_time.take().unwrap_or_else(|| {
            let mut index = Box::new(TimeIndex { keys: BTreeMap::new(), len: 0 });
            self.map.iter().for_each(|(key, entry)| index.add(entry.written, key.clone()));
            index
        });
        while let Some(due) = index.keys.first_entry().filter(|first| *first.key() <= cutoff) {
            index.len -= due.get().len();
            for key in due.remove() {
                match self.map.get(&key) {
                    Some(entry) if entry.written > cutoff => index.add(entry.written, key),
                    _ => drop(self.remove(&key)),
                }
            }
        }
        let oldest = index.keys.first_key_value().map_or(NEVER, |(&time, _)| time);
        self.by_time = Some(index);
        self.trim();
        oldest
    }
}

impl<V> TimedValue<V> {
    #[inline]
    fn write(&mut self, time: u32, is_noted: bool) -> &mut V {
        (self.written, self.is_noted) = (self.written.max(time), is_noted);
        &mut self.value
    }
}

impl<K: Ord, V> Tracked for Collection<K, V> {
    fn size(&self) -> usize {
        self.len()
    }

    fn is_map(&self) -> bool {
        true
    }

    fn baseline(&mut self) -> Option<&mut Baseline> {
        self.journal.as_mut().map(|journal| &mut journal.baseline)
    }

    fn restart(&mut self, baseline: Baseline) {
        match self.journal.replace(Box::new(Journal { baseline, changed: Vec::new(), removed: Vec::new() })) {
            Some(former) => former.changed.iter().for_each(|key| {
                self.map.get_mut(key).into_iter().for_each(|(_, entry)| entry.is_noted = false);
            }),
            None => self.map.retain(|_, entry| {
                entry.is_noted = false;
                true
            }),
        }
    }
}
