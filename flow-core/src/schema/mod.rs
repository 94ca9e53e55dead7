//! YTsaurus column types and table schemas.
//!
//! They come in two forms. [`Schema`] and [`ColumnType`] own their parts. [`RowInfo`] and [`TypeInfo`] borrow
//! theirs, so that they can be constants, and the rule that compares types ([`TypeInfo::misfit`]) is written
//! for them; an [`Arena`] lends the first form out as the second.

#[cfg(feature = "arrow")]
pub(crate) mod arrays;
#[cfg(feature = "arrow")]
pub(crate) mod arrow;
mod column;
#[cfg(feature = "arrow")]
pub(crate) mod conform;
mod convert;
mod fit;
mod info;
#[cfg(all(test, feature = "arrow"))]
pub(crate) mod random;
#[cfg(feature = "arrow")]
pub(crate) mod row_error;
mod simple;

#[cfg(feature = "arrow")]
pub use self::arrow::UnsupportedType;
pub use column::{Column, ColumnType, Schema};
#[cfg(feature = "arrow")]
pub use conform::{Absent, conform};
pub use convert::Arena;
pub use fit::{Access, Misfit};
pub use info::{ColumnInfo, Columns, FieldInfo, RowInfo, TypeInfo};
pub use simple::SimpleType;
