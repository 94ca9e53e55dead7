//! One parser for text and binary YSON, which share their structure and may be mixed.

use super::syntax::{MAX_DEPTH, continues_word, marker, starts_word};
use super::{Entry, Error, Map, Node, Span, Value};

/// Parses exactly one value.
pub fn parse(bytes: &[u8]) -> Result<Node, Error> {
    Parser::new(bytes).whole()
}

/// Parses a file that an editor may have saved: like [`parse`], after any UTF-8 byte-order mark.
pub fn parse_document(bytes: &[u8]) -> Result<Node, Error> {
    const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";
    if bytes.starts_with(b"\xFF\xFE") || bytes.starts_with(b"\xFE\xFF") {
        return Err(Error::new("the file is UTF-16").with_help("save it as UTF-8").at(Span::default()));
    }
    let mut parser = Parser::new(bytes);
    if bytes.starts_with(BYTE_ORDER_MARK) {
        parser.position = BYTE_ORDER_MARK.len();
    }
    parser.whole()
}

/// Parses values separated by `;`, as in a list without its brackets.
pub fn parse_list_fragment(bytes: &[u8]) -> Result<Vec<Node>, Error> {
    let mut parser = Parser::new(bytes);
    let mut items = Vec::new();
    while parser.next_token().is_some() {
        items.push(parser.node()?);
        if !parser.eat(b';') && parser.peek().is_some() {
            return Err(parser.expected("`;`"));
        }
    }
    Ok(items)
}

struct Parser<'a> {
    bytes: &'a [u8],
    position: usize,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0, depth: 0 }
    }

    fn whole(mut self) -> Result<Node, Error> {
        let node = self.node()?;
        match self.next_token() {
            None => Ok(node),
            Some(_) => Err(self.expected("the end of the input")),
        }
    }

    fn node(&mut self) -> Result<Node, Error> {
        let attributes = if self.next_token() == Some(b'<') { self.map(b'>')? } else { Map::default() };
        let first = self.next_token();
        let start = self.position;
        let value = match first {
            Some(b'{') => Value::Map(self.map(b'}')?),
            Some(b'[') => Value::List(self.items(b']', Self::node)?),
            Some(b'#') => self.entity()?,
            Some(b'%') => self.literal()?,
            Some(b'0'..=b'9' | b'-' | b'+') => self.number()?,
            Some(kind @ marker::INT..=marker::UINT) => self.binary_scalar(kind)?,
            _ => Value::String(self.string("a value")?),
        };
        Ok(Node { attributes, value, span: self.since(start) })
    }

    fn map(&mut self, closer: u8) -> Result<Map, Error> {
        self.items(closer, Self::entry).map(|entries| Map { entries })
    }

    fn entry(&mut self) -> Result<Entry, Error> {
        let start = self.position;
        let key = self.string("a key")?;
        let key_span = self.since(start);
        if !self.eat(b'=') {
            return Err(self.expected("`=`"));
        }
        Ok(Entry { key, key_span, node: self.node()? })
    }

    /// Reads from an opening bracket to its `closer`.
    fn items<T>(&mut self, closer: u8, item: fn(&mut Self) -> Result<T, Error>) -> Result<Vec<T>, Error> {
        let opener = Span { start: self.position, end: self.position + 1 };
        if self.depth == MAX_DEPTH {
            return Err(too_deep().at(opener));
        }
        self.depth += 1;
        self.position += 1;
        let mut items = Vec::new();
        while !self.eat(closer) {
            if self.peek().is_none() {
                let message = format!("this `{}` is never closed", char::from(self.bytes[opener.start]));
                return Err(Error::new(message).at(opener));
            }
            items.push(item(self)?);
            if !self.eat(b';') && self.peek().is_some_and(|next| next != closer) {
                return Err(self.expected(&format!("`;` or `{}`", char::from(closer))));
            }
        }
        self.depth -= 1;
        Ok(items)
    }

    fn entity(&mut self) -> Result<Value, Error> {
        let start = self.position;
        self.position += 1;
        // No value is followed by a word, so this `#` was meant to start a comment.
        let next = self.bytes[self.position..].iter().find(|byte| !matches!(byte, b' ' | b'\t'));
        if next.is_some_and(|&byte| byte.is_ascii_alphanumeric() || matches!(byte, b'#' | b'!' | 0x80..)) {
            return Err(comment().at(self.since(start)));
        }
        Ok(Value::Entity)
    }

    fn literal(&mut self) -> Result<Value, Error> {
        let start = self.position;
        self.position += 1;
        Ok(match self.take_while(|byte| byte.is_ascii_alphabetic() || matches!(byte, b'-' | b'+')) {
            b"true" => Value::Bool(true),
            b"false" => Value::Bool(false),
            b"nan" => Value::Double(f64::NAN),
            b"inf" | b"+inf" => Value::Double(f64::INFINITY),
            b"-inf" => Value::Double(f64::NEG_INFINITY),
            _ => return Err(self.bad_token(start, "is not one of %true, %false, %nan, %inf and %-inf")),
        })
    }

    fn number(&mut self) -> Result<Value, Error> {
        let start = self.position;
        let token = self.take_while(|byte| continues_word(byte) || byte == b'+');
        let text = str::from_utf8(token).unwrap_or_default();
        let is_integer = |text: &str| {
            let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
            !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())
        };
        if is_integer(text) {
            let too_large = || self.bad_token(start, "does not fit int64");
            return text.parse().map(Value::Int).map_err(|_| match text.parse::<u64>() {
                Ok(_) => too_large().with_help(format!("write `{text}u` for a uint64")),
                Err(_) => too_large(),
            });
        }
        if let Some(digits) = text.strip_suffix('u').filter(|digits| is_integer(digits)) {
            return digits.parse().map(Value::Uint).map_err(|_| self.bad_token(start, "does not fit uint64"));
        }
        let is_decimal = token.iter().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(byte));
        match text.parse::<f64>() {
            Ok(value) if is_decimal && value.is_finite() => Ok(Value::Double(value)),
            Ok(_) if is_decimal => Err(self.bad_token(start, "does not fit a double")),
            _ => Err(self
                .bad_token(start, "is not a number")
                .with_help("put a string that starts with a digit in quotes, as in \"10s\"")),
        }
    }

    fn binary_scalar(&mut self, kind: u8) -> Result<Value, Error> {
        self.position += 1;
        Ok(match kind {
            marker::INT => Value::Int(self.signed_varint()?),
            marker::UINT => Value::Uint(self.varint()?),
            marker::DOUBLE => Value::Double(f64::from_le_bytes(self.take_array()?)),
            _ => Value::Bool(kind == marker::TRUE),
        })
    }

    fn string(&mut self, wanted: &str) -> Result<Vec<u8>, Error> {
        let start = self.position;
        match self.peek() {
            Some(b'"') => self.quoted(),
            Some(marker::STRING) => {
                self.position += 1;
                let length = usize::try_from(self.signed_varint()?)
                    .map_err(|_| Error::new("a string has a negative length").at(self.since(start)))?;
                self.take(length).map(<[u8]>::to_vec)
            }
            Some(byte) if starts_word(byte) => Ok(self.take_while(continues_word).to_vec()),
            _ => Err(self.expected(wanted)),
        }
    }

    fn quoted(&mut self) -> Result<Vec<u8>, Error> {
        let quote = Span { start: self.position, end: self.position + 1 };
        self.position += 1;
        let mut text = Vec::new();
        loop {
            text.extend_from_slice(self.take_while(|byte| byte != b'"' && byte != b'\\'));
            match self.take_array() {
                Ok([b'"']) => return Ok(text),
                Ok(_) => self.escape(&mut text)?,
                Err(_) => return Err(Error::new("this string is never closed").at(quote)),
            }
        }
    }

    /// Reads what follows a backslash.
    fn escape(&mut self, text: &mut Vec<u8>) -> Result<(), Error> {
        let start = self.position - 1;
        let [letter] = self.take_array()?;
        let byte = match letter {
            b'a' => Some(0x07),
            b'b' => Some(0x08),
            b'f' => Some(0x0C),
            b'n' => Some(b'\n'),
            b'r' => Some(b'\r'),
            b't' => Some(b'\t'),
            b'v' => Some(0x0B),
            b'\\' | b'"' | b'\'' | b'?' | b'/' => Some(letter),
            b'x' => self.digits(16, 1, 2).and_then(|code| code.try_into().ok()),
            b'0'..=b'7' => {
                self.position -= 1;
                self.digits(8, 1, if letter <= b'3' { 3 } else { 2 }).and_then(|code| code.try_into().ok())
            }
            b'u' | b'U' => {
                let count = if letter == b'u' { 4 } else { 8 };
                if let Some(character) = self.digits(16, count, count).and_then(char::from_u32) {
                    text.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
                    return Ok(());
                }
                None
            }
            _ => None,
        };
        let unknown = || self.bad_token(start, "is not an escape").with_help("write a backslash as `\\\\`");
        text.push(byte.ok_or_else(unknown)?);
        Ok(())
    }

    fn digits(&mut self, radix: u32, fewest: usize, most: usize) -> Option<u32> {
        let mut code = 0;
        for count in 0..most {
            let Some(digit) = self.peek().and_then(|byte| char::from(byte).to_digit(radix)) else {
                return (count >= fewest).then_some(code);
            };
            code = code * radix + digit;
            self.position += 1;
        }
        Some(code)
    }

    fn varint(&mut self) -> Result<u64, Error> {
        let start = self.position;
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let [byte] = self.take_array()?;
            if shift == 63 && byte > 1 {
                break;
            }
            value |= u64::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Error::new("a binary integer does not fit 64 bits").at(self.since(start)))
    }

    fn signed_varint(&mut self) -> Result<i64, Error> {
        self.varint().map(|zigzag| (zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
    }

    fn peek(&self) -> Option<u8> {
        self.bytes.get(self.position).copied()
    }

    /// Skips whitespace and peeks.
    fn next_token(&mut self) -> Option<u8> {
        self.take_while(|byte| matches!(byte, b' ' | b'\t'..=b'\r'));
        self.peek()
    }

    fn eat(&mut self, token: u8) -> bool {
        let found = self.next_token() == Some(token);
        self.position += usize::from(found);
        found
    }

    fn take_while(&mut self, keep: impl Fn(u8) -> bool) -> &'a [u8] {
        let rest = &self.bytes[self.position..];
        let length = rest.iter().position(|&byte| !keep(byte)).unwrap_or(rest.len());
        self.position += length;
        &rest[..length]
    }

    fn take(&mut self, length: usize) -> Result<&'a [u8], Error> {
        let taken = self.bytes[self.position..]
            .get(..length)
            .ok_or_else(|| Error::new("the input ends inside a value").at(self.since(self.position)))?;
        self.position += length;
        Ok(taken)
    }

    fn take_array<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        self.take(N).map(|taken| std::array::from_fn(|index| taken[index]))
    }

    fn since(&self, start: usize) -> Span {
        Span { start, end: self.position }
    }

    fn bad_token(&self, start: usize, fault: &str) -> Error {
        const LONGEST_QUOTED: usize = 40;
        let token = String::from_utf8_lossy(&self.bytes[start..self.position.min(start + LONGEST_QUOTED)]);
        Error::new(format!("`{token}` {fault}")).at(self.since(start))
    }

    fn expected(&self, wanted: &str) -> Error {
        let span = Span { start: self.position, end: self.bytes.len().min(self.position + 1) };
        let found = |found: &str| Error::new(format!("expected {wanted}, found {found}")).at(span);
        let stray = |byte: u8| found(&format!("`{}`", char::from(byte)));
        let at_value = wanted == "a value";
        match self.bytes[self.position..] {
            [] => found("the end of the input"),
            // A path such as `//home/me` has no space after its slashes.
            [b'/', b'/', next, ..] if at_value && !next.is_ascii_whitespace() => {
                stray(b'/').with_help("put a path in double quotes; if this is a comment, YSON has none")
            }
            [b'/', b'/' | b'*', ..] | [b'#', ..] => comment().at(span),
            [b'/', ..] => stray(b'/').with_help("put a string that has a `/` in double quotes"),
            [b',', ..] => stray(b',').with_help("YSON separates items with `;`"),
            [b':', ..] => {
                stray(b':').with_help("YSON writes `key = value`, and a string with a `:` in quotes")
            }
            [b'\'', ..] => stray(b'\'').with_help("YSON strings take double quotes"),
            [byte, ..] if wanted.starts_with("`;`") && (byte == b'"' || starts_word(byte)) => {
                stray(byte).with_help("end the item before this one with `;`")
            }
            [byte, ..] if byte.is_ascii_graphic() => stray(byte),
            [byte, ..] => {
                let rest = self.bytes[self.position..].utf8_chunks().next();
                match rest.and_then(|chunk| chunk.valid().chars().next()).filter(|char| !char.is_control()) {
                    Some(char) => found(&format!("the character U+{:04X}", u32::from(char)))
                        .with_help("outside double quotes, YSON takes only ASCII; look for a curly quote or a non-breaking space"),
                    None => found(&format!("the byte 0x{byte:02X}")),
                }
            }
        }
    }
}

fn comment() -> Error {
    Error::new("YSON has no comments").with_help("remove this one: a cluster would refuse it")
}

pub(super) fn too_deep() -> Error {
    Error::new(format!("the value is nested more than {MAX_DEPTH} levels deep"))
}
