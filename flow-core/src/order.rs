//! How a spec shows that a computation is `ordered`.

use crate::spec::Computation;

/// The name of both the state in which a cluster keeps an ordered computation's waiting rows, and the timer stream that
/// delivers them.
pub const WAITING_ROWS: &str = "flow_waiting_rows";

impl Computation {
    /// Whether its messages and timers are delivered in event-time order.
    pub fn is_ordered(&self) -> bool {
        self.timers.iter().any(|timer| timer.id == WAITING_ROWS)
    }
}
