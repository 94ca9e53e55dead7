//! Collections and expiry as a user's tests meet them. The engine's tests compare them with a model.

mod docs;
mod harnesses;
