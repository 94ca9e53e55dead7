//! Arranges the rows that an ordered computation releases: first by their turns, and then into long calls.
//!
//! Both steps count rather than compare, since the rows of several inputs interleave in ways that a processor cannot
//! predict.

use std::mem;

use super::waiting::WaitingRow;
use crate::operator::RANK_BITS;

/// A pass of the sort goes by so many bits.
const DIGIT_BITS: u32 = 11;
/// Fewer rows are sorted sooner than the counts of a pass are added up.
const FEW: usize = 512;
/// Rows are grouped only if calls would otherwise be shorter than this on average.
const SHORT_CALL: usize = 32;
/// Chunks whose numbers are this far apart count as one, which only makes calls shorter.
const MOST_CHUNKS: u32 = 256;

/// Appends the rows of one second to `out` in the order of their turns. Those with equal turns keep their order.
pub(super) fn extend_in_turn(out: &mut Vec<WaitingRow>, rows: &[WaitingRow]) {
    if rows.len() < FEW || rows.is_sorted_by_key(|row| row.turn) {
        out.extend_from_slice(rows);
        let start = out.len() - rows.len();
        return out[start..].sort_by_key(|row| row.turn);
    }
    // Few streams need few of the bits that are kept for ranks, and without the others two passes are enough.
    let all = rows.iter().fold(0, |all, row| all | row.turn);
    let unused = (all << (u32::BITS - RANK_BITS)).leading_zeros().min(RANK_BITS);
    let short = |turn: u32| (turn >> RANK_BITS << (RANK_BITS - unused)) | (turn % (1 << RANK_BITS));
    let mut order: Vec<_> = rows.iter().zip(0..).map(|(row, at)| (short(row.turn), at)).collect();
    for shift in (0..u32::BITS - short(all).leading_zeros()).step_by(DIGIT_BITS as usize) {
        order = sorted_by_count(&order, 1 << DIGIT_BITS, |(turn, _)| (turn >> shift) % (1 << DIGIT_BITS));
    }
    out.extend(order.iter().map(|&(_, at): &(_, u32)| rows[at as usize]));
}

/// The positions of some rows, arranged into long stretches of one chunk, since a call takes rows of only one.
///
/// The chunks take turns, in passes. A row goes to its chunk's first turn that is not before the last row of its key,
/// so every key keeps its order.
pub(super) fn grouped_by_chunk(rows: &[WaitingRow]) -> Vec<u32> {
    let as_they_are = || (0..rows.len() as u32).collect();
    let changes = rows.array_windows().filter(|[left, right]| left.chunk != right.chunk).count();
    if changes < 4 + rows.len() / SHORT_CALL {
        return as_they_are();
    }
    let chunks = rows.iter().fold(0, |all, row| all | row.chunk).min(MOST_CHUNKS - 1) + 1;
    let (chunks, places) = (chunks.next_power_of_two(), 2 * rows.len().next_power_of_two());
    // A turn counts passes in its high bits, and has the chunk in its low ones. Keys that share a place are kept in
    // order with each other, which does no harm.
    let mut last_of_key = vec![0_u32; places];
    let turns = rows.iter().zip(0..).map(|(row, at)| {
        let last = &mut last_of_key[row.key as usize & (places - 1)];
        *last += row.chunk.wrapping_sub(*last) & (chunks - 1);
        (*last, at)
    });
    let turns: Vec<(u32, u32)> = turns.collect();
    match turns.iter().map(|&(turn, _)| turn as usize + 1).max().unwrap_or(0) {
        // With many more turns than rows, the stretches would be short whatever is done.
        count if count > 4 * rows.len() => as_they_are(),
        count => sorted_by_count(&turns, count, |(turn, _)| turn).into_iter().map(|(_, at)| at).collect(),
    }
}

/// A stable sort by a digit that is below `digits`.
#[inline(always)]
fn sorted_by_count(
    items: &[(u32, u32)],
    digits: usize,
    digit: impl Fn((u32, u32)) -> u32,
) -> Vec<(u32, u32)> {
    let (mut starts, mut sorted) = (vec![0_u32; digits], vec![(0, 0); items.len()]);
    items.iter().for_each(|&item| starts[digit(item) as usize] += 1);
    starts.iter_mut().fold(0, |end, count| end + mem::replace(count, end));
    for &item in items {
        let start = &mut starts[digit(item) as usize];
        sorted[*start as usize] = item;
        *start += 1;
    }
    sorted
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random_rows(rng: &mut fastrand::Rng) -> Vec<WaitingRow> {
        let mut bound = |bounds: &[u32]| rng.choice(bounds).copied().unwrap();
        let (count, times, ranks) =
            (bound(&[1, 40, 600, 5000]), bound(&[1, 50, 1_000_000]), bound(&[1, 2, 5, 4096]));
        let (chunks, keys) = (bound(&[1, 3, 20, 1000]), bound(&[1, 50, u32::MAX]));
        let row = |row: u32| WaitingRow {
            seq: row.into(),
            turn: rng.u32(1..=times) << RANK_BITS | rng.u32(..ranks),
            chunk: rng.u32(..chunks),
            row,
            key: rng.u32(..keys),
        };
        (0..count).map(row).collect()
    }

    #[test]
    fn rows_are_sorted_by_turn_and_then_by_arrival() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..100 {
            let rows = random_rows(&mut rng);
            let mut expected: Vec<_> = rows.iter().map(|row| (row.turn, row.seq)).collect();
            expected.sort_unstable();
            let mut sorted = vec![rows[0]];
            extend_in_turn(&mut sorted, &rows);
            assert!(sorted[1..].iter().map(|row| (row.turn, row.seq)).eq(expected));
        }
    }

    #[test]
    fn grouping_keeps_the_order_of_every_key() {
        let (mut rng, mut regrouped) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..100 {
            let rows = random_rows(&mut rng);
            let (mut grouped, mut expected) = (grouped_by_chunk(&rows), Vec::from_iter(0..rows.len() as u32));
            regrouped += usize::from(grouped != expected);
            [&mut grouped, &mut expected]
                .into_iter()
                .for_each(|all| all.sort_by_key(|&at| rows[at as usize].key));
            assert_eq!(grouped, expected);
        }
        assert!(regrouped > 10);
    }
}
