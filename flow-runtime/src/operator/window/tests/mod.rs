//! Windows as users meet them. The comparison with a model is among the engine's tests.

mod hosts;
mod mistakes;
mod recipes;
