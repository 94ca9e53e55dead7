//! Tests through the public API, one module a topic. They share a binary because linking is slow.

mod describe;
mod listen;
mod live;
mod model;
mod rows;
mod run;
mod support;
#[cfg(unix)]
mod terminal;
