//! YSON, the data format of YTsaurus, as text and as binary.
//!
//! A [`Node`] keeps the order of keys, attributes, the difference between signed and unsigned integers,
//! and where in the input each part stood, so a document can be edited and reported on without loss.

mod de;
pub mod duration;
mod error;
mod json;
mod node;
mod parse;
mod print;
mod ser;
mod syntax;
#[cfg(test)]
mod tests;

pub use de::from_node;
pub use error::Error;
pub use json::to_json;
pub use node::{Entry, Map, Node, Span, Value};
pub use parse::{parse, parse_document, parse_list_fragment};
pub use print::{to_binary, to_pretty, to_text, write_binary, write_text};
pub use ser::to_node;
pub use syntax::MAX_DEPTH;
