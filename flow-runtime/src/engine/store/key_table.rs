//! Gives each live key a slot number, which indexes its state and timers.
//!
//! Keys are looked up in groups, in short loops that have no branch on the data, so that many cache misses are under
//! way at once.

use std::ops::Deref;

use super::key_cells::{ADDED_SLOTS, InlineTimerCell, KeyCells};
use super::key_codec::{KeyCodec, KeyList, word_of};
use super::key_index::KeyIndex;
use super::word_index::{UNKNOWN, WordIndex};

/// How many keys are looked up together: enough for their cache misses to overlap, and few enough to stay cached.
const GROUP: usize = 256;
/// A table of this many slots stays in the cache, where one key at a time is quicker than the passes over a group.
/// Tests have few keys, and must meet both ways.
const CACHED_SLOTS: usize = if cfg!(test) { ADDED_SLOTS } else { 8192 };

/// It derefs to its cells, which give the key of a slot.
pub(crate) struct KeyTable {
    cells: KeyCells,
    index: SlotIndex,
}

enum SlotIndex {
    Hashes(KeyIndex),
    Words(WordIndex),
}

impl Default for KeyTable {
    fn default() -> Self {
        Self { cells: KeyCells::new(0), index: SlotIndex::Hashes(KeyIndex::with_capacity(0)) }
    }
}

impl Deref for KeyTable {
    type Target = KeyCells;

    #[inline(always)]
    fn deref(&self) -> &KeyCells {
        &self.cells
    }
}

impl KeyTable {
    pub(super) fn new(codec: &KeyCodec, timer_streams: usize) -> Self {
        let index = match codec.is_word() {
            true => SlotIndex::Words(WordIndex::with_capacity(0)),
            false => SlotIndex::Hashes(KeyIndex::with_capacity(0)),
        };
        Self { cells: KeyCells::new(timer_streams), index }
    }

    #[inline(always)]
    pub(super) fn timer_cell_mut(&mut self, slot: u32, stream: usize) -> &mut InlineTimerCell {
        self.cells.timer_cell_mut(slot, stream)
    }

    /// Whether finding a key leaves its cells out of the cache.
    pub(super) fn leaves_cells_uncached(&self) -> bool {
        matches!(self.index, SlotIndex::Words(_)) && self.slots() > CACHED_SLOTS
    }

    /// Replaces `slots` with the slot of each picked key, adding the keys that are new.
    pub(crate) fn resolve(&mut self, keys: &impl KeyList, picks: &[u32], slots: &mut Vec<u32>) {
        self.reserve(self.len() + picks.len());
        slots.resize(picks.len(), 0);
        for (rows, slots) in picks.chunks(GROUP).zip(slots.chunks_mut(GROUP)) {
            keys.prefetch(rows);
            match &mut self.index {
                SlotIndex::Hashes(index) => resolve_hashes(index, &mut self.cells, keys, rows, slots),
                SlotIndex::Words(index) => resolve_words(index, &mut self.cells, keys, rows, slots),
            }
        }
    }

    /// The slot of each picked key that has one.
    pub(super) fn find(&self, keys: &impl KeyList, picks: &[u32]) -> Vec<Option<u32>> {
        let (mut found, mut slots, mut missed) = (Vec::with_capacity(picks.len()), [0; GROUP], [0; GROUP]);
        for rows in picks.chunks(GROUP) {
            keys.prefetch(rows);
            let index = match &self.index {
                SlotIndex::Hashes(index) => index,
                SlotIndex::Words(index) => {
                    let words = || rows.iter().map(|&row| keys.word(row as usize));
                    found.extend(
                        words().zip(prefetch_homes(index, words())).map(|(word, at)| index.find(word, at)),
                    );
                    continue;
                }
            };
            let (start, slots) = (found.len(), &mut slots[..rows.len()]);
            let missed = guess(index, self, keys, rows, slots, &mut missed);
            found.extend(slots.iter().copied().map(Some));
            for &at in missed {
                let row = rows[usize::from(at)] as usize;
                found[start + usize::from(at)] = search(index, self, keys.key(row).as_ref(), keys.hash(row));
            }
        }
        found
    }

    /// Frees the slots, which may repeat. `removed` sees each key once, just before it goes.
    pub(super) fn remove(&mut self, slots: &[u32], mut removed: impl FnMut(u32, &[u8])) {
        let cells = &mut self.cells;
        for slots in slots.chunks(GROUP) {
            let places = match &self.index {
                SlotIndex::Hashes(index) => {
                    prefetch_buckets(index, slots.iter().map(|&slot| cells.hash(slot)))
                }
                SlotIndex::Words(index) => {
                    prefetch_homes(index, slots.iter().map(|&slot| word_of(cells.key(slot)))).map(u64::from)
                }
            };
            for (&place, &slot) in places.iter().zip(slots) {
                if cells.is_live(slot) {
                    removed(slot, cells.key(slot));
                    match &mut self.index {
                        SlotIndex::Hashes(index) => index.remove(place, slot),
                        SlotIndex::Words(index) => index.remove(place as u32, slot),
                    }
                    cells.release(slot);
                }
            }
        }
    }

    /// Builds a larger index if this one cannot take so many keys.
    fn reserve(&mut self, keys: usize) {
        let cells = &self.cells;
        match &mut self.index {
            SlotIndex::Hashes(index) if keys > index.capacity() => {
                *index = KeyIndex::with_capacity(keys);
                for slots in cells.live_slots().chunks(GROUP) {
                    let hashes = prefetch_buckets(index, slots.iter().map(|&slot| cells.hash(slot)));
                    hashes.iter().zip(slots).for_each(|(&hash, &slot)| index.insert(hash, slot));
                }
            }
            SlotIndex::Words(index) if keys > index.capacity() => {
                *index = WordIndex::with_capacity(keys);
                for slots in cells.live_slots().chunks(GROUP) {
                    let word = |&slot: &u32| word_of(cells.key(slot));
                    let homes = prefetch_homes(index, slots.iter().map(word));
                    homes.iter().zip(slots).for_each(|(&home, slot)| index.insert(word(slot), home, *slot));
                }
            }
            _ => {}
        }
    }
}

#[inline(never)]
fn resolve_words(
    index: &mut WordIndex,
    cells: &mut KeyCells,
    keys: &impl KeyList,
    rows: &[u32],
    slots: &mut [u32],
) {
    let words = || rows.iter().map(|&row| keys.word(row as usize));
    let homes = prefetch_homes(index, words());
    slots.iter_mut().zip(words()).zip(&homes).for_each(|((slot, word), &at)| *slot = index.guess(word, at));
    let mut missed = [0; GROUP];
    let missed = positions(slots.iter().map(|&slot| slot == UNKNOWN), &mut missed);
    cells.prefetch_free(missed.len());
    for at in missed.iter().copied().map(usize::from) {
        let (row, home) = (rows[at] as usize, homes[at]);
        slots[at] = index.find(keys.word(row), home).unwrap_or_else(|| {
            let slot = cells.add(keys.key(row).as_ref(), || keys.hash(row));
            index.insert(keys.word(row), home, slot);
            slot
        });
    }
}

#[inline(never)]
fn resolve_hashes(
    index: &mut KeyIndex,
    cells: &mut KeyCells,
    keys: &impl KeyList,
    rows: &[u32],
    slots: &mut [u32],
) {
    if cells.slots() <= CACHED_SLOTS {
        slots.iter_mut().zip(rows).for_each(|(slot, &row)| *slot = find_or_insert(index, cells, keys, row));
        return;
    }
    let mut missed = [0; GROUP];
    let missed = guess(index, cells, keys, rows, slots, &mut missed);
    cells.prefetch_free(missed.len());
    for at in missed.iter().copied().map(usize::from) {
        slots[at] = find_or_insert(index, cells, keys, rows[at]);
    }
}

/// Loads the first buckets of at most a group of keys into the cache, and returns their numbers.
#[inline(always)]
fn prefetch_homes(index: &WordIndex, words: impl ExactSizeIterator<Item = Option<u64>>) -> [u32; GROUP] {
    let (mut group, count) = ([0; GROUP], words.len());
    group.iter_mut().zip(words).for_each(|(place, word)| *place = index.home(word));
    index.prefetch(&group[..count]);
    group
}

/// Loads the buckets of at most a group of hashes into the cache, and returns the hashes.
#[inline(always)]
fn prefetch_buckets(index: &KeyIndex, hashes: impl ExactSizeIterator<Item = u64>) -> [u64; GROUP] {
    let (mut group, count) = ([0; GROUP], hashes.len());
    group.iter_mut().zip(hashes).for_each(|(place, hash)| *place = hash);
    index.prefetch(&group[..count]);
    group
}

/// Where in a group the flags are set.
#[inline(always)]
fn positions(flags: impl Iterator<Item = bool> + Clone, room: &mut [u8; GROUP]) -> &[u8] {
    let mut count = 0;
    if flags.clone().fold(false, |any, flag| any | flag) {
        for (at, flag) in flags.enumerate() {
            room[count] = at as u8;
            count += usize::from(flag);
        }
    }
    &room[..count]
}

/// Gives each row of a group its likeliest slot, and returns the positions where that is wrong.
#[inline(always)]
fn guess<'m>(
    index: &KeyIndex,
    cells: &KeyCells,
    keys: &impl KeyList,
    rows: &[u32],
    slots: &mut [u32],
    missed: &'m mut [u8; GROUP],
) -> &'m [u8] {
    let hashes = prefetch_buckets(index, rows.iter().map(|&row| keys.hash(row as usize)));
    slots.iter_mut().zip(&hashes).for_each(|(slot, &hash)| *slot = index.guess(hash));
    let has_slots = cells.slots() > 0;
    if has_slots {
        cells.prefetch(slots);
    }
    // The comparisons come first, so that none waits to learn where the one before it is noted.
    let mut is_wrong = [false; GROUP];
    for ((is_wrong, &row), &slot) in is_wrong.iter_mut().zip(rows).zip(&*slots) {
        *is_wrong = !(has_slots && cells.holds(slot, keys.key(row as usize).as_ref()));
    }
    positions(is_wrong[..rows.len()].iter().copied(), missed)
}

#[inline(always)]
fn search(index: &KeyIndex, cells: &KeyCells, key: &[u8], hash: u64) -> Option<u32> {
    // Left to itself, the compiler makes a call for each comparison, and spills the key to memory for it.
    index.find(
        hash,
        #[inline(always)]
        |slot| cells.holds(slot, key),
    )
}

#[inline(always)]
fn find_or_insert(index: &mut KeyIndex, cells: &mut KeyCells, keys: &impl KeyList, row: u32) -> u32 {
    let (key, hash) = (keys.key(row as usize), keys.hash(row as usize));
    if let Some(slot) = search(index, cells, key.as_ref(), hash) {
        return slot;
    }
    let slot = cells.add(key.as_ref(), || hash);
    index.insert(hash, slot);
    slot
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
    use flow_core::schema::Schema;

    use super::*;
    use crate::engine::store::key_codec::CELL;

    #[test]
    fn behaves_as_a_map_under_random_insertions_and_removals() {
        let names = (0..600).map(|n| format!("{n:->width$}", width = [3, 29, 31, 200][n % 4]));
        let numbers = (0..600).map(|n: i64| (n > 0).then_some((n - 300) << (n % 3 * 27)));
        check_as_a_map(Arc::new(StringArray::from_iter_values(names)), false);
        check_as_a_map(Arc::new(Int64Array::from_iter(numbers)), true);
    }

    fn check_as_a_map(column: ArrayRef, is_word: bool) {
        let mut rng = fastrand::Rng::with_seed(1);
        let batch = RecordBatch::try_from_iter([("key", column)]).unwrap();
        let codec = KeyCodec::new(&Schema::from_arrow(batch.schema_ref()).unwrap()).unwrap();
        assert_eq!(codec.is_word(), is_word);
        let (keys, all) = (codec.encode(&batch), Vec::from_iter(0..600));
        let (mut table, mut model, mut slots) = (KeyTable::new(&codec, 2), HashMap::new(), Vec::new());
        for _ in 0..300 {
            let picks: Vec<_> = (0..rng.usize(..300)).map(|_| rng.u32(..600)).collect();
            table.resolve(&keys, &picks, &mut slots);
            for (&row, &slot) in picks.iter().zip(&slots) {
                assert_eq!(*model.entry(row).or_insert(slot), slot);
                table.timer_cell_mut(slot, 0).fill(row as u8);
                table.timer_cell_mut(slot, 1).fill(!row as u8);
            }
            for (&row, &slot) in &model {
                assert_eq!(table.key(slot), keys.get(row as usize));
                assert_eq!(
                    [0, 1].map(|it| *table.timer_cell(slot, it)),
                    [[row as u8; CELL], [!row as u8; CELL]]
                );
            }
            let doomed: Vec<_> = (0..300).filter_map(|_| model.get(&rng.u32(..600)).copied()).collect();
            table.remove(&doomed, |_, _| {});
            model.retain(|_, slot| !doomed.contains(slot));
            let expected: Vec<_> = all.iter().map(|row| model.get(row).copied()).collect();
            assert_eq!(table.find(&keys, &all), expected);
            assert_eq!(table.len(), model.len());
        }
    }
}
