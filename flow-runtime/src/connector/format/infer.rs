//! Columns for JSON and YSON rows that nobody has described.

use flow_core::schema::{Column, ColumnType, Schema};
use foldhash::HashMap;

use super::quoted;

/// The records that start within this many bytes decide.
pub(super) const SAMPLE: usize = 64 << 10;

pub(super) struct Guess {
    /// The type that holds any value.
    any: ColumnType,
    columns: Vec<(String, Option<ColumnType>)>,
    positions: HashMap<Vec<u8>, usize>,
}

impl Guess {
    pub(super) fn new(any: ColumnType) -> Self {
        Self { any, columns: Vec::new(), positions: HashMap::default() }
    }

    /// A null has no type.
    pub(super) fn note(&mut self, key: &[u8], found: Option<ColumnType>) {
        use ColumnType::{Double, Int64, String as Bytes, Uint64, Utf8};
        let position = *self.positions.entry(key.to_owned()).or_insert(self.columns.len());
        if position == self.columns.len() {
            self.columns.push((String::from_utf8_lossy(key).into_owned(), None));
        }
        let known = &mut self.columns[position].1;
        *known = match (known.take(), found) {
            (None, only) | (only, None) => only,
            (Some(known), Some(found)) => Some(match (known, found) {
                (known, found) if known == found => known,
                (Int64, Uint64) | (Uint64, Int64) => Uint64,
                (Int64, Double) | (Double, Int64) => Double,
                (Utf8, Bytes) | (Bytes, Utf8) => Bytes,
                _ => self.any.clone(),
            }),
        };
    }

    pub(super) fn into_schema(self) -> Schema {
        let column = |(name, ty): (String, Option<ColumnType>)| {
            Column::new(name, ColumnType::Optional(Box::new(ty.unwrap_or_else(|| self.any.clone()))))
        };
        Schema::new(self.columns.into_iter().map(column).collect())
    }
}

/// Passing over the key would lose data that was to be kept whole.
pub(super) fn unforeseen(key: &[u8]) -> String {
    format!(
        "the key {} is in none of the first rows, which gave the columns: declare the stream's schema",
        quoted(key)
    )
}
