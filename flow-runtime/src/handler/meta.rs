//! What is known of a message, timer or visit besides its payload.

use std::fmt;

use flow_core::time::UnixTime;

use crate::operator::Call;
use crate::row::AnyRow;

/// The id, stream, key and times of what a handler was called for. Each is worked out when it is asked for.
#[derive(Clone, Copy)]
pub struct Meta<'a> {
    pub(super) call: &'a Call<'a>,
    pub(super) row: usize,
}

impl<'a> Meta<'a> {
    #[inline(always)]
    pub(super) fn new(call: &'a Call<'a>, row: usize) -> Self {
        Self { call, row }
    }

    /// An id that no other message of the stream has. It is the same after a replay.
    pub fn id(&self) -> String {
        self.call.input.envelope.id(self.row)
    }

    /// The stream's id in the spec.
    pub fn stream(&self) -> &'a str {
        &self.call.route.stream
    }

    /// Every column of the `group_by_schema`, computed ones included. In a source computation it has none.
    pub fn key(&self) -> AnyRow {
        AnyRow::first_of(&self.call.input.key(self.call.route, self.row))
    }

    /// When the event happened. For a source's record, when it was written, or else when the pipeline started.
    #[inline]
    pub fn event_time(&self) -> UnixTime {
        UnixTime::from_secs(self.call.input.event_times[self.row])
    }

    /// When the pipeline made or read it.
    pub fn system_time(&self) -> UnixTime {
        UnixTime::from_secs(self.call.input.envelope.system_time(self.row))
    }
}

impl fmt::Debug for Meta<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Meta")
            .field("id", &self.id())
            .field("stream", &self.stream())
            .field("event_time", &self.event_time())
            .finish_non_exhaustive()
    }
}
