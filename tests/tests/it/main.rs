//! Tests through the public API, one module a topic. They share a binary because linking is slow.

mod model;
mod rows;
