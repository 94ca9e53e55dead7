//! YSON shown as JSON.

use super::{Map, Node, Value};

/// Indented JSON with a final newline.
///
/// A node with attributes becomes `{"$attributes": …, "$value": …}`, as in YTsaurus. A byte that is not
/// UTF-8 becomes the character of that number, and a double that is not finite becomes a string.
pub fn to_json(node: &Node) -> String {
    json(node, 0) + "\n"
}

fn json(node: &Node, depth: usize) -> String {
    if node.attributes.is_empty() {
        return value(&node.value, depth);
    }
    let attributes = format!("\"$attributes\": {}", object(&node.attributes, depth + 1));
    block(['{', '}'], &[attributes, format!("\"$value\": {}", value(&node.value, depth + 1))], depth)
}

fn value(value: &Value, depth: usize) -> String {
    match value {
        Value::Entity => "null".to_owned(),
        Value::Bool(value) => value.to_string(),
        Value::Int(value) => value.to_string(),
        Value::Uint(value) => value.to_string(),
        Value::Double(value) if value.is_finite() => format!("{value:?}"),
        Value::Double(value) => format!("\"{value}\"").to_lowercase(),
        Value::String(bytes) => string(bytes),
        Value::List(items) => {
            block(['[', ']'], &items.iter().map(|item| json(item, depth + 1)).collect::<Vec<_>>(), depth)
        }
        Value::Map(map) => object(map, depth),
    }
}

fn object(map: &Map, depth: usize) -> String {
    let members =
        map.entries.iter().map(|entry| format!("{}: {}", string(&entry.key), json(&entry.node, depth + 1)));
    block(['{', '}'], &members.collect::<Vec<_>>(), depth)
}

fn block([opener, closer]: [char; 2], lines: &[String], depth: usize) -> String {
    if lines.is_empty() {
        return format!("{opener}{closer}");
    }
    let indent = "  ".repeat(depth);
    format!("{opener}\n{indent}  {}\n{indent}{closer}", lines.join(&format!(",\n{indent}  ")))
}

fn string(bytes: &[u8]) -> String {
    let characters = bytes
        .utf8_chunks()
        .flat_map(|chunk| chunk.valid().chars().chain(chunk.invalid().iter().copied().map(char::from)));
    let mut out = String::from('"');
    for character in characters {
        match character {
            '"' | '\\' => out.extend(['\\', character]),
            _ if character.is_control() => out += &format!("\\u{:04x}", u32::from(character)),
            _ => out.push(character),
        }
    }
    out + "\""
}
