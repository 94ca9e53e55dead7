//! Testing handlers with no files, no threads and no sleeps.
//!
//! [`TestPipeline`] runs a whole pipeline in memory, on the real engine. [`TestComputation`] runs one batch of one
//! computation, and shows exactly what its handlers asked for. [`check_source`] and [`check_sink`] run a connector of
//! your own through crashes.
//!
//! Rows go in and come out as your own structs, or as [`AnyRow`](crate::AnyRow)s. A type finds its stream or state as
//! it does in a handler; where that leaves a choice, the methods that end in `_to`, `_of` and `_in` take a name,
//! which may be `COMPUTATION:NAME`. A key is a scalar, a tuple, or any row that has the key's columns.
//!
//! # Panics
//!
//! Whatever would fail a run fails the test, with the same message: a spec that does not fit the handlers, a
//! handler's error, a bad row, an unknown name.
//!
//! ```standalone_crate
//! use flow_runtime::prelude::*;
//! use flow_runtime::{Handlers, testing::TestPipeline};
//!
//! #[derive(FlowRow)]
//! struct Word<'a> { word: &'a str }
//!
//! #[derive(FlowRow, Default)]
//! struct Count { count: u64 }
//!
//! #[computation(id = "count", key = word)]
//! fn on_word(_: Message<Word>, mut state: State<Count>) {
//!     state.get_or_default().count += 1;
//! }
//!
//! let mut test = TestPipeline::new(Handlers::all());
//! test.push(["to", "be", "or", "not", "to", "be"].map(|word| Word { word }));
//! assert_eq!(test.state::<Count>("be").unwrap().count, 2);
//! ```

mod builder;
mod collections;
mod computation;
mod difference;
mod keys;
mod memory;
mod names;
mod pipeline;
mod rows;
mod sink_check;
mod source_check;
#[cfg(test)]
mod tests;

use std::fmt::Display;

pub use builder::TestPipelineBuilder;
pub use computation::{Emitted, TestComputation};
use flow_core::spec::SpecSource;
use flow_core::time::UnixTime;
pub use pipeline::TestPipeline;
pub use sink_check::{Crash, check_sink};
pub use source_check::{check_partitioned_source, check_source};

use self::sealed::{Sealed, SealedSpec};
use crate::operator::{Definition, Handlers, Pipeline};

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

    pub trait SealedSpec {}
}

/// What a harness makes its pipeline from: [`Handlers`], whose spec comes from their code, or the text of a spec file,
/// which goes with every handler of the program.
pub trait TestSpec: SealedSpec {
    #[doc(hidden)]
    fn parts(self) -> (Option<Vec<u8>>, Handlers);
}

impl SealedSpec for Handlers {}

impl TestSpec for Handlers {
    fn parts(self) -> (Option<Vec<u8>>, Handlers) {
        (None, self)
    }
}

impl<T: AsRef<[u8]>> SealedSpec for T {}

impl<T: AsRef<[u8]>> TestSpec for T {
    fn parts(self) -> (Option<Vec<u8>>, Handlers) {
        (Some(self.as_ref().to_vec()), Handlers::all())
    }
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

fn definition(spec: impl TestSpec) -> Definition {
    let (text, handlers) = spec.parts();
    Definition::new(text.map(|text| SpecSource::new("spec", text)), handlers)
}

#[track_caller]
fn link(definition: &Definition) -> Pipeline {
    let (pipeline, diagnostics) = or_fail(definition.link());
    let problem = match definition.file {
        Some(_) => "the handlers cannot run with this spec",
        None => "the handlers do not make a pipeline",
    };
    or_fail(
        pipeline.ok_or_else(|| format!("{problem}\n\n{}", diagnostics.render(&definition.source(), false))),
    )
}

/// Fails the test, at the line that called the harness.
#[track_caller]
fn or_fail<T>(result: Result<T, impl Display>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}
