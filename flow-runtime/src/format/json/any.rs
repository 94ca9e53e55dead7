//! The JSON spellings of what JSON lacks: bytes, and YSON values.

use flow_core::yson::{Entry, Map, Node, Value};

use super::scan::{for_each_part, whole_value};
use super::write::{HEX, write_bytes, write_float, write_joined, write_signed, write_string, write_unsigned};
use crate::format::decode::number::fits_double;
use crate::format::scan::hex_byte;
use crate::format::token::{Form, Token};

pub(crate) fn spelled_bytes(object: &[u8]) -> Option<Vec<u8>> {
    let inside = object.strip_prefix(b"{")?.strip_suffix(b"}")?.trim_ascii_start();
    let after_key = inside.strip_prefix(b"\"")?.strip_prefix(HEX.as_bytes())?.strip_prefix(b"\"")?;
    let digits = whole_value(after_key.trim_ascii_start().strip_prefix(b":")?).ok()?;
    (digits.form == Form::String).then(|| digits.bytes.chunks(2).map(hex_byte).collect())?
}

pub(crate) fn to_node(token: Token<'_>) -> Result<Node, String> {
    let value = match (token.form, token.bytes) {
        (Form::Null, _) => Value::Entity,
        (Form::Literal, b"true") => Value::Bool(true),
        (Form::Literal, b"false") => Value::Bool(false),
        (Form::Literal, number) => {
            let number = String::from_utf8_lossy(number);
            let whole = number.parse().map(Value::Int).or_else(|_| number.parse().map(Value::Uint));
            match whole.or_else(|_| number.parse().map(Value::Double)).map_err(|_| "a number is malformed")? {
                Value::Double(_) if !number.contains(['.', 'e', 'E']) && !fits_double(number.as_bytes()) => {
                    return Err("an integer has more than 64 bits, which YSON cannot hold".to_owned());
                }
                value => value,
            }
        }
        (Form::Nested, text) => return nested_node(text),
        _ => Value::String(token.text()?.into_owned()),
    };
    Ok(value.into())
}

fn nested_node(text: &[u8]) -> Result<Node, String> {
    if let Some(bytes) = spelled_bytes(text) {
        return Ok(Value::String(bytes).into());
    }
    let mut parts = Vec::new();
    for_each_part(text, |key, part| parts.push((key, part)))?;
    let entries = parts.into_iter().map(|(key, part)| Ok(Entry::new(key.text()?, to_node(part)?)));
    let mut map = Map { entries: entries.collect::<Result<_, String>>()? };
    if text.starts_with(b"[") {
        return Ok(Node::list(map.entries.into_iter().map(|entry| entry.node)));
    }
    let attributes =
        map.get("$attributes").and_then(Node::as_map).filter(|_| map.entries.len() == 2).cloned();
    match attributes.and_then(|attributes| Some(Node { attributes, ..map.remove("$value")? })) {
        Some(node) => Ok(node),
        None => Ok(Value::Map(map).into()),
    }
}

pub(crate) fn write_node(node: &Node, out: &mut Vec<u8>) {
    if !node.attributes.is_empty() {
        out.extend_from_slice(b"{\"$attributes\":");
        write_map(&node.attributes, out);
        out.extend_from_slice(b",\"$value\":");
    }
    match &node.value {
        Value::Entity => out.extend_from_slice(b"null"),
        Value::Bool(value) => out.extend_from_slice(if *value { b"true" } else { b"false" }),
        Value::Int(value) => write_signed(*value, out),
        Value::Uint(value) => write_unsigned(*value, out),
        Value::Double(value) => write_float(*value, b"\"", out),
        Value::String(bytes) => write_bytes(bytes, out),
        Value::List(items) => write_joined(*b"[]", items, out, write_node),
        Value::Map(map) => write_map(map, out),
    }
    if !node.attributes.is_empty() {
        out.push(b'}');
    }
}

fn write_map(map: &Map, out: &mut Vec<u8>) {
    write_joined(*b"{}", &map.entries, out, |entry, out| {
        write_string(entry.name().as_bytes(), out);
        out.push(b':');
        write_node(&entry.node, out);
    });
}
