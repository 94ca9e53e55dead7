//! Gives each live key a slot number, which indexes its state and timers.
//!
//! The index is probed linearly and holds half the hash beside each slot, so growing it reads no key. It is
//! written by hand because a batch's entries must be prefetched, which no map crate allows.

use std::hint::select_unpredictable;

use super::keys::{CELL, Keys, hash};
use super::vacancies::Vacancies;
use crate::prefetch::prefetch;

/// How many keys are looked up together: enough for their cache misses to overlap, and few enough to stay cached.
const GROUP: usize = 256;

/// A short key, whose last byte is always 0; or else a marker in the last byte.
#[derive(Clone, Copy)]
#[repr(align(32))]
struct Cell([u8; CELL]);

/// The first four bytes are a position in `KeyTable::long`.
const LONG: u8 = 1;
const FREE: u8 = 2;

impl Cell {
    fn marked(marker: u8, number: u32) -> Self {
        let mut cell = [0; CELL];
        cell[..4].copy_from_slice(&number.to_ne_bytes());
        cell[CELL - 1] = marker;
        Self(cell)
    }

    fn marker(&self) -> u8 {
        self.0[CELL - 1]
    }

    fn number(&self) -> u32 {
        u32::from_ne_bytes([self.0[0], self.0[1], self.0[2], self.0[3]])
    }
}

#[derive(Clone, Copy, Default)]
#[repr(align(8))]
struct Entry {
    hash: u32,
    /// The slot plus one, or 0 where there is no entry.
    link: u32,
}

pub(crate) struct KeyTable {
    index: Vec<Entry>,
    cells: Vec<Cell>,
    free: Vacancies,
    long: Vec<Box<[u8]>>,
    free_long: Vec<u32>,
}

impl Default for KeyTable {
    fn default() -> Self {
        let index = vec![Entry::default(); 16];
        Self { index, cells: Vec::new(), free: Vacancies::default(), long: Vec::new(), free_long: Vec::new() }
    }
}

impl KeyTable {
    pub(crate) fn len(&self) -> usize {
        self.cells.len() - self.free.len()
    }

    /// One more than the largest slot ever given out.
    pub(crate) fn slots(&self) -> usize {
        self.cells.len()
    }

    pub(crate) fn is_live(&self, slot: u32) -> bool {
        self.cells[slot as usize].marker() != FREE
    }

    pub(crate) fn live_slots(&self) -> Vec<u32> {
        (0..self.cells.len() as u32).filter(|&slot| self.is_live(slot)).collect()
    }

    #[inline(always)]
    pub(crate) fn key(&self, slot: u32) -> &[u8] {
        let cell = &self.cells[slot as usize];
        if cell.marker() == LONG { &self.long[cell.number() as usize] } else { &cell.0 }
    }

    pub(crate) fn keys(&self, slots: &[u32]) -> Vec<&[u8]> {
        slots.iter().for_each(|&slot| prefetch(&self.cells[slot as usize]));
        slots.iter().map(|&slot| self.key(slot)).collect()
    }

    /// Replaces `slots` with the slot of each picked key, adding the keys that are new.
    pub(crate) fn resolve(&mut self, keys: &Keys, picks: &[u32], slots: &mut Vec<u32>) {
        slots.clear();
        while (self.len() + picks.len()) * 8 > self.index.len() * 5 {
            self.grow();
        }
        for group in picks.chunks(GROUP) {
            self.warm_index(keys, group);
            self.warm_cells(keys, group);
            for &row in group {
                let (key, hash) = (keys.get(row as usize), keys.hash(row as usize) as u32);
                slots.push(self.probe(key, hash).unwrap_or_else(|at| self.insert(key, hash, at)));
            }
        }
    }

    /// The slot of each picked key that has one.
    pub(crate) fn find(&self, keys: &Keys, picks: &[u32]) -> Vec<Option<u32>> {
        let mut slots = Vec::with_capacity(picks.len());
        for group in picks.chunks(GROUP) {
            self.warm_index(keys, group);
            self.warm_cells(keys, group);
            slots.extend(
                group
                    .iter()
                    .map(|&row| self.probe(keys.get(row as usize), keys.hash(row as usize) as u32).ok()),
            );
        }
        slots
    }

    /// Frees the slots, which may repeat. `removed` sees each key once, just before it goes.
    pub(crate) fn remove(&mut self, slots: &[u32], mut removed: impl FnMut(u32, &[u8])) {
        for group in slots.chunks(GROUP) {
            let mut homes = [0; GROUP];
            for (home, &slot) in homes.iter_mut().zip(group) {
                *home = self.home(hash(self.key(slot)) as u32);
            }
            homes[..group.len()].iter().for_each(|&home| prefetch(&self.index[home]));
            for (&home, &slot) in homes.iter().zip(group) {
                if self.is_live(slot) {
                    removed(slot, self.key(slot));
                    self.unlink(home, slot);
                    self.release(slot);
                }
            }
        }
    }

    #[inline(always)]
    fn home(&self, hash: u32) -> usize {
        hash as usize & (self.index.len() - 1)
    }

    #[inline(always)]
    fn after(&self, at: usize) -> usize {
        (at + 1) & (self.index.len() - 1)
    }

    fn warm_index(&self, keys: &Keys, rows: &[u32]) {
        rows.iter().for_each(|&row| prefetch(&self.index[self.home(keys.hash(row as usize) as u32)]));
    }

    /// Warms the cells that these keys most likely have.
    fn warm_cells(&self, keys: &Keys, rows: &[u32]) {
        for &row in rows {
            let hash = keys.hash(row as usize) as u32;
            let home = self.home(hash);
            let (first, second) = (self.index[home], self.index[self.after(home)]);
            let link = select_unpredictable(second.hash == hash, second.link, 0);
            let link = select_unpredictable(first.hash == hash, first.link, link);
            if let Some(cell) = self.cells.get(link.saturating_sub(1) as usize) {
                prefetch(cell);
            }
        }
    }

    /// The key's slot, or else the place in the index where it belongs.
    #[inline(always)]
    fn probe(&self, key: &[u8], hash: u32) -> Result<u32, usize> {
        let mut at = self.home(hash);
        loop {
            let entry = self.index[at];
            if entry.link == 0 {
                return Err(at);
            }
            if entry.hash == hash {
                let slot = entry.link - 1;
                let equal = match <&[u8; CELL]>::try_from(key) {
                    Ok(short) => self.cells[slot as usize].0 == *short,
                    Err(_) => self.key(slot) == key,
                };
                if equal {
                    return Ok(slot);
                }
            }
            at = self.after(at);
        }
    }

    #[inline(always)]
    fn insert(&mut self, key: &[u8], hash: u32, at: usize) -> u32 {
        let cell = match key.as_array() {
            Some(short) => Cell(*short),
            None => Cell::marked(LONG, place(self.free_long.pop(), &mut self.long, key.into())),
        };
        let slot = place(self.free.take(self.cells.len()), &mut self.cells, cell);
        self.index[at] = Entry { hash, link: slot + 1 };
        slot
    }

    /// Takes the slot out of the index, and moves later entries back so that no probe meets a gap.
    #[inline(always)]
    fn unlink(&mut self, home: usize, slot: u32) {
        let mut gap = home;
        while self.index[gap].link != slot + 1 {
            gap = self.after(gap);
        }
        let mask = self.index.len() - 1;
        let mut at = self.after(gap);
        while self.index[at].link != 0 {
            let entry = self.index[at];
            let movable = at.wrapping_sub(entry.hash as usize) & mask >= at.wrapping_sub(gap) & mask;
            // Writing either way, and choosing the gap with a select, spares a branch that is a coin toss.
            self.index[gap] = entry;
            gap = if movable { at } else { gap };
            at = self.after(at);
        }
        self.index[gap] = Entry::default();
    }

    #[inline(always)]
    fn release(&mut self, slot: u32) {
        let cell = &mut self.cells[slot as usize];
        if cell.marker() == LONG {
            self.long[cell.number() as usize] = Box::default();
            self.free_long.push(cell.number());
        }
        cell.0[CELL - 1] = FREE;
        self.free.add(slot);
    }

    #[cold]
    fn grow(&mut self) {
        let larger = vec![Entry::default(); self.index.len() * 2];
        for entry in std::mem::replace(&mut self.index, larger).into_iter().filter(|entry| entry.link != 0) {
            let mut at = self.home(entry.hash);
            while self.index[at].link != 0 {
                at = self.after(at);
            }
            self.index[at] = entry;
        }
    }
}

/// Puts the item in a free place, or at the end.
#[inline(always)]
fn place<T>(free: Option<u32>, items: &mut Vec<T>, item: T) -> u32 {
    let Some(at) = free else {
        items.push(item);
        return u32::try_from(items.len()).expect("a worker holds fewer than 2^32 keys") - 1;
    };
    items[at as usize] = item;
    at
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn behaves_as_a_map_under_random_insertions_and_removals() {
        let mut rng = fastrand::Rng::with_seed(1);
        let names: Vec<_> =
            (0..600).map(|n| format!("{n:->width$}", width = [3, 31, 33, 200][n % 4])).collect();
        let keys = Keys::collect(names.iter().map(|name| name.as_bytes()));
        let all: Vec<u32> = (0..600).collect();
        let (mut table, mut model, mut slots) = (KeyTable::default(), HashMap::new(), Vec::new());
        for _ in 0..300 {
            let picks: Vec<_> = (0..rng.usize(..150)).map(|_| rng.u32(..600)).collect();
            table.resolve(&keys, &picks, &mut slots);
            for (&row, &slot) in picks.iter().zip(&slots) {
                assert_eq!(*model.entry(row).or_insert(slot), slot);
                assert_eq!(table.key(slot), keys.get(row as usize));
            }
            let doomed: Vec<_> = (0..150).filter_map(|_| model.get(&rng.u32(..600)).copied()).collect();
            table.remove(&doomed, |_, _| {});
            model.retain(|_, slot| !doomed.contains(slot));
            let expected: Vec<_> = all.iter().map(|row| model.get(row).copied()).collect();
            assert_eq!(table.find(&keys, &all), expected);
            assert_eq!(table.len(), model.len());
        }
    }
}
