//! The path of a table or a queue on a cluster.

use crate::yson::{self, Entry, Map, Node};

/// A path with the attributes before it, as in `<cluster=c>//a/b`.
#[derive(Clone, Debug)]
pub struct RichPath<'a> {
    attributes: Map,
    /// What follows the attributes.
    pub path: &'a str,
}

impl<'a> RichPath<'a> {
    /// Splits the attributes off.
    pub fn parse(text: &'a str) -> Self {
        let split = |(end, _)| {
            let attributes = yson::parse(format!("{}#", &text[..=end]).as_bytes()).ok()?.attributes;
            Some((attributes, &text[end + 1..]))
        };
        let (attributes, path) = text.match_indices('>').find_map(split).unwrap_or((Map::default(), text));
        Self { attributes, path: path.trim_start() }
    }

    /// Reads a string, whose own attributes count as the path's.
    pub fn of(node: &'a Node) -> Option<Self> {
        let mut path = Self::parse(node.as_str()?);
        for entry in &node.attributes.entries {
            *path.attributes.entry(&entry.name()) = entry.node.clone();
        }
        Some(path)
    }

    /// The attribute `cluster`.
    pub fn cluster(&self) -> Option<&str> {
        self.attributes.get("cluster")?.as_str()
    }

    /// The path as text, on this cluster unless it names one or several.
    pub fn or_on(mut self, cluster: &str) -> String {
        let is_placed = self.cluster().is_some() || self.attributes.get("clusters").is_some();
        if self.path.starts_with("//") && !is_placed {
            *self.attributes.entry("cluster") = cluster.into();
        }
        let attributes: Vec<_> = self.attributes.entries.iter().map(attribute).collect();
        if attributes.is_empty() {
            self.path.to_owned()
        } else {
            format!("<{}>{}", attributes.join(";"), self.path)
        }
    }
}

/// A string is quoted only if it would not read back as itself.
fn attribute(entry: &Entry) -> String {
    let text = |node: &Node| {
        let word = node.as_str().filter(|word| yson::parse(word.as_bytes()).is_ok_and(|read| read == *node));
        word.map_or_else(|| yson::to_text(node), str::to_owned)
    };
    format!("{}={}", text(&entry.key[..].into()), text(&entry.node))
}
