//! Which column a key of a JSON or YSON row fills.
//!
//! Such rows have no header, so a file's first rows take its place: they show whether a key that resembles a
//! column's name, as `_id` does `id`, is the file's spelling of that column or a column of its own.

use foldhash::HashSet;

use super::request::{ColumnIndex, ColumnMatch};
use super::token::quoted;

pub(super) struct KeyBinder {
    names: ColumnIndex,
    columns: Vec<ColumnUse>,
    /// Whether the columns were guessed from the first rows, so that every key must be one of them, exactly.
    pub is_guessed: bool,
    /// The inexact keys that the first rows have beside the exact name.
    beside: HashSet<Vec<u8>>,
    /// The inexact keys that the first rows have without it.
    alone: HashSet<Vec<u8>>,
}

struct ColumnUse {
    name: String,
    is_seen_exactly: bool,
    /// Whether the first rows have it in a spelling that starts as its name does, with `_` or without.
    is_seen: bool,
}

impl KeyBinder {
    pub(super) fn new<'a>(names: impl Iterator<Item = &'a str> + Clone, is_guessed: bool) -> Self {
        let column = |name: &str| ColumnUse { name: name.to_owned(), is_seen_exactly: false, is_seen: false };
        Self {
            names: ColumnIndex::new(names.clone()),
            columns: names.map(column).collect(),
            is_guessed,
            beside: HashSet::default(),
            alone: HashSet::default(),
        }
    }

    /// Takes note of the keys of one of the first rows.
    pub(super) fn note_row<'k>(&mut self, keys: impl Iterator<Item = &'k [u8]>) {
        let found: Vec<_> = keys.filter_map(|key| Some((key, self.names.find(key)?))).collect();
        let exact: HashSet<_> = found.iter().filter(|(_, it)| it.exact).map(|(_, it)| it.column).collect();
        for (key, found) in found {
            self.columns[found.column].is_seen |= !self.starts_otherwise(key, found);
            match (found.exact, exact.contains(&found.column)) {
                (true, _) => self.columns[found.column].is_seen_exactly = true,
                (false, true) => _ = self.beside.insert(key.to_owned()),
                (false, false) => _ = self.alone.insert(key.to_owned()),
            }
        }
    }

    /// Whether the rows so far name every column exactly, so that more of them need not be looked at.
    pub(super) fn is_settled(&self) -> bool {
        self.columns.iter().all(|column| column.is_seen_exactly)
    }

    /// Databases put `_` before the names of their own fields, so it sets a key further apart than case does.
    fn starts_otherwise(&self, key: &[u8], found: ColumnMatch) -> bool {
        key.starts_with(b"_") != self.columns[found.column].name.starts_with('_')
    }

    pub(super) fn find(&self, key: &[u8]) -> Option<ColumnMatch> {
        let is_another_column = |found: ColumnMatch| {
            self.is_guessed
                || self.beside.contains(key)
                || (self.starts_otherwise(key, found) && self.columns[found.column].is_seen)
        };
        self.names.find(key).filter(|&found| found.exact || !is_another_column(found))
    }

    /// Whether the key is like a column's name, even if it does not fill that column.
    pub(super) fn resembles_column(&self, key: &[u8]) -> bool {
        self.names.find(key).is_some()
    }

    /// Refuses an inexact key whose meaning the first rows left open, or gave wrongly. `has_exact` says whether its
    /// row has the exact name too.
    pub(super) fn check_inexact(
        &self,
        key: &[u8],
        found: ColumnMatch,
        has_exact: bool,
    ) -> Result<(), String> {
        let name = &self.columns[found.column].name;
        match (has_exact, self.alone.contains(key)) {
            (true, true) => Err(format!(
                "the key {} was read as `{name}` in the first rows, and this row has both; give every row the key \
                 `{name}`, or name the one that is meant with #[flow(rename = \"…\")]",
                quoted(key)
            )),
            (false, false) if self.starts_otherwise(key, found) => Err(format!(
                "the row has the key {} and no `{name}`, and the first rows do not show whether they are the same; \
                 give the row the key `{name}`, or name the one that is meant with #[flow(rename = \"…\")]",
                quoted(key)
            )),
            _ => Ok(()),
        }
    }
}
