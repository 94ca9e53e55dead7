//! Writes single JSON values.

/// The one key of an object that stands for bytes which are not UTF-8.
pub(super) const HEX: &str = "$hex";

/// This looks at every byte and never stops early, which lets the compiler use vector instructions.
pub(crate) fn needs_escapes(text: &[u8]) -> bool {
    text.iter().fold(false, |found, &byte| found | is_escaped(byte))
}

#[inline]
fn is_escaped(byte: u8) -> bool {
    (byte < b' ') | (byte == b'"') | (byte == b'\\')
}

/// Writes text, which must be UTF-8, in quotes and with escapes.
pub(crate) fn write_string(mut text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    while let Some(at) = text.iter().position(|&byte| is_escaped(byte)) {
        out.extend_from_slice(&text[..at]);
        match text[at] {
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            b'\t' => out.extend_from_slice(b"\\t"),
            byte @ b' '.. => out.extend_from_slice(&[b'\\', byte]),
            byte => {
                out.extend_from_slice(b"\\u00");
                write_hex(&[byte], out);
            }
        }
        text = &text[at + 1..];
    }
    out.extend_from_slice(text);
    out.push(b'"');
}

pub(crate) fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    if simdutf8::basic::from_utf8(bytes).is_ok() {
        return write_string(bytes, out);
    }
    out.extend_from_slice(format!("{{\"{HEX}\":\"").as_bytes());
    write_hex(bytes, out);
    out.extend_from_slice(b"\"}");
}

pub(crate) fn write_hex(bytes: &[u8], out: &mut Vec<u8>) {
    let digit = |half: u8| b"0123456789abcdef"[usize::from(half)];
    out.extend(bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]));
}

#[inline]
pub(crate) fn write_signed(value: i64, out: &mut Vec<u8>) {
    out.extend((value < 0).then_some(b'-'));
    write_unsigned(value.unsigned_abs(), out);
}

/// Digits are made eight at a time in a register, which spares the short copy that `itoa` needs for each number.
#[inline(always)]
pub(crate) fn write_unsigned(value: u64, out: &mut Vec<u8>) {
    const EIGHT: u64 = 100_000_000;
    const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);
    let (first, rest) = match value {
        ..EIGHT => (value, 0),
        _ if value < EIGHT * EIGHT => (value / EIGHT, 1),
        _ => (value / EIGHT / EIGHT, 2),
    };
    let digits = eight_digits(first);
    let padding = (digits | 1 << 56).trailing_zeros() / 8;
    out.extend_from_slice(&(digits >> (8 * padding) | ZEROS).to_le_bytes());
    out.truncate(out.len() - padding as usize);
    if rest == 2 {
        out.extend_from_slice(&(eight_digits(value / EIGHT % EIGHT) | ZEROS).to_le_bytes());
    }
    if rest > 0 {
        out.extend_from_slice(&(eight_digits(value % EIGHT) | ZEROS).to_le_bytes());
    }
}

/// Splits a number into fours, pairs and digits, all of a kind in one multiplication. The first digit is the lowest byte.
#[inline(always)]
pub(crate) fn eight_digits(value: u64) -> u64 {
    let fours = (value / 10_000) | (value % 10_000) << 32;
    let hundreds = ((fours * 10_486) >> 20) & 0x0000_007f_0000_007f;
    let pairs = hundreds | (fours - hundreds * 100) << 16;
    let tens = ((pairs * 103) >> 10) & 0x000f_000f_000f_000f;
    tens | (pairs - tens * 10) << 8
}

/// JSON has no number for NaN or an infinity, so those go between `quote`s.
pub(crate) fn write_float<T>(value: T, quote: &[u8], out: &mut Vec<u8>)
where
    T: zmij::Float + Into<f64> + Copy,
{
    let name: &[u8] = match value.into() {
        f64::INFINITY => b"Infinity",
        f64::NEG_INFINITY => b"-Infinity",
        wide if wide.is_nan() => b"NaN",
        _ => return out.extend_from_slice(zmij::Buffer::new().format_finite(value).as_bytes()),
    };
    out.extend([quote, name, quote].concat());
}

pub(crate) fn write_joined<T>(
    [opener, closer]: [u8; 2],
    parts: impl IntoIterator<Item = T>,
    out: &mut Vec<u8>,
    mut write: impl FnMut(T, &mut Vec<u8>),
) {
    out.push(opener);
    for (index, part) in parts.into_iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write(part, out);
    }
    out.push(closer);
}

#[cfg(test)]
mod tests {
    use super::{write_signed, write_unsigned};

    #[test]
    fn integers_of_any_length_are_written_as_the_standard_library_does() {
        let mut rng = fastrand::Rng::with_seed(1);
        let edges =
            (0..20).flat_map(|power| [10_u64.pow(power) - 1, 10_u64.pow(power)]).chain([1 << 63, u64::MAX]);
        let random = (0..20_000).map(|_| rng.u64(..) >> rng.u32(..64));
        for value in edges.chain((0..10_000).map(|fours| fours * 10_001)).chain(random) {
            let mut text = Vec::new();
            write_unsigned(value, &mut text);
            write_signed(value as i64, &mut text);
            assert_eq!(text, format!("{value}{}", value as i64).as_bytes());
        }
    }
}
