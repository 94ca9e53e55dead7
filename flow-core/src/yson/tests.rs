use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use serde::{Deserialize, Serialize};
use yson_rs::{YsonFormat, YsonMap, YsonNode, YsonValue};

use super::*;

fn random_bytes(rng: &mut Rng) -> Vec<u8> {
    const PIECES: [&[u8]; 12] =
        [b"a", b"_", b"7", b"-", b" ", b"\"", b"\\", b"\n", b"\0", b"\xFF", "é☃".as_bytes(), b"// #;="];
    let piece =
        |rng: &mut Rng| if rng.u8(..8) == 0 { vec![rng.u8(..)] } else { PIECES[rng.usize(..12)].to_vec() };
    (0..rng.usize(..6)).flat_map(|_| piece(rng)).collect()
}

/// Its keys are sorted and unique, which is all that the other parser keeps.
fn random_map(rng: &mut Rng, depth: usize) -> Map {
    let entries: BTreeMap<_, _> =
        (0..rng.usize(..6)).map(|_| (random_bytes(rng), random_node(rng, depth))).collect();
    Map { entries: entries.into_iter().map(|(key, node)| Entry::new(key, node)).collect() }
}

fn random_node(rng: &mut Rng, depth: usize) -> Node {
    let value = match rng.u8(..if depth == 0 { 7 } else { 11 }) {
        0 => Value::Entity,
        1 => Value::Bool(rng.bool()),
        2 => Value::Int(rng.i64(..) >> rng.u32(..64)),
        3 => Value::Uint(rng.u64(..) >> rng.u32(..64)),
        4 => Value::Double(Some(f64::from_bits(rng.u64(..))).filter(|value| !value.is_nan()).unwrap_or(1.0)),
        5 => {
            Value::Double([0.0, -0.0, 100.0, 1e21, 5e-324, f64::INFINITY, f64::NEG_INFINITY][rng.usize(..7)])
        }
        6 => Value::String(random_bytes(rng)),
        7 | 8 => Value::List((0..rng.usize(..6)).map(|_| random_node(rng, depth - 1)).collect()),
        _ => Value::Map(random_map(rng, depth - 1)),
    };
    let attributes = if depth > 0 && rng.u8(..6) == 0 { random_map(rng, depth - 1) } else { Map::default() };
    Node { attributes, ..value.into() }
}

fn random_documents() -> impl Iterator<Item = Node> {
    (0..1000).map(|seed| random_node(&mut Rng::with_seed(seed), 3))
}

fn from_theirs(theirs: &YsonValue<'_>) -> Node {
    let map = |map: &YsonMap<'_>| Map {
        entries: map.iter().map(|(key, value)| Entry::new(key.to_vec(), from_theirs(value))).collect(),
    };
    let value = match &theirs.node {
        YsonNode::Entity => Value::Entity,
        YsonNode::Boolean(value) => Value::Bool(*value),
        YsonNode::Int64(value) => Value::Int(*value),
        YsonNode::Uint64(value) => Value::Uint(*value),
        YsonNode::Double(value) => Value::Double(*value),
        YsonNode::String(bytes) => Value::String(bytes.to_vec()),
        YsonNode::List(items) => Value::List(items.iter().map(from_theirs).collect()),
        YsonNode::Map(entries) => Value::Map(map(entries)),
    };
    Node { attributes: theirs.attributes.as_ref().map(map).unwrap_or_default(), ..value.into() }
}

fn forms(node: &Node) -> [(Vec<u8>, YsonFormat); 3] {
    let text = YsonFormat::Text;
    [(to_text(node).into(), text), (to_pretty(node).into(), text), (to_binary(node), YsonFormat::Binary)]
}

#[test]
fn random_documents_round_trip() {
    for node in random_documents() {
        for (bytes, _) in forms(&node) {
            // Unlike the nodes, their bytes tell 0.0 from -0.0.
            assert_eq!(to_binary(&parse(&bytes).unwrap()), to_binary(&node), "{}", bytes.escape_ascii());
        }
    }
}

#[test]
fn another_parser_reads_ours_and_we_read_its() {
    for node in random_documents() {
        for (bytes, format) in forms(&node) {
            let theirs = yson_rs::Reader::new(&bytes, format).read_value().unwrap();
            assert_eq!(from_theirs(&theirs), node, "{}", bytes.escape_ascii());
            let mut written = Vec::new();
            yson_rs::Writer::new(&mut written, format).write_value(&theirs).unwrap();
            assert_eq!(parse(&written).unwrap(), node, "{}", written.escape_ascii());
        }
    }
}

#[test]
fn a_cut_document_is_refused() {
    for node in random_documents().take(60) {
        for (bytes, _) in forms(&Node::list([node])) {
            for end in 0..bytes.trim_ascii_end().len().min(400) {
                assert!(parse(&bytes[..end]).is_err(), "{}", bytes[..end].escape_ascii());
            }
        }
    }
}

#[test]
fn nesting_has_a_limit() {
    for (opener, closer) in [("[", "]"), ("{a=", "}"), ("<a=", ">#")] {
        let nested = |depth| parse(format!("{}1{}", opener.repeat(depth), closer.repeat(depth)).as_bytes());
        assert!(nested(MAX_DEPTH).is_ok());
        for depth in [MAX_DEPTH + 1, 1_000_000] {
            assert_eq!(nested(depth).unwrap_err().message(), "the value is nested more than 128 levels deep");
        }
    }
}

#[test]
fn order_spans_and_attributes_are_kept() {
    let text = r#"{z = <b = 1; a = 2u> "x\x41\101"; a = [100.; %nan; true]; z = #}"#;
    let node = parse(text.as_bytes()).unwrap();
    assert_eq!(to_text(&node), r#"{z=<b=1;a=2u>"xAA";a=[100.0;%nan;"true"];z=#}"#);
    let entry = node.as_map().unwrap().find("a").unwrap();
    let [key, value] = [entry.key_span, entry.node.span].map(|span| &text[span.start..span.end]);
    assert_eq!((key, value), ("a", "[100.; %nan; true]"));
}

#[test]
fn spans_are_forgotten_in_attributes_too() {
    let mut node = parse(b"<a = [1]> #").unwrap();
    node.forget_spans();
    let entry = node.attributes.find("a").unwrap();
    assert_eq!([node.span, entry.key_span, entry.node.span], [Span::default(); 3]);
}

#[test]
fn mistakes_come_with_their_fix() {
    for (text, message) in [
        (&b"{a = 1; // why\n}"[..], "a cluster would refuse it"),
        (b"/* why */ {}", "a cluster would refuse it"),
        (b"# why\n{}", "a cluster would refuse it"),
        (b"{\n# why\na = 1}", "a cluster would refuse it"),
        (b"{a = [1; # why\n]}", "a cluster would refuse it"),
        (b"{path = //a/b}", "put a path in double quotes"),
        (b"[1, 2]", "separates items with `;`"),
        (b"{\"a\": 1}", "`key = value`"),
        (b"{a = 1 b = 2}", "end the item before this one"),
        (b"{a = 10s}", "as in \"10s\""),
        (b"18446744073709551615", "write `18446744073709551615u`"),
        (b"{a = [1}", "expected `;` or `]`"),
        (b"\x01\xFE\xFF\xFF\xFF\x0F", "ends inside a value"),
        (b"\x01\x01", "negative length"),
        (b"\xFF\xFE{\0}\0", "save it as UTF-8"),
    ] {
        let error = parse_document(text).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Mode {
    Plain,
    Limited(u8),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Settings {
    on: bool,
    waits: Vec<Duration>,
    modes: BTreeMap<u32, Mode>,
    note: Option<String>,
}

#[test]
fn serde_reads_values_as_ytsaurus_does() {
    let read = |text: &str| from_node::<Settings>(&parse(text.as_bytes()).unwrap());
    let settings =
        read(r#"{on = true; waits = [250; "1.5h"; "7"]; modes = {"1" = plain; "2" = {limited = 3}}}"#)
            .unwrap();
    let waits = vec![Duration::from_millis(250), Duration::from_mins(90), Duration::from_secs(7)];
    assert_eq!(
        settings,
        Settings { on: true, waits, modes: [(1, Mode::Plain), (2, Mode::Limited(3))].into(), note: None }
    );
    assert_eq!(from_node(&to_node(&settings).unwrap()), Ok(settings));
    for wait in ["-1", "\"1h30m\"", "\"s\"", "\"\""] {
        assert_eq!(read(&format!("{{on = %true; waits = [1; {wait}]}}")).unwrap_err().path(), "waits.1");
    }
}
