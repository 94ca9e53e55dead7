//! Handlers against a spec.
//!
//! The rules about one parameter (`rules`, which uses `pick` and `columns`) are `const fn`s over a borrowed
//! [view](ComputationView) of a computation. `#[computation]` writes that view out as a constant and has the
//! compiler run them through [`assert_param`]; [`link`] runs the same functions at start-up. `link` then adds
//! what needs every handler (`program`) and works out the schemas that the spec leaves to the code (`infer`).
//!
//! A program with no spec file gets its document from [`generate`], and is then linked in the same way. Before any spec
//! is linked, [`add_windows`] gives it the state and timers that windows are built on, and [`add_order`]
//! those of ordered delivery.

mod assert;
mod async_rules;
mod attributes;
mod build_view;
mod columns;
mod expiry;
mod expiry_rules;
mod findings;
mod generate;
mod graph;
mod handler;
mod infer;
mod link;
mod marks;
mod order;
mod order_rules;
mod pick;
mod program;
mod rules;
#[cfg(test)]
mod tests;
mod view;
mod window_rules;
mod window_spec;
mod windows;

pub use assert::{Assertion, SpecText, assert_param};
pub use expiry::add_expiry;
pub use generate::generate;
pub use handler::{AsyncCalls, HandlerInfo, OverrideKey, ParamInfo, ParamKind, ParamNames, ParamType};
pub use link::{Linked, find_computation, link, link_computation};
pub use order::add_order;
pub use view::{ColumnView, ComputationView, EntryView, Need, NeedPurpose, SectionView, TableView, TimeView};
pub use window_spec::add_windows;
pub use windows::window_mismatch;
