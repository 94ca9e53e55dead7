//! The binary form of `numeric`: digits in base 10,000, and the place of the first.

const NEGATIVE: u16 = 0x4000;

/// Writes the number that has these decimal digits, the last `scale` of them after the point.
pub(super) fn write_decimal(is_negative: bool, digits: &[u8], scale: usize, out: &mut Vec<u8>) {
    // Groups are counted from the point, so the digits are filled up with zeros at both ends.
    let after = scale.next_multiple_of(4) - scale;
    let before = (digits.len() + after).next_multiple_of(4) - (digits.len() + after);
    let count = (before + digits.len() + after) / 4;
    write_header(count, count as i16 - 1 - scale.div_ceil(4) as i16, is_negative, scale, out);
    let digit = |at: usize| at.checked_sub(before).and_then(|at| digits.get(at)).map_or(0, |it| it - b'0');
    for first in (0..count * 4).step_by(4) {
        out.extend((first..first + 4).fold(0, |group, at| group * 10 + u16::from(digit(at))).to_be_bytes());
    }
}

pub(super) fn write_integer(is_negative: bool, mut magnitude: u64, out: &mut Vec<u8>) {
    let (mut groups, mut count) = ([0; 5], 0);
    while magnitude > 0 {
        groups[count] = (magnitude % 10_000) as u16;
        (magnitude, count) = (magnitude / 10_000, count + 1);
    }
    write_header(count, count as i16 - 1, is_negative, 0, out);
    groups[..count].iter().rev().for_each(|group| out.extend(group.to_be_bytes()));
}

fn write_header(groups: usize, weight: i16, is_negative: bool, scale: usize, out: &mut Vec<u8>) {
    let words = [groups as u16, weight.cast_unsigned(), if is_negative { NEGATIVE } else { 0 }, scale as u16];
    out.extend_from_slice(words.map(u16::to_be_bytes).as_flattened());
}

/// The digits after the point that a column with this modifier keeps, if it limits them. It may be negative.
pub(super) fn kept_scale(modifier: i32) -> Option<i32> {
    (modifier >= 4).then(|| (((modifier - 4) & 0x7ff) ^ 0x400) - 0x400)
}
