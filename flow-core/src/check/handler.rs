//! What `#[computation]` knows of a function.

use std::time::Duration;

use crate::schema::RowInfo;
use crate::state::CollectionKind;
use crate::window::WindowShape;

/// The types that a handler's parameter can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the variants are the names of the runtime's types")]
pub enum ParamKind {
    Message,
    Timer,
    Record,
    Batch,
    Visit,
    Closed,
    Late,
    Window,
    State,
    Lookup,
    Output,
    Timers,
    Params,
    DynamicParams,
    Resource,
    Epoch,
}

impl ParamKind {
    /// The type's name.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Message => "Message",
            Self::Timer => "Timer",
            Self::Record => "Record",
            Self::Batch => "Batch",
            Self::Visit => "Visit",
            Self::Closed => "Closed",
            Self::Late => "Late",
            Self::Window => "Window",
            Self::State => "State",
            Self::Lookup => "Lookup",
            Self::Output => "Output",
            Self::Timers => "Timers",
            Self::Params => "Params",
            Self::DynamicParams => "DynamicParams",
            Self::Resource => "Resource",
            Self::Epoch => "Epoch",
        }
    }

    /// Whether it is a first parameter, which says what calls the handler.
    pub const fn is_trigger(self) -> bool {
        matches!(
            self,
            Self::Message
                | Self::Timer
                | Self::Record
                | Self::Batch
                | Self::Visit
                | Self::Closed
                | Self::Late
        )
    }

    /// Whether it is a first parameter that brings one row, which its handler can then reject.
    pub const fn can_reject(self) -> bool {
        matches!(self, Self::Message | Self::Record | Self::Late)
    }

    /// The key of `#[flow(…)]` that says what such a parameter stands for, if there can be a choice.
    pub const fn override_key(self) -> Option<OverrideKey> {
        match self {
            Self::Message | Self::Batch | Self::Late | Self::Visit | Self::Output => {
                Some(OverrideKey::Stream)
            }
            Self::State | Self::Lookup => Some(OverrideKey::State),
            Self::Timer | Self::Timers => Some(OverrideKey::Timer),
            Self::Resource => Some(OverrideKey::Resource),
            Self::Record | Self::Closed | Self::Window | Self::Params | Self::DynamicParams | Self::Epoch => {
                None
            }
        }
    }
}

/// What a parameter's type says about it.
#[derive(Clone, Copy, Debug)]
pub struct ParamType<'a> {
    /// Which type it is.
    pub kind: ParamKind,
    /// `None` for `AnyRow`, and for kinds that carry no row.
    pub row: Option<&'a RowInfo<'a>>,
    /// Whether it is inside a `PerRow`.
    pub per_row: bool,
    /// A resource's `companion_resource_class`, if its type names one.
    pub resource_class: Option<&'a str>,
    /// It is there for a state that is a collection. `row` is then the form in which that is stored.
    pub collection: Option<CollectionKind>,
}

impl<'a> ParamType<'a> {
    /// A type of this kind with this row, and nothing more to say.
    pub const fn new(kind: ParamKind, row: Option<&'a RowInfo<'a>>) -> Self {
        Self { kind, row, per_row: false, resource_class: None, collection: None }
    }

    /// The type's name.
    pub const fn name(&self) -> &'static str {
        if self.collection.is_some() { CollectionKind::type_name(self.collection) } else { self.kind.name() }
    }
}

/// A key of `#[flow(…)]` on a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the variants are the attribute's keys")]
pub enum OverrideKey {
    Stream,
    State,
    Timer,
    Resource,
}

impl OverrideKey {
    /// The key as it is written.
    pub const fn word(self) -> &'static str {
        match self {
            Self::Stream => "stream",
            Self::State => "state",
            Self::Timer => "timer",
            Self::Resource => "resource",
        }
    }
}

/// One parameter of a handler.
#[derive(Clone, Copy, Debug)]
pub struct ParamInfo<'a> {
    /// Its variable, for messages.
    pub name: &'a str,
    /// What its type says.
    pub ty: ParamType<'a>,
    /// What `#[flow(…)]` on it says, in order.
    pub overrides: &'a [(OverrideKey, &'a str)],
    /// On a handler's first parameter, the fields that `key = …` lists.
    pub key: Option<&'a [&'a str]>,
    /// From `#[flow(wall_clock)]`.
    pub wall_clock: bool,
    /// From `#[flow(ttl = …)]`, in seconds.
    pub ttl: Option<u64>,
    /// The name of its type's argument as the source spells it, in snake_case. It names a resource, which keeps no data.
    pub argument: &'a str,
}

impl<'a> ParamInfo<'a> {
    /// A parameter with no attributes.
    pub const fn new(name: &'a str, ty: ParamType<'a>) -> Self {
        Self { name, ty, overrides: &[], key: None, wall_clock: false, ttl: None, argument: "" }
    }
}

/// What each parameter of a handler stands for. The first has every stream that calls the handler; `Params`,
/// `DynamicParams`, `Epoch`, `Window` and `Closed` have none; a `Resource` has its alias.
pub type ParamNames = Vec<Vec<String>>;

/// What the attribute of an `async` handler says of its calls.
#[derive(Clone, Copy, Debug)]
pub struct AsyncCalls {
    /// How many calls of the computation may be in flight at once.
    pub concurrency: Option<usize>,
    /// How long one call of this handler may take.
    pub timeout: Option<Duration>,
}

impl AsyncCalls {
    /// The `concurrency` of a computation whose handlers give none.
    pub const DEFAULT_CONCURRENCY: usize = 64;
    /// The highest `concurrency`.
    pub const MOST_CONCURRENCY: usize = 10_000;
}

/// One `#[computation]` function.
#[derive(Clone, Copy, Debug)]
pub struct HandlerInfo<'a> {
    /// The id of its computation in the spec.
    pub computation: &'a str,
    /// Its name, for messages.
    pub function: &'a str,
    /// Its source file, for messages.
    pub file: &'a str,
    /// Its line in that file.
    pub line: u32,
    /// The window that its attribute gives the computation.
    pub window: Option<WindowShape<'a>>,
    /// The streams that `ordered` lists, which may be none, if its attribute has that word.
    pub ordered: Option<&'a [&'a str]>,
    /// It is there if the function is `async`.
    pub calls: Option<AsyncCalls>,
    /// Never empty. The first is the only [trigger](ParamKind::is_trigger).
    pub params: &'a [ParamInfo<'a>],
}
