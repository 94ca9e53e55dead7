//! What the runtime builds from a parameter's type before any handler is called.

use std::any::Any;
use std::error::Error;
use std::sync::Arc;

use arrow::array::RecordBatch;
use flow_core::row::RowError;
use flow_core::yson::{self, Node};

use super::state_column::StateColumn;

/// Parameters or a resource, with the type erased.
pub(crate) type Shared = Arc<dyn Any + Send + Sync>;

/// Builds a resource from its parameters.
pub(crate) type LoadResource = fn(&Node) -> Result<Shared, Box<dyn Error + Send + Sync>>;

/// The part of a parameter's type that the runtime needs before any call.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "only the runtime reads it")]
pub enum Hook {
    None,
    /// Lists the rows of a batch that the type cannot hold.
    Rows(fn(&RecordBatch) -> Vec<(usize, RowError)>),
    State(fn(bool) -> Box<dyn StateColumn>),
    Params(fn(&Node) -> Result<Shared, yson::Error>),
    Resource {
        class: Option<&'static str>,
        type_name: fn() -> &'static str,
        check: fn(&Node) -> Result<(), yson::Error>,
        load: LoadResource,
    },
}
