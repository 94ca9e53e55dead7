//! Undoes the backslash escapes of CSV and of JSON.

use super::scan::{find, hex_byte};

/// `is_quoted` says that a doubled quote stands for one, too.
pub(crate) fn unescape_csv(mut rest: &[u8], is_quoted: bool) -> Result<Vec<u8>, &'static str> {
    let mut text = Vec::with_capacity(rest.len());
    while let Some(at) = find(rest, 0, [b'\\', if is_quoted { b'"' } else { b'\\' }]) {
        text.extend_from_slice(&rest[..at]);
        let escape = &rest[at + 1..];
        let (byte, length) = match *escape.first().ok_or("it ends in a backslash that escapes nothing")? {
            b'b' => (8, 1),
            b't' => (b'\t', 1),
            b'n' => (b'\n', 1),
            b'v' => (11, 1),
            b'f' => (12, 1),
            b'r' => (b'\r', 1),
            b'Z' => (26, 1),
            // MySQL and ClickHouse write a NUL so whatever follows it, and no export starts an octal escape so.
            b'0' => (0, 1),
            b'1'..=b'7' => {
                let digits = escape.iter().take(3).take_while(|digit| matches!(digit, b'0'..=b'7'));
                digits.fold((0, 0), |(byte, length), digit| (byte << 3 | (digit - b'0'), length + 1))
            }
            b'x' => (hex_byte(&escape[1..]).ok_or("it has \\x without two hexadecimal digits")?, 3),
            itself => (itself, 1),
        };
        text.push(byte);
        rest = &escape[length..];
    }
    text.extend_from_slice(rest);
    Ok(text)
}

pub(crate) fn unescape_json(mut rest: &[u8]) -> Result<Vec<u8>, &'static str> {
    const UNKNOWN: &str = "it has an escape that JSON does not know";
    let unit = |text: &[u8]| match text {
        [b'\\', b'u', digits @ ..] => Some(u16::from_be_bytes([hex_byte(digits)?, hex_byte(&digits[2..])?])),
        _ => None,
    };
    let mut text = Vec::with_capacity(rest.len());
    while let Some(backslash) = find(rest, 0, *b"\\") {
        text.extend_from_slice(&rest[..backslash]);
        rest = &rest[backslash..];
        if let Some(first) = unit(rest) {
            let units = std::iter::once(first).chain(unit(&rest[6..]));
            let decoded = char::decode_utf16(units).next().and_then(Result::ok);
            let char = decoded.ok_or("it has half of a surrogate pair")?;
            text.extend_from_slice(char.encode_utf8(&mut [0; 4]).as_bytes());
            rest = &rest[6 * char.len_utf16()..];
            continue;
        }
        text.push(match *rest.get(1).ok_or(UNKNOWN)? {
            b'b' => 8,
            b'f' => 12,
            b'n' => b'\n',
            b'r' => b'\r',
            b't' => b'\t',
            same @ (b'"' | b'\\' | b'/') => same,
            _ => return Err(UNKNOWN),
        });
        rest = &rest[2..];
    }
    text.extend_from_slice(rest);
    Ok(text)
}
