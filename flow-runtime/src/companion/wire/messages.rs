//! The messages that come once for each call, so that their speed does not matter.

use std::fmt;

/// Declares `prost` messages. A field is `"number": rule type => name: RustType`, as in `companion.proto`.
macro_rules! messages {
    ($($(#[$meta:meta])* $name:ident { $($tag:literal: $rule:ident $kind:ident => $field:ident: $ty:ty,)* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, PartialEq, prost::Message)]
        pub(in crate::companion) struct $name {$(
            #[prost($kind, $rule, tag = $tag)]
            pub $field: $ty,
        )*}
    )*};
}

messages! {
    /// The id of a request, a job or an incarnation of a resource.
    #[derive(Copy, Eq, Hash)]
    Guid {
        "1": required fixed64 => first: u64,
        "2": required fixed64 => second: u64,
    }
    /// The request of `PutJob`. That of `RemoveJob` is its first two fields, and that of `ListJobs` its first.
    JobRequest {
        "1": optional message => id: Option<Guid>,
        "2": optional message => job: Option<Guid>,
        "3": required string => computation: String,
        "4": optional message => info: Option<JobInfo>,
    }
    JobInfo {
        "1": required bytes => spec: Vec<u8>,
        "2": required bytes => dynamic_spec: Vec<u8>,
        "3": repeated message => streams: Vec<StreamInfo>,
        "4": repeated message => resources: Vec<ResourceReference>,
    }
    StreamInfo {
        "1": required string => name: String,
        "2": required uint64 => spec_id: u64,
        "3": required bytes => schema: Vec<u8>,
    }
    ResourceReference {
        "1": required string => id: String,
        "2": required message => incarnation: Guid,
        "3": required uint64 => configuration: u64,
    }
    WireWatermark {
        "1": required string => stream: String,
        "2": required uint64 => time: u64,
    }
    ResourceRequest {
        "1": optional message => id: Option<Guid>,
        "2": required string => resource: String,
        "3": required int32 => command: i32,
        "4": required bytes => argument: Vec<u8>,
    }
    CallMetrics {
        "1": required uint64 => allocated_bytes: u64,
        "2": required uint64 => cpu_nanos: u64,
    }
    InfoResponse {
        "1": required bytes => payload: Vec<u8>,
        "2": required int32 => status: i32,
    }
    PutJobResponse {
        "1": required message => id: Guid,
        "2": required message => job: Guid,
        "3": required message => metrics: CallMetrics,
        "4": required int32 => status: i32,
    }
    /// Field 3, the batch's effects, is written separately. Protobuf allows fields in any order.
    BatchResponse {
        "1": required message => id: Guid,
        "2": required message => job: Guid,
        "4": required message => metrics: CallMetrics,
        "5": required int32 => status: i32,
    }
    RemoveJobResponse {
        "1": required message => id: Guid,
        "2": required message => job: Guid,
        "3": required int32 => status: i32,
    }
    ListJobsResponse {
        "1": required message => id: Guid,
        "2": repeated message => jobs: Vec<Guid>,
        "3": required int64 => process: i64,
        "4": required int32 => status: i32,
    }
    ResourceResponse {
        "1": required message => id: Guid,
        "2": required int32 => status: i32,
        "3": optional message => error: Option<ResourceError>,
    }
    ResourceError {
        "1": required int32 => code: i32,
        "2": required string => message: String,
    }
    JfrResponse {
        "1": required int32 => status: i32,
        "3": required string => error: String,
    }
}

impl Guid {
    /// Reads what `Display` writes.
    pub fn parse(text: &str) -> Option<Self> {
        let parts = text.split('-').map(|part| u32::from_str_radix(part, 16).ok().map(u64::from));
        let [a, b, c, d] = parts.collect::<Option<Vec<_>>>()?[..] else { return None };
        Some(Self { first: c << 32 | d, second: a << 32 | b })
    }
}

impl fmt::Display for Guid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { first, second } = *self;
        write!(f, "{:x}-{:x}-{:x}-{:x}", second >> 32, second as u32, first >> 32, first as u32)
    }
}
