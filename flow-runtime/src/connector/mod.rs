//! Inputs and outputs, behind one source and one sink trait.

pub(crate) mod sink;
pub(crate) mod source;
