//! The request of `ProcessBatch`. Its ids, keys and rows stay slices of the buffer that it came in.

use super::Malformed;
use super::messages::{Guid, JobInfo, StreamInfo, WireWatermark};
use super::protobuf::{DecodeInPlace, each_field};

/// Implements [`DecodeInPlace`] from a message's required field numbers and what to do with each known field.
macro_rules! decode {
    ($name:ty, required $required:tt, |$this:ident, $field:ident| { $($number:literal => $read:expr,)* }) => {
        impl<'a> DecodeInPlace<'a> for $name {
            #[inline(always)]
            fn merge(&mut self, bytes: &'a [u8]) -> Result<(), Malformed> {
                let $this = self;
                each_field(bytes, &$required, #[inline(always)] |number, $field| {
                    match number {
                        $($number => $read,)*
                        _ => $field.skip()?,
                    }
                    Ok(())
                })
            }
        }
    };
}

#[derive(Default)]
pub(in crate::companion) struct BatchRequest<'a> {
    pub id: Guid,
    pub job: Guid,
    pub computation: &'a str,
    pub info: Option<JobInfo>,
    pub streams: Vec<StreamInfo>,
    pub messages: Vec<WireMessage<'a>>,
    pub timers: Vec<WireTimer<'a>>,
    pub visits: Vec<WireTimer<'a>>,
    pub internal_states: Vec<WireState<'a>>,
    pub external_states: Vec<WireState<'a>>,
    pub joined_states: Vec<WireState<'a>>,
    pub watermarks: Vec<WireWatermark>,
}

decode!(BatchRequest<'a>, required [1, 2, 3], |batch, field| {
    1 => batch.id = field.prost()?,
    2 => batch.job = field.prost()?,
    3 => batch.computation = field.text()?,
    4 => batch.info = Some(field.prost()?),
    5 => batch.streams.push(field.prost()?),
    6 => batch.messages.push(field.message::<KeyedMessage<'a>>()?.0),
    7 => batch.timers.push(field.message()?),
    8 => batch.internal_states.push(field.message()?),
    9 => batch.external_states.push(field.message()?),
    10 => batch.watermarks.push(field.prost()?),
    11 => batch.visits.push(field.message()?),
    12 => batch.joined_states.push(field.message()?),
});

/// The fields that messages, timers and visits have in common.
#[derive(Clone, Copy, Default)]
pub(in crate::companion) struct InputHeader<'a> {
    pub id: &'a [u8],
    pub key: &'a [u8],
    pub system_time: u64,
    pub event_time: u64,
}

#[derive(Default)]
pub(in crate::companion) struct WireMessage<'a> {
    pub header: InputHeader<'a>,
    pub spec_id: u64,
    pub payload: &'a [u8],
}

decode!(WireMessage<'a>, required [1, 2, 4, 5], |message, field| {
    1 => message.header.id = field.bytes()?,
    2 => message.header.system_time = field.number()?,
    4 => message.payload = field.bytes()?,
    5 => message.spec_id = field.number()?,
    6 => message.header.event_time = field.number()?,
});

/// The key travels beside the message, and is kept in the message's header.
#[derive(Default)]
struct KeyedMessage<'a>(WireMessage<'a>);

decode!(KeyedMessage<'a>, required [1, 2], |keyed, field| {
    1 => keyed.0.merge(field.bytes()?)?,
    2 => keyed.0.header.key = field.bytes()?,
});

/// A timer that fired, or a visit, which has the same fields but no trigger.
#[derive(Default)]
pub(in crate::companion) struct WireTimer<'a> {
    pub header: InputHeader<'a>,
    pub stream: &'a [u8],
    pub trigger: u64,
}

decode!(WireTimer<'a>, required [1, 2, 4, 5], |timer, field| {
    1 => timer.header.id = field.bytes()?,
    2 => timer.header.system_time = field.number()?,
    3 => timer.header.event_time = field.number()?,
    4 => timer.stream = field.bytes()?,
    5 => timer.header.key = field.bytes()?,
    6 => timer.trigger = field.number()?,
});

#[derive(Default)]
pub(in crate::companion) struct WireState<'a> {
    pub name: &'a str,
    pub schema: &'a [u8],
    pub items: Vec<WireStateItem<'a>>,
    pub format: u64,
}

decode!(WireState<'a>, required [1], |state, field| {
    1 => state.name = field.text()?,
    2 => state.schema = field.bytes()?,
    3 => state.items.push(field.message()?),
    4 => state.format = field.number()?,
});

#[derive(Default)]
pub(in crate::companion) struct WireStateItem<'a> {
    pub key: &'a [u8],
    pub value: &'a [u8],
}

decode!(WireStateItem<'a>, required [1, 2], |item, field| {
    1 => item.key = field.bytes()?,
    3 => item.value = field.bytes()?,
});
