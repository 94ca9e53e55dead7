//! `farm_hash` of YTsaurus' query language: a fold over the fingerprints of its arguments.

const MULTIPLIER: u64 = 0x9ddf_ea08_eb38_2d69;

/// The fingerprint of a number's or a boolean's 64 bits. A null counts as 0.
pub(super) fn of_bits(bits: u64) -> u64 {
    let mut mixed = bits.wrapping_mul(MULTIPLIER);
    mixed = (mixed ^ (mixed >> 44)).wrapping_mul(MULTIPLIER);
    (mixed ^ (mixed >> 41)).wrapping_mul(MULTIPLIER)
}

/// FarmHash's 64-bit fingerprint, which is the same on every platform and in every release.
pub fn of_bytes(bytes: &[u8]) -> u64 {
    farmhash2::fingerprint64(bytes)
}

fn combine(low: u64, high: u64) -> u64 {
    let mixed = (low ^ high).wrapping_mul(MULTIPLIER);
    of_bits(high ^ mixed ^ (mixed >> 47))
}

/// The hash of each of `rows` rows, from one column of fingerprints per argument.
pub(super) fn farm_hash(rows: usize, arguments: &[Vec<u64>]) -> impl Iterator<Item = u64> {
    (0..rows).map(|row| {
        arguments.iter().fold(0xdead_c0de, |hash, argument| combine(hash, argument[row]))
            ^ arguments.len() as u64
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fingerprints_are_those_of_ytsaurus() {
        assert_eq!(of_bits(42), 17355217915646310598);
        assert_eq!(combine(1234, 5678), 16769064555670434975);
        assert_eq!(of_bytes(b""), 11160318154034397263);
        assert_eq!(of_bytes(b"abc"), 2640714258260161385);
        assert_eq!(of_bytes(b"MDwhat?"), 10997514911242581312);
    }
}
