//! Tests through the public API, one module a topic. They share a binary because linking is slow.

mod companion;
mod describe;
mod files;
#[cfg(unix)]
mod launch;
mod listen;
mod live;
mod model;
#[path = "../../../flow-runtime/src/companion/tests/protocol.rs"]
pub mod protocol;
mod rows;
mod run;
mod support;
#[cfg(unix)]
mod terminal;
