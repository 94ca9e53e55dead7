//! Finds structural bytes with vector instructions. Fields are short, so a call to `memchr` for each would
//! cost more than the search.

use crate::vector::matches;

const LANES: usize = 16;

/// The first of the needles at or after `from`.
#[inline(always)]
pub(super) fn find<const N: usize>(text: &[u8], mut from: usize, needles: [u8; N]) -> Option<usize> {
    while let Some(&chunk) = text.get(from..)?.first_chunk() {
        match matches(chunk, needles) {
            0 => from += LANES,
            mask => return Some(from + mask.trailing_zeros() as usize),
        }
    }
    // A message is so short that its end matters. The last lanes are compared, less those that lie before `from`.
    let Some(&last) = text.last_chunk() else {
        return text[from..].iter().position(|byte| needles.contains(byte)).map(|at| from + at);
    };
    let mask = matches(last, needles) >> (from + LANES - text.len());
    (mask != 0).then(|| from + mask.trailing_zeros() as usize)
}

pub(super) const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

pub(super) fn without_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text)
}

/// The byte that the first two hexadecimal digits spell.
pub(crate) fn hex_byte(text: &[u8]) -> Option<u8> {
    let digit = |at: usize| char::from(*text.get(at)?).to_digit(16);
    Some((digit(0)? * 16 + digit(1)?) as u8)
}

/// Where the next line break starts and ends.
pub(crate) fn line_end(text: &[u8], from: usize) -> Option<(usize, usize)> {
    let end = from + memchr::memchr2(b'\n', b'\r', &text[from..])?;
    Some((end, end + if text[end..].starts_with(b"\r\n") { 2 } else { 1 }))
}

#[test]
fn a_needle_is_found_from_any_place_in_text_of_any_length() {
    for length in 0..50 {
        for needle in 0..length {
            let mut text = vec![b'x'; length];
            text[needle] = b',';
            for from in 0..length + 2 {
                assert_eq!(find(&text, from, *b";,"), (from <= needle).then_some(needle));
            }
        }
    }
}
