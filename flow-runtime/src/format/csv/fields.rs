//! Some rows of a column as text, and the joining of columns into lines.
//!
//! Numbers are spelled a column at a time, each in a place of its own. Written straight into a line, each would have to
//! wait for the length of the one before.

use std::hint::select_unpredictable;

use crate::format::json::write::eight_digits;

/// So many rows of all columns stay in the first-level cache.
pub(super) const BLOCK_ROWS: usize = 128;
/// A field that is no longer is copied with whatever follows it, which the next field overwrites.
const SHORT: usize = 32;
/// Three groups of eight digits have room for any integer and its sign.
const NUMBER_BYTES: usize = 24;

pub(super) struct Fields<'a> {
    /// The column's own bytes, if the fields are those and not `spelled`.
    borrowed: Option<&'a [u8]>,
    spelled: Vec<u8>,
    /// Where each field starts and ends.
    bounds: [(usize, usize); BLOCK_ROWS],
}

impl<'a> Fields<'a> {
    pub(super) fn new() -> Self {
        Self { borrowed: None, spelled: Vec::new(), bounds: [(0, 0); BLOCK_ROWS] }
    }

    /// Takes strings as they are. There is one more offset than there are strings.
    pub(super) fn borrow(&mut self, bytes: &'a [u8], offsets: &[i32]) {
        self.borrowed = Some(bytes);
        for (bounds, &[start, end]) in self.bounds.iter_mut().zip(offsets.array_windows()) {
            *bounds = (start as usize, end as usize);
        }
    }

    /// `write` appends the field of each of `rows`.
    pub(super) fn spell(
        &mut self,
        rows: impl Iterator<Item = usize>,
        mut write: impl FnMut(usize, &mut Vec<u8>),
    ) {
        self.borrowed = None;
        self.spelled.clear();
        for (bounds, row) in self.bounds.iter_mut().zip(rows) {
            let start = self.spelled.len();
            write(row, &mut self.spelled);
            *bounds = (start, self.spelled.len());
        }
        self.spelled.extend([0; SHORT]);
    }

    pub(super) fn spell_unsigned(&mut self, values: impl Iterator<Item = u64> + Clone) {
        self.borrowed = None;
        self.spelled.resize(BLOCK_ROWS * NUMBER_BYTES + SHORT, 0);
        let places = self.spelled.as_chunks_mut().0;
        match values.clone().max().unwrap_or(0) {
            ..100_000_000 => spell_digits::<1>(values, places, &mut self.bounds),
            100_000_000..10_000_000_000_000_000 => spell_digits::<2>(values, places, &mut self.bounds),
            _ => spell_digits::<3>(values, places, &mut self.bounds),
        }
    }

    pub(super) fn spell_signed(&mut self, values: &[i64]) {
        self.spell_unsigned(values.iter().map(|value| value.unsigned_abs()));
        for ((start, _), _) in self.bounds.iter_mut().zip(values).filter(|(_, value)| **value < 0) {
            *start -= 1;
            self.spelled[*start] = b'-';
        }
    }

    pub(super) fn make_empty(&mut self, row: usize) {
        self.bounds[row] = (0, 0);
    }
}

/// Each number ends its place, and has at most `GROUPS` times eight digits.
fn spell_digits<const GROUPS: usize>(
    values: impl Iterator<Item = u64>,
    places: &mut [[u8; NUMBER_BYTES]],
    bounds: &mut [(usize, usize); BLOCK_ROWS],
) {
    for (row, ((mut value, place), bounds)) in values.zip(places).zip(bounds).enumerate() {
        let mut length = 1;
        for (group, bytes) in place.as_chunks_mut().0.iter_mut().rev().enumerate().take(GROUPS) {
            let digits = eight_digits(if group + 1 == GROUPS { value } else { value % 100_000_000 });
            *bytes = (digits | u64::from_le_bytes([b'0'; 8])).to_le_bytes();
            length = select_unpredictable(
                digits == 0,
                length,
                8 * group + 8 - digits.trailing_zeros() as usize / 8,
            );
            value /= 100_000_000;
        }
        let end = (row + 1) * NUMBER_BYTES;
        *bounds = (end - length, end);
    }
}

/// Appends a line for each of the first `rows`.
pub(super) fn join(columns: &[Fields<'_>], rows: usize, delimiter: u8, out: &mut Vec<u8>) {
    let lengths = columns.iter().flat_map(|it| &it.bounds[..rows]).map(|(start, end)| end - start + 1);
    let (mut at, end) = (out.len(), out.len() + lengths.sum::<usize>());
    out.resize(end + SHORT, 0);
    let room = &mut out[..];
    let columns: Vec<_> = columns.iter().map(|it| (it.borrowed.unwrap_or(&it.spelled), &it.bounds)).collect();
    for row in 0..rows.min(BLOCK_ROWS) {
        for &(bytes, bounds) in &columns {
            let (start, end) = bounds[row];
            let length = end - start;
            match bytes.get(start..start + SHORT) {
                Some(short) if length <= SHORT => room[at..at + SHORT].copy_from_slice(short),
                _ => room[at..at + length].copy_from_slice(&bytes[start..end]),
            }
            room[at + length] = delimiter;
            at += length + 1;
        }
        room[at - 1] = b'\n';
    }
    out.truncate(end);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_of_any_length_are_spelled_as_the_standard_library_does() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut columns = [Fields::new(), Fields::new()];
        for most in
            (0..20).flat_map(|power| [10_u64.pow(power) - 1, 10_u64.pow(power)]).chain([1 << 63, u64::MAX])
        {
            let values: Vec<_> =
                (1..BLOCK_ROWS).map(|_| rng.u64(..=most) >> rng.u32(..64)).chain([most]).collect();
            let signed: Vec<_> =
                values.iter().map(|&it| (it as i64).wrapping_mul(rng.choice([-1, 1]).unwrap())).collect();
            columns[0].spell_unsigned(values.iter().copied());
            columns[1].spell_signed(&signed);
            let mut text = Vec::new();
            join(&columns, BLOCK_ROWS, b';', &mut text);
            let expected: String = values.iter().zip(signed).map(|(a, b)| format!("{a};{b}\n")).collect();
            assert_eq!(String::from_utf8(text).unwrap(), expected);
        }
    }
}
