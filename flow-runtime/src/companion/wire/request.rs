//! What a worker sends.

use super::protobuf::{Decode, each_field};
use super::{Guid, Malformed};

/// Implements [`Decode`] from a message's required field numbers and what to do with each known field.
macro_rules! decode {
    ($name:ty, required $required:tt, |$this:ident, $field:ident| { $($number:literal => $read:expr,)* }) => {
        impl<'a> Decode<'a> for $name {
            #[inline(always)]
            fn decode(bytes: &'a [u8]) -> Result<Self, Malformed> {
                let mut $this = Self::default();
                each_field(bytes, &$required, #[inline(always)] |number, $field| {
                    match number {
                        $($number => $read,)*
                        _ => $field.skip()?,
                    }
                    Ok(())
                })?;
                Ok($this)
            }
        }
    };
}

decode!(Guid, required [1, 2], |guid, field| {
    1 => guid.first = field.fixed64()?,
    2 => guid.second = field.fixed64()?,
});

#[derive(Default)]
pub(in crate::companion) struct ListJobs {
    pub id: Guid,
}

decode!(ListJobs, required [1], |request, field| {
    1 => request.id = field.message()?,
});

#[derive(Default)]
pub(in crate::companion) struct RemoveJob {
    pub id: Guid,
    pub job: Guid,
}

decode!(RemoveJob, required [1, 2], |request, field| {
    1 => request.id = field.message()?,
    2 => request.job = field.message()?,
});

#[derive(Default)]
pub(in crate::companion) struct PutJob<'a> {
    pub id: Guid,
    pub job: Guid,
    pub computation: &'a str,
    pub info: JobInfo<'a>,
}

decode!(PutJob<'a>, required [1, 2, 3, 4], |request, field| {
    1 => request.id = field.message()?,
    2 => request.job = field.message()?,
    3 => request.computation = field.text()?,
    4 => request.info = field.message()?,
});

#[derive(Default)]
pub(in crate::companion) struct JobInfo<'a> {
    pub spec: &'a [u8],
    pub dynamic_spec: &'a [u8],
    pub streams: Vec<Stream>,
    pub resources: Vec<ResourceReference>,
}

decode!(JobInfo<'a>, required [1, 2], |info, field| {
    1 => info.spec = field.bytes()?,
    2 => info.dynamic_spec = field.bytes()?,
    3 => info.streams.push(field.message()?),
    4 => info.resources.push(field.message()?),
});

#[derive(Clone, Default, PartialEq)]
pub(in crate::companion) struct Stream {
    pub name: String,
    pub spec_id: u64,
    pub schema: Vec<u8>,
}

decode!(Stream, required [1, 2, 3], |stream, field| {
    1 => stream.name = field.text()?.to_owned(),
    2 => stream.spec_id = field.number()?,
    3 => stream.schema = field.bytes()?.to_vec(),
});

#[derive(Clone, Default, PartialEq)]
pub(in crate::companion) struct ResourceReference {
    pub id: String,
    pub incarnation: Guid,
    pub configuration: u64,
}

decode!(ResourceReference, required [1, 2, 3], |reference, field| {
    1 => reference.id = field.text()?.to_owned(),
    2 => reference.incarnation = field.message()?,
    3 => reference.configuration = field.number()?,
});

#[derive(Default)]
pub(in crate::companion) struct ResourceExecute<'a> {
    pub id: Guid,
    pub resource: &'a str,
    pub command: u64,
    pub argument: &'a [u8],
}

decode!(ResourceExecute<'a>, required [1, 2, 3], |request, field| {
    1 => request.id = field.message()?,
    2 => request.resource = field.text()?,
    3 => request.command = field.number()?,
    4 => request.argument = field.bytes()?,
});

#[derive(Default)]
pub(in crate::companion) struct Batch<'a> {
    pub id: Guid,
    pub job: Guid,
    pub computation: &'a str,
    pub info: Option<JobInfo<'a>>,
    pub streams: Vec<Stream>,
    pub messages: Vec<Message<'a>>,
    pub timers: Vec<Timer<'a>>,
    pub visits: Vec<Timer<'a>>,
    pub internal_states: Vec<State<'a>>,
    pub external_states: Vec<State<'a>>,
    pub joined_states: Vec<State<'a>>,
    pub watermarks: Vec<Watermark<'a>>,
}

decode!(Batch<'a>, required [1, 2, 3], |batch, field| {
    1 => batch.id = field.message()?,
    2 => batch.job = field.message()?,
    3 => batch.computation = field.text()?,
    4 => batch.info = Some(field.message()?),
    5 => batch.streams.push(field.message()?),
    6 => batch.messages.push(field.message::<KeyedMessage<'a>>()?.into_message()),
    7 => batch.timers.push(field.message()?),
    8 => batch.internal_states.push(field.message()?),
    9 => batch.external_states.push(field.message()?),
    10 => batch.watermarks.push(field.message()?),
    11 => batch.visits.push(field.message()?),
    12 => batch.joined_states.push(field.message()?),
});

/// What messages, timers and visits all have.
#[derive(Clone, Copy, Default)]
pub(in crate::companion) struct Header<'a> {
    pub id: &'a [u8],
    pub key: &'a [u8],
    pub system_time: u64,
    pub event_time: u64,
}

#[derive(Default)]
pub(in crate::companion) struct Message<'a> {
    pub header: Header<'a>,
    pub spec_id: u64,
    pub payload: &'a [u8],
}

decode!(Message<'a>, required [1, 2, 4, 5], |message, field| {
    1 => message.header.id = field.bytes()?,
    2 => message.header.system_time = field.number()?,
    4 => message.payload = field.bytes()?,
    5 => message.spec_id = field.number()?,
    6 => message.header.event_time = field.number()?,
});

#[derive(Default)]
struct KeyedMessage<'a> {
    message: Message<'a>,
    key: &'a [u8],
}

decode!(KeyedMessage<'a>, required [1, 2], |keyed, field| {
    1 => keyed.message = field.message()?,
    2 => keyed.key = field.bytes()?,
});

impl<'a> KeyedMessage<'a> {
    fn into_message(mut self) -> Message<'a> {
        self.message.header.key = self.key;
        self.message
    }
}

/// Also a visit, which has the same fields but no trigger.
#[derive(Default)]
pub(in crate::companion) struct Timer<'a> {
    pub header: Header<'a>,
    pub stream: &'a [u8],
    pub trigger: u64,
}

decode!(Timer<'a>, required [1, 2, 4, 5], |timer, field| {
    1 => timer.header.id = field.bytes()?,
    2 => timer.header.system_time = field.number()?,
    3 => timer.header.event_time = field.number()?,
    4 => timer.stream = field.bytes()?,
    5 => timer.header.key = field.bytes()?,
    6 => timer.trigger = field.number()?,
});

#[derive(Default)]
pub(in crate::companion) struct Watermark<'a> {
    pub stream: &'a str,
    pub time: u64,
}

decode!(Watermark<'a>, required [1, 2], |watermark, field| {
    1 => watermark.stream = field.text()?,
    2 => watermark.time = field.number()?,
});

#[derive(Default)]
pub(in crate::companion) struct State<'a> {
    pub name: &'a str,
    pub schema: &'a [u8],
    pub items: Vec<StateItem<'a>>,
    pub format: u64,
}

decode!(State<'a>, required [1], |state, field| {
    1 => state.name = field.text()?,
    2 => state.schema = field.bytes()?,
    3 => state.items.push(field.message()?),
    4 => state.format = field.number()?,
});

#[derive(Default)]
pub(in crate::companion) struct StateItem<'a> {
    pub key: &'a [u8],
    pub value: &'a [u8],
}

decode!(StateItem<'a>, required [1, 2], |item, field| {
    1 => item.key = field.bytes()?,
    3 => item.value = field.bytes()?,
});
