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
pub(crate) fn write_integer(value: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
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
