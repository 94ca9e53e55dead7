//! Rows to and from Arrow batches and Parquet files, with no pipeline.
//!
//! ```
//! use flow_runtime::{FlowRow, row};
//!
//! #[derive(FlowRow, Debug, PartialEq)]
//! struct Order {
//!     id: u64,
//!     items: Vec<String>,
//!     coupon: Option<String>,
//! }
//!
//! let orders = [Order { id: 7, items: vec!["tea".into()], coupon: None }];
//!
//! let batch = row::to_batch(&orders)?;
//! assert_eq!(row::from_batch::<Order>(&batch)?, orders);
//!
//! # let directory = tempfile::tempdir()?;
//! # let path = directory.path().join("orders.parquet");
//! row::to_parquet(&path, &orders)?;
//! assert_eq!(row::from_parquet::<Order>(&path)?, orders);
//!
//! // Any subset of the columns can be read, and text can be borrowed.
//! #[derive(FlowRow)]
//! struct Basket<'a> {
//!     items: Vec<&'a str>,
//! }
//!
//! for basket in row::Rows::<Basket>::new(&batch)?.iter() {
//!     assert_eq!(basket?.items, ["tea"]);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub(crate) mod any_row;
mod parquet;

pub use flow_core::row::{ParseDecimalError, RowError, Rows, from_batch, to_batch};
pub(crate) use flow_core::row::{Payload, misfits};
pub use flow_core::schema::{Column, ColumnType, Schema};

pub(crate) use self::any_row::{AnyRow, describe_row};
pub use self::parquet::{FileError, from_parquet, to_parquet};
