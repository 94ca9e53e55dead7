//! Computation classes.

/// What a computation may read, keep and emit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Reads streams by key; has state and timers.
    Transform,
    /// Reads streams by key; deterministic, and its output is not stored.
    SwiftMap,
    /// Reads one source; deterministic, and its output is not stored.
    SwiftSource,
    /// Reads one source; its output is stored.
    TransformSource,
}

impl Kind {
    /// Whether it reads a source rather than streams.
    pub const fn is_source(self) -> bool {
        matches!(self, Self::SwiftSource | Self::TransformSource)
    }

    /// Whether its output is worked out again after a failure, rather than stored.
    pub const fn is_swift(self) -> bool {
        matches!(self, Self::SwiftMap | Self::SwiftSource)
    }

    /// What messages call it.
    pub const fn noun(self) -> &'static str {
        match self {
            Self::Transform => "transform",
            Self::SwiftMap => "Swift map",
            Self::SwiftSource => "Swift source",
            Self::TransformSource => "transform source",
        }
    }

    /// The class of this kind that runs handlers.
    pub const fn companion_class(self) -> &'static str {
        match self {
            Self::Transform => "NYT::NFlow::NCompanion::TTransformCompanionComputation",
            Self::SwiftMap => "NYT::NFlow::NCompanion::TSwiftMapCompanionComputation",
            Self::SwiftSource => "NYT::NFlow::NCompanion::TSwiftOrderedSourceCompanionComputation",
            Self::TransformSource => "NYT::NFlow::NCompanion::TTransformOrderedSourceCompanionComputation",
        }
    }
}

/// Whose code a class runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Code {
    Handlers,
    Passthrough,
    ProcessFunction,
}

#[derive(Clone, Copy)]
pub(super) struct Class {
    pub name: &'static str,
    pub kind: Kind,
    pub code: Code,
}

const fn class(name: &'static str, kind: Kind, code: Code) -> Class {
    Class { name, kind, code }
}

const fn companion(kind: Kind) -> Class {
    class(kind.companion_class(), kind, Code::Handlers)
}

/// The class of a source that copies its records to a stream.
pub(crate) const PASSTHROUGH_SOURCE: &str = "NYT::NFlow::TSwiftPassthroughOrderedSourceComputation";

pub(super) const CLASSES: [Class; 11] = [
    companion(Kind::Transform),
    companion(Kind::SwiftMap),
    companion(Kind::SwiftSource),
    companion(Kind::TransformSource),
    class("NYT::NFlow::TPassthroughComputation", Kind::Transform, Code::Passthrough),
    class("NYT::NFlow::TSwiftPassthroughComputation", Kind::SwiftMap, Code::Passthrough),
    class(PASSTHROUGH_SOURCE, Kind::SwiftSource, Code::Passthrough),
    class("NYT::NFlow::TProcessFunctionComputation", Kind::Transform, Code::ProcessFunction),
    class("NYT::NFlow::TProcessFunctionSwiftMapComputation", Kind::SwiftMap, Code::ProcessFunction),
    class("NYT::NFlow::TProcessFunctionSourceComputation", Kind::SwiftSource, Code::ProcessFunction),
    class(
        "NYT::NFlow::TProcessFunctionTransformOrderedSourceComputation",
        Kind::TransformSource,
        Code::ProcessFunction,
    ),
];

/// A class name without its namespaces.
pub(super) fn short(name: &str) -> &str {
    name.rsplit("::").next().unwrap_or(name)
}

/// Whether a class has this name, whatever namespace it is given.
pub fn is_class(class: &str, name: &str) -> bool {
    short(class) == name
}

impl Class {
    /// The built-in class of that name, whatever namespace it is given.
    pub(super) fn find(name: &str) -> Option<Class> {
        CLASSES.into_iter().find(|class| short(class.name) == short(name))
    }

    /// The built-in class that `name` misspells.
    pub(super) fn misspelled(name: &str) -> Option<Class> {
        let edits = |class: &Class| {
            crate::names::near_miss(short(name), short(class.name)).filter(|&edits| edits <= 3)
        };
        CLASSES.into_iter().filter(|class| edits(class).is_some()).min_by_key(edits)
    }

    /// The class that runs handlers for a computation with these keys.
    pub(super) fn infer(computation: &crate::yson::Node) -> Class {
        let has =
            |key| computation.get(key).and_then(|node| node.as_map()).is_some_and(|map| !map.is_empty());
        let internal_states =
            computation.get("parameters").and_then(|parameters| parameters.get("internal_states"));
        companion(match has("source_streams") {
            false => Kind::Transform,
            true if internal_states.is_some() || has("external_state_joiners") => Kind::TransformSource,
            true => Kind::SwiftSource,
        })
    }
}
