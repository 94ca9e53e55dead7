//! The public [`Source`](super::Source) and [`Sink`](super::Sink), as the inputs and outputs that the engine asks for.
//!
//! Their types are erased at once, so that little is compiled for each connector.

mod guard;
mod input;
mod output;
mod piece;
mod position;
mod reader;

pub(crate) use self::guard::guard;
pub(super) use self::input::{open_partitioned_source, open_source};
pub(crate) use self::output::AnySink;
pub(super) use self::output::open_sink;
pub(crate) use self::piece::without_unfit;
pub(super) use self::position::is_position;
