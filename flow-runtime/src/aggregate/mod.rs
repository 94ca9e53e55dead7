//! Accumulators for windows and states.
//!
//! Each is a column type, starts empty by `Default`, is [`Merge`], and has `add` and `get`. Use one alone, as in
//! `Window<Count>`, or several as the fields of a struct:
//!
//! ```
//! use flow_runtime::aggregate::{Count, Max};
//! use flow_runtime::prelude::*;
//!
//! #[derive(FlowRow, Default, Merge)]
//! struct Bids {
//!     count: Count,
//!     highest: Max<u64>,
//! }
//!
//! let mut bids = Bids::default();
//! for price in [3, 8, 5] {
//!     bids.count.add();
//!     bids.highest.add(price);
//! }
//! assert_eq!((bids.count.get(), bids.highest.get()), (3, Some(8)));
//! ```

mod distinct;
mod merge;
mod order;
mod sum;
#[cfg(test)]
mod tests;

pub use distinct::Distinct;
pub use merge::Merge;
pub use order::{ArgMax, First, Last, Max, Min, Top};
pub use sum::{Count, Mean, Number, Sum};
