//! YTsaurus column types and table schemas.

mod column;

pub use column::{Column, ColumnType, Schema};
