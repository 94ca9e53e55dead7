//! The time that handlers see as `Epoch::now`.

use flow_core::spec::{Computation, TimeType};

use super::wire::batch::BatchRequest;
use crate::system::unix_now;

/// This machine's clock, unless a timer shows that the cluster's is further on. The worker fires a wall-clock timer by
/// the cluster's clock, and its handler must never find that the trigger is still to come.
pub(super) fn now(computation: &Computation, request: &BatchRequest<'_>) -> u64 {
    let streams = computation.timers.iter().filter(|stream| stream.time_type != TimeType::Event);
    let fired =
        streams.flat_map(|stream| request.timers.iter().filter(|timer| timer.stream == stream.id.as_bytes()));
    fired.map(|timer| timer.trigger).fold(unix_now(), u64::max)
}
