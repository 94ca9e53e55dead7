//! Testing handlers with no files, no threads and no sleeps.
//!
//! [`TestPipeline`] runs a whole pipeline in memory, on the real engine. [`TestComputation`] runs one batch of one
//! computation, and shows exactly what its handlers asked for.
//!
//! Rows go in and come out as your own structs, or as [`AnyRow`](crate::AnyRow)s. A type finds its stream or state as
//! it does in a handler; where that leaves a choice, the methods that end in `_to`, `_of` and `_in` take a name,
//! which may be `COMPUTATION:NAME`.
//!
//! # Panics
//!
//! Whatever would fail a run fails the test, with the same message: a spec that does not fit the handlers, a
//! handler's error, a bad row, an unknown name.
//!
//! ```standalone_crate
//! use flow_runtime::prelude::*;
//! use flow_runtime::testing::TestPipeline;
//!
//! #[derive(FlowRow)]
//! struct Word<'a> { word: &'a str }
//!
//! #[derive(FlowRow, Default)]
//! struct Count { count: u64 }
//!
//! #[computation(id = "count", spec = false)]
//! fn on_word(_: Message<Word>, mut state: State<Count>) {
//!     state.get_or_default().count += 1;
//! }
//! # const SPEC: &str = r#"{spec = {computations = {
//! #     reader = {
//! #         computation_class_name = "NYT::NFlow::TSwiftPassthroughOrderedSourceComputation";
//! #         source_streams = {queue = {source_class_name = "NYT::NFlow::TQueueSource"}};
//! #         output_stream_ids = [word];
//! #     };
//! #     count = {
//! #         computation_class_name = "NYT::NFlow::NCompanion::TTransformCompanionComputation";
//! #         input_stream_ids = [word];
//! #         group_by_schema = [
//! #             {name = hash; expression = "farm_hash(word)"; type = uint64; required = %true};
//! #             {name = word; type = utf8};
//! #         ];
//! #         parameters = {internal_states = [count]};
//! #     };
//! # }}}"#;
//!
//! let mut test = TestPipeline::new(SPEC);
//! test.push(["to", "be", "or", "not", "to", "be"].map(|word| Word { word }));
//! assert_eq!(test.state::<Count>(Word { word: "be" }).unwrap().count, 2);
//! ```

mod builder;
mod computation;
mod keys;
mod memory;
mod names;
mod pipeline;
mod rows;

use std::fmt::Display;

pub use builder::TestPipelineBuilder;
pub use computation::{Emitted, TestComputation};
use flow_core::spec::SpecSource;
use flow_core::time::UnixTime;
pub use pipeline::TestPipeline;

use self::sealed::Sealed;
use crate::operator::{Handlers, Pipeline};

/// Where a test's clock starts. It is in 2065, so that event times of today are in its past.
pub const CLOCK_START: UnixTime = UnixTime::from_secs(3_000_000_000);

/// A time in a test: a [`UnixTime`], or its number of seconds.
pub trait Seconds: Sealed {
    #[doc(hidden)]
    fn seconds(self) -> u64;
}

impl Sealed for u64 {}

impl Seconds for u64 {
    fn seconds(self) -> u64 {
        self
    }
}

impl Sealed for UnixTime {}

impl Seconds for UnixTime {
    fn seconds(self) -> u64 {
        self.as_secs()
    }
}

mod sealed {
    pub trait Sealed {}
}

/// A timer that has been set and has not fired.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PendingTimer<K> {
    /// Its timer stream.
    pub stream: String,
    /// Its key.
    pub key: K,
    /// When it fires.
    pub trigger: UnixTime,
    /// The event time that it carries.
    pub event_time: UnixTime,
}

#[track_caller]
fn link(spec: &[u8], handlers: Handlers) -> Pipeline {
    let source = SpecSource::new("spec", spec);
    match Pipeline::check(source.clone(), handlers) {
        (Some(pipeline), _) => pipeline,
        (None, diagnostics) => {
            panic!("the handlers cannot run with this spec\n\n{}", diagnostics.render(&source, false))
        }
    }
}

/// Fails the test, at the line that called the harness.
#[track_caller]
fn or_fail<T>(result: Result<T, impl Display>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}
