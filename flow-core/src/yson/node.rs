//! The document tree.

use std::borrow::Cow;

/// A range of bytes in the parsed input. Empty for a node that was built in memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    /// The first byte.
    pub start: usize,
    /// One past the last byte.
    pub end: usize,
}

/// A value with its attributes. Equality ignores spans.
#[derive(Clone, Debug, Default)]
pub struct Node {
    /// What stood in `<…>` before the value.
    pub attributes: Map,
    /// The value itself.
    pub value: Value,
    /// Where the value stood, without its attributes.
    pub span: Span,
}

/// The kinds of YSON value.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    /// `#`, the null.
    #[default]
    Entity,
    /// `%true` or `%false`.
    Bool(bool),
    /// `-12`.
    Int(i64),
    /// `12u`.
    Uint(u64),
    /// `1.5`.
    Double(f64),
    /// Any bytes.
    String(Vec<u8>),
    /// `[a; b]`.
    List(Vec<Node>),
    /// `{k = v}`.
    Map(Map),
}

/// Keys and values in their written order. A key that was written twice is kept twice.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Map {
    /// In order.
    pub entries: Vec<Entry>,
}

/// One key of a [`Map`] with its value. Equality ignores spans.
#[derive(Clone, Debug)]
pub struct Entry {
    /// Any bytes.
    pub key: Vec<u8>,
    /// Where the key stood.
    pub key_span: Span,
    /// The key's value.
    pub node: Node,
}

impl Node {
    /// A list of these items.
    pub fn list(items: impl IntoIterator<Item = impl Into<Node>>) -> Self {
        Value::List(items.into_iter().map(Into::into).collect()).into()
    }

    /// A map of these keys and values.
    pub fn map<K: Into<Vec<u8>>>(entries: impl IntoIterator<Item = (K, Node)>) -> Self {
        let entries = entries.into_iter().map(|(key, node)| Entry::new(key, node)).collect();
        Value::Map(Map { entries }).into()
    }

    /// `{}`.
    pub fn empty_map() -> Self {
        Value::Map(Map::default()).into()
    }

    /// The value of `key`, if this is a map that has it.
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.as_map()?.get(key)
    }

    /// The keys and values of a map. Any other node has none.
    pub fn entries(&self) -> &[Entry] {
        self.as_map().map_or(&[], |map| &map.entries)
    }

    /// The value that these keys lead to, unless it is absent or `#`.
    pub fn at(&self, path: &[&str]) -> Option<&Node> {
        path.iter().try_fold(self, |node, key| node.get(key)).filter(|node| !node.is_entity())
    }

    /// The value of `key`, if this is a map that has it.
    pub fn get_mut(&mut self, key: &str) -> Option<&mut Node> {
        self.as_map_mut()?.get_mut(key)
    }

    /// The value of `key`, which is added as `#` if absent. A node that is not a map becomes an empty one first.
    pub fn entry(&mut self, key: &str) -> &mut Node {
        if self.as_map().is_none() {
            self.value = Value::Map(Map::default());
        }
        let Value::Map(map) = &mut self.value else { unreachable!("made a map above") };
        map.entry(key)
    }

    /// For a node that goes into another document, where messages would take its spans for places in that one.
    pub fn forget_spans(&mut self) {
        self.span = Span::default();
        self.attributes.forget_spans();
        match &mut self.value {
            Value::List(items) => items.iter_mut().for_each(Self::forget_spans),
            Value::Map(map) => map.forget_spans(),
            _ => {}
        }
    }

    /// Whether this is `#`.
    pub fn is_entity(&self) -> bool {
        matches!(self.value, Value::Entity)
    }

    /// A boolean, or the string `true` or `false`, which YTsaurus takes for one.
    pub fn as_bool(&self) -> Option<bool> {
        match &self.value {
            Value::Bool(value) => Some(*value),
            Value::String(word) if word == b"true" => Some(true),
            Value::String(word) if word == b"false" => Some(false),
            _ => None,
        }
    }

    /// An integer of either kind that fits.
    pub fn as_i64(&self) -> Option<i64> {
        match self.value {
            Value::Int(value) => Some(value),
            Value::Uint(value) => value.try_into().ok(),
            _ => None,
        }
    }

    /// An integer of either kind that is not negative.
    pub fn as_u64(&self) -> Option<u64> {
        match self.value {
            Value::Int(value) => value.try_into().ok(),
            Value::Uint(value) => Some(value),
            _ => None,
        }
    }

    /// Any number, rounded to the nearest double.
    pub fn as_f64(&self) -> Option<f64> {
        match self.value {
            Value::Int(value) => Some(value as f64),
            Value::Uint(value) => Some(value as f64),
            Value::Double(value) => Some(value),
            _ => None,
        }
    }

    /// A string's bytes.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match &self.value {
            Value::String(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// A string that is valid UTF-8.
    pub fn as_str(&self) -> Option<&str> {
        str::from_utf8(self.as_bytes()?).ok()
    }

    /// A list's items.
    pub fn as_list(&self) -> Option<&[Node]> {
        match &self.value {
            Value::List(items) => Some(items),
            _ => None,
        }
    }

    /// A map.
    pub fn as_map(&self) -> Option<&Map> {
        match &self.value {
            Value::Map(map) => Some(map),
            _ => None,
        }
    }

    /// A map.
    pub fn as_map_mut(&mut self) -> Option<&mut Map> {
        match &mut self.value {
            Value::Map(map) => Some(map),
            _ => None,
        }
    }
}

impl Map {
    fn forget_spans(&mut self) {
        for entry in &mut self.entries {
            entry.key_span = Span::default();
            entry.node.forget_spans();
        }
    }

    /// The entry of `key`.
    pub fn find(&self, key: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.key == key.as_bytes())
    }

    /// The value of `key`.
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.find(key).map(|entry| &entry.node)
    }

    /// The value of `key`.
    pub fn get_mut(&mut self, key: &str) -> Option<&mut Node> {
        self.position(key).map(|index| &mut self.entries[index].node)
    }

    /// The value of `key`, which is added at the end as `#` if absent.
    pub fn entry(&mut self, key: &str) -> &mut Node {
        let index = self.position(key).unwrap_or_else(|| {
            self.entries.push(Entry::new(key, Node::default()));
            self.entries.len() - 1
        });
        &mut self.entries[index].node
    }

    /// Takes `key` out, keeping the order of the rest.
    pub fn remove(&mut self, key: &str) -> Option<Node> {
        self.position(key).map(|index| self.entries.remove(index).node)
    }

    /// Whether it has no keys.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    fn position(&self, key: &str) -> Option<usize> {
        self.entries.iter().position(|entry| entry.key == key.as_bytes())
    }
}

impl Entry {
    /// An entry with no span.
    pub fn new(key: impl Into<Vec<u8>>, node: Node) -> Self {
        Self { key: key.into(), key_span: Span::default(), node }
    }

    /// The key as text, with a replacement character for bytes that are not UTF-8.
    pub fn name(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.key)
    }
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value && self.attributes == other.attributes
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key && self.node == other.node
    }
}

impl From<Value> for Node {
    fn from(value: Value) -> Self {
        Self { attributes: Map::default(), value, span: Span::default() }
    }
}

macro_rules! node_from {
    ($($from:ty => $variant:ident),*) => {$(
        impl From<$from> for Node {
            fn from(value: $from) -> Self {
                Value::$variant(value.into()).into()
            }
        }
    )*};
}

node_from!(bool => Bool, i64 => Int, u64 => Uint, f64 => Double, &str => String, String => String, &[u8] => String);
