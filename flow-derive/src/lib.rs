//! The macros of Flow for Rust. Use them through `flow-runtime`.
