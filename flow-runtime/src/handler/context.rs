//! Parameters that are the same for every row of a call.

use std::error::Error;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use flow_core::check::{ParamKind, ParamType};
use flow_core::time::UnixTime;
use flow_core::yson::{self, Node};
use serde::de::DeserializeOwned;

use super::param::{Describe, Param, Sealed};
use crate::operator::{Call, Cause, Hook, Shared, field_names};

/// Defines a parameter that derefs to a value which is made once and shared.
macro_rules! shared_parameter {
    ($(#[$doc:meta])* $name:ident<T: [$($bounds:tt)*]>, $info:expr, $hook:expr) => {
        $(#[$doc])*
        #[derive(Debug)]
        pub struct $name<'a, T>(&'a T);

        impl<T> Deref for $name<'_, T> {
            type Target = T;

            #[inline(always)]
            fn deref(&self) -> &T {
                self.0
            }
        }

        impl<T> Sealed for $name<'_, T> {}

        impl<T: $($bounds)*> Describe for $name<'_, T> {
            const INFO: ParamType<'static> = $info;
            const HOOK: Hook = $hook;
        }

        impl<T: $($bounds)*> Param for $name<'_, T> {
            type Bound<'c> = &'c T;
            type Item<'a> = $name<'a, T>;

            fn bind<'c>(call: &'c Call<'c>, position: usize) -> &'c T {
                call.shared(position)
            }

            #[inline(always)]
            fn item<'a>(bound: &'a mut &T, _: Cause) -> $name<'a, T> {
                $name(bound)
            }
        }
    };
}

shared_parameter! {
    /// The computation's `parameters` in the spec or from `--set`, read once through serde. It derefs to `T`.
    ///
    /// A `Duration` field takes `"10s"` or a number of milliseconds.
    Params<T: [DeserializeOwned + Send + Sync + 'static]>, ParamType::new(ParamKind::Params, None), Hook::Params { parse: parse::<T>, fields: field_names::<T> }
}

shared_parameter! {
    /// The computation's `parameters` in the `dynamic_spec`. It derefs to `T`.
    ///
    /// On a cluster they can change while the pipeline runs; embedded, they are read at each start.
    DynamicParams<T: [DeserializeOwned + Send + Sync + 'static]>,
    ParamType::new(ParamKind::DynamicParams, None),
    Hook::Params { parse: parse::<T>, fields: field_names::<T> }
}

shared_parameter! {
    /// An object that is built once from the spec's `resources` and shared by all threads. It derefs to `T`.
    ///
    /// If the computation requires several, [`FlowResource::CLASS`] or `#[flow(resource = "…")]` on the
    /// parameter picks one.
    Resource<T: [FlowResource]>,
    ParamType { resource_class: T::CLASS, ..ParamType::new(ParamKind::Resource, None) },
    Hook::Resource {
        class: T::CLASS,
        type_name: std::any::type_name::<T>,
        check: |node| yson::from_node::<T::Params>(node).map(drop),
        fields: field_names::<T::Params>,
        load: |node| Ok(Arc::new(T::load(yson::from_node(node)?)?)),
    }
}

fn parse<T: DeserializeOwned + Send + Sync + 'static>(node: &Node) -> Result<Shared, yson::Error> {
    // The list of states shares the map, and would trouble a type that denies unknown fields.
    let mut node = node.clone();
    if field_names::<T>().is_some_and(|fields| !fields.contains(&"internal_states")) {
        node.as_map_mut().and_then(|map| map.remove("internal_states"));
    }
    Ok(Arc::new(yson::from_node::<T>(&node)?))
}

/// What a [`Resource`] holds: a dictionary, a model, a client.
pub trait FlowResource: Sized + Send + Sync + 'static {
    /// The resource's `companion_resource_class` in the spec.
    const CLASS: Option<&'static str> = None;

    /// The resource's `parameters`, with those of the `dynamic_spec` laid over them.
    type Params: DeserializeOwned;

    /// Builds it, before any row is read.
    ///
    /// In a program with `async` handlers it runs beside their tokio runtime, so it may call `tokio::spawn`, and wait for
    /// a future with `tokio::runtime::Handle::current().block_on(…)`.
    fn load(params: Self::Params) -> Result<Self, Box<dyn Error + Send + Sync>>;
}

/// Where time stands. It does not change while a step's rows are delivered, unless they are `ordered`.
#[derive(Clone, Copy)]
pub struct Epoch<'a>(&'a Call<'a>, Cause);

impl Epoch<'_> {
    /// The least watermark of the computation's input streams: rows below it are late. Zero in a source.
    ///
    /// Under `ordered`, every input has come exactly as far as the row or the timer in hand, so this is its time.
    pub fn watermark(&self) -> UnixTime {
        UnixTime::from_secs(self.0.watermark.max(self.0.time_in_hand(&self.1)))
    }

    /// The watermark of one input stream, or `None` if the computation has no such input.
    pub fn watermark_of(&self, stream: &str) -> Option<UnixTime> {
        let input = self.0.route.inputs.iter().position(|input| input == stream)?;
        Some(UnixTime::from_secs(self.0.input.time.watermarks[input]).max(self.watermark()))
    }

    /// The clock that `current_time` timers follow. Tests can move it.
    pub fn now(&self) -> UnixTime {
        UnixTime::from_secs(self.0.input.time.now)
    }

    /// Whether no row will ever come again. A cluster never says so.
    pub fn input_ended(&self) -> bool {
        self.watermark() == UnixTime::MAX
    }
}

impl fmt::Debug for Epoch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Epoch").field("watermark", &self.watermark()).field("now", &self.now()).finish()
    }
}

impl Sealed for Epoch<'_> {}

impl Describe for Epoch<'_> {
    const INFO: ParamType<'static> = ParamType::new(ParamKind::Epoch, None);
}

impl Param for Epoch<'_> {
    type Bound<'c> = &'c Call<'c>;
    type Item<'a> = Epoch<'a>;

    fn bind<'c>(call: &'c Call<'c>, _: usize) -> &'c Call<'c> {
        call
    }

    #[inline(always)]
    fn item<'a>(call: &'a mut Self::Bound<'_>, cause: Cause) -> Epoch<'a> {
        Epoch(call, cause)
    }
}
