//! Tests through the public API, one module a topic. They share a binary because linking is slow.

#[cfg(unix)]
mod calls;
mod companion;
mod describe;
mod directories;
mod files;
mod from_code;
#[cfg(unix)]
mod kept;
mod kills;
#[cfg(unix)]
mod launch;
mod library;
mod listen;
mod live;
mod model;
#[path = "../../../flow-runtime/src/companion/tests/protocol.rs"]
#[expect(missing_docs, reason = "public only because these tests use just a part of it")]
pub mod protocol;
#[cfg(unix)]
mod publishing;
mod rejects;
mod rows;
mod run;
mod stored;
mod support;
#[cfg(unix)]
mod terminal;
