//! Keys: `group_by_schema`, the expressions of its computed columns, and `farm_hash`.

#[cfg(feature = "arrow")]
mod evaluate;
mod expression;
#[cfg(feature = "arrow")]
mod hash;
mod parse;
#[cfg(feature = "arrow")]
mod rename;
#[cfg(all(test, feature = "arrow"))]
mod tests;

#[cfg(feature = "arrow")]
pub use hash::of_bytes as farm_fingerprint;
pub use parse::Expression;
#[cfg(feature = "arrow")]
pub use rename::with_copies;

use crate::schema::{Column, Schema};

/// The columns that rows are grouped by.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct KeySchema {
    /// In order. A cluster splits keys into partitions by the first.
    pub columns: Vec<KeyColumn>,
}

/// One column of a key.
#[derive(Clone, Debug, PartialEq)]
pub struct KeyColumn {
    /// Its name and type.
    pub column: Column,
    /// `None` for a plain column, which is copied from the row.
    pub expression: Option<Expression>,
}

impl KeySchema {
    /// The columns without an expression.
    pub fn plain(&self) -> Schema {
        let plain = self.columns.iter().filter(|key| key.expression.is_none());
        Schema { columns: plain.map(|key| key.column.clone()).collect() }
    }

    /// All columns.
    pub fn schema(&self) -> Schema {
        Schema { columns: self.columns.iter().map(|key| key.column.clone()).collect() }
    }

    fn find(&self, name: &str) -> Option<&KeyColumn> {
        self.columns.iter().find(|key| key.column.name == name)
    }
}
