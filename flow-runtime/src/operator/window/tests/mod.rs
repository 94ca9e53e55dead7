//! Windows as users meet them. The comparison with a model is among the engine's tests.

mod docs;
mod hosts;
mod mistakes;
