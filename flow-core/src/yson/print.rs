//! Writing YSON.

use std::fmt::Write;

use super::syntax::{continues_word, marker, starts_word};
use super::{Entry, Node, Value};

impl Node {
    /// A few words for an error message: `the string "abc"`, `a list`.
    pub fn describe(&self) -> String {
        const LONGEST_QUOTED: usize = 60;
        let text = || to_text(&self.value.clone().into());
        match &self.value {
            Value::Entity => "`#`".to_owned(),
            Value::Bool(_) => format!("`{}`", text()),
            Value::Int(_) | Value::Uint(_) | Value::Double(_) => format!("the number {}", text()),
            Value::String(bytes) if bytes.len() <= LONGEST_QUOTED => format!("the string {}", text()),
            Value::String(bytes) => format!("a string of {} bytes", bytes.len()),
            Value::List(_) => "a list".to_owned(),
            Value::Map(_) => "a map".to_owned(),
        }
    }
}

/// Text YSON with no whitespace.
pub fn to_text(node: &Node) -> String {
    let mut out = String::new();
    write_text(node, &mut out);
    out
}

/// Appends what [`to_text`] returns.
pub fn write_text(node: &Node, out: &mut String) {
    Text { out, layout: Layout::Tight }.node(node);
}

/// Indented text YSON for people to read, with a final newline.
pub fn to_pretty(node: &Node) -> String {
    let mut out = String::new();
    Text { out: &mut out, layout: Layout::Indented(0) }.node(node);
    out + "\n"
}

/// Binary YSON.
pub fn to_binary(node: &Node) -> Vec<u8> {
    let mut out = Vec::new();
    write_binary(node, &mut out);
    out
}

/// Appends what [`to_binary`] returns.
pub fn write_binary(node: &Node, out: &mut Vec<u8>) {
    if !node.attributes.is_empty() {
        binary_entries(*b"<>", &node.attributes.entries, out);
    }
    match &node.value {
        Value::Entity => out.push(b'#'),
        Value::Bool(value) => out.push(if *value { marker::TRUE } else { marker::FALSE }),
        Value::Int(value) => varint(marker::INT, ((value << 1) ^ (value >> 63)).cast_unsigned(), out),
        Value::Uint(value) => varint(marker::UINT, *value, out),
        Value::Double(value) => {
            out.push(marker::DOUBLE);
            out.extend(value.to_le_bytes());
        }
        Value::String(bytes) => binary_string(bytes, out),
        Value::List(items) => {
            out.push(b'[');
            for item in items {
                write_binary(item, out);
                out.push(b';');
            }
            out.push(b']');
        }
        Value::Map(map) => binary_entries(*b"{}", &map.entries, out),
    }
}

fn binary_entries([opener, closer]: [u8; 2], entries: &[Entry], out: &mut Vec<u8>) {
    out.push(opener);
    for entry in entries {
        binary_string(&entry.key, out);
        out.push(b'=');
        write_binary(&entry.node, out);
        out.push(b';');
    }
    out.push(closer);
}

fn binary_string(bytes: &[u8], out: &mut Vec<u8>) {
    varint(marker::STRING, (bytes.len() as u64) << 1, out);
    out.extend_from_slice(bytes);
}

fn varint(marker: u8, mut value: u64, out: &mut Vec<u8>) {
    out.push(marker);
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[derive(Clone, Copy, PartialEq)]
enum Layout {
    Tight,
    OneLine,
    Indented(usize),
}

struct Text<'a> {
    out: &'a mut String,
    layout: Layout,
}

impl Text<'_> {
    fn node(&mut self, node: &Node) {
        if !node.attributes.is_empty() {
            self.items(['<', '>'], &node.attributes.entries, |entry| &entry.node, Self::entry);
        }
        match &node.value {
            Value::Entity => self.out.push('#'),
            Value::Bool(value) => self.display(format_args!("%{value}")),
            Value::Int(value) => self.display(format_args!("{value}")),
            Value::Uint(value) => self.display(format_args!("{value}u")),
            Value::Double(value) if value.is_nan() => self.out.push_str("%nan"),
            Value::Double(value) if value.is_infinite() => self.display(format_args!("%{value}")),
            // Unlike `Display`, `Debug` always writes a point or an exponent.
            Value::Double(value) => self.display(format_args!("{value:?}")),
            Value::String(bytes) => self.quoted(bytes),
            Value::List(items) => self.items(['[', ']'], items, |item| item, Self::node),
            Value::Map(map) => self.items(['{', '}'], &map.entries, |entry| &entry.node, Self::entry),
        }
    }

    fn entry(&mut self, entry: &Entry) {
        let key = &entry.key;
        if key.first().copied().is_some_and(starts_word) && key.iter().copied().all(continues_word) {
            self.out.extend(key.iter().copied().map(char::from));
        } else {
            self.quoted(key);
        }
        self.out.push_str(if self.layout == Layout::Tight { "=" } else { " = " });
        self.node(&entry.node);
    }

    fn items<T>(
        &mut self,
        brackets: [char; 2],
        items: &[T],
        node: fn(&T) -> &Node,
        write: fn(&mut Self, &T),
    ) {
        /// A few scalars, such as a column of a schema, read best on one line.
        const MOST_ON_ONE_LINE: usize = 4;
        let is_scalar = |item| !matches!(node(item).value, Value::List(_) | Value::Map(_));
        let outer = self.layout;
        self.out.push(brackets[0]);
        match outer {
            Layout::Indented(depth) if items.len() > MOST_ON_ONE_LINE || !items.iter().all(is_scalar) => {
                self.layout = Layout::Indented(depth + 1);
                for item in items {
                    self.new_line(depth + 1);
                    write(self, item);
                    self.out.push(';');
                }
                self.new_line(depth);
            }
            _ => {
                let separator = if outer == Layout::Tight { ";" } else { "; " };
                self.layout = if outer == Layout::Tight { Layout::Tight } else { Layout::OneLine };
                for (index, item) in items.iter().enumerate() {
                    self.out.push_str(if index == 0 { "" } else { separator });
                    write(self, item);
                }
            }
        }
        self.layout = outer;
        self.out.push(brackets[1]);
    }

    fn quoted(&mut self, bytes: &[u8]) {
        self.out.push('"');
        for chunk in bytes.utf8_chunks() {
            for character in chunk.valid().chars() {
                match character {
                    '"' | '\\' => self.out.extend(['\\', character]),
                    '\n' => self.out.push_str("\\n"),
                    '\r' => self.out.push_str("\\r"),
                    '\t' => self.out.push_str("\\t"),
                    _ if character.is_control() => self.hex(character.encode_utf8(&mut [0; 4]).as_bytes()),
                    _ => self.out.push(character),
                }
            }
            self.hex(chunk.invalid());
        }
        self.out.push('"');
    }

    fn hex(&mut self, bytes: &[u8]) {
        for byte in bytes {
            self.display(format_args!("\\x{byte:02X}"));
        }
    }

    fn new_line(&mut self, depth: usize) {
        self.out.push('\n');
        self.out.extend(std::iter::repeat_n("    ", depth));
    }

    fn display(&mut self, text: std::fmt::Arguments<'_>) {
        // Writing to a `String` cannot fail.
        let _ = self.out.write_fmt(text);
    }
}
