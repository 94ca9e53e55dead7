//! What the parameters of a program's handlers declare.

use std::collections::BTreeSet;

use crate::check::attributes::key_column;
use crate::check::pick::default_name;
use crate::check::{HandlerInfo, ParamInfo, ParamKind};
use crate::event_time::EventTimeInfo;
use crate::schema::ColumnInfo;
use crate::window::OPEN_WINDOWS;

/// The kinds of parameter that read a stream.
pub(super) const READERS: &[ParamKind] = &[ParamKind::Message, ParamKind::Batch];

/// One stream, state, table, timer stream, visitor or resource that a parameter stands for.
pub(super) struct Declaration<'a> {
    pub handler: &'a HandlerInfo<'a>,
    pub param: &'a ParamInfo<'a>,
    pub name: String,
}

impl<'a> Declaration<'a> {
    pub fn event_time(&self) -> Option<EventTimeInfo<'a>> {
        self.param.ty.row?.event_time
    }

    pub fn type_name(&self) -> &'a str {
        self.param.ty.row.map_or("AnyRow", |row| row.type_name)
    }

    /// The columns of the fields that a reader's `key` lists; `None` if it has no `key`.
    pub fn key(&self) -> Option<Vec<&'a ColumnInfo<'a>>> {
        self.param.key?.iter().map(|field| key_column(self.param.ty.row?, field)).collect()
    }
}

/// Every declaration of a program, ordered by computation and name.
pub(super) struct Outline<'a>(Vec<Declaration<'a>>);

/// What a parameter declares. A `Timer` that names nothing serves the timer streams that others declare.
pub(super) fn declared(handler: &HandlerInfo<'_>, param: &ParamInfo<'_>) -> Vec<String> {
    if !param.overrides.is_empty() {
        return param.overrides.iter().map(|(_, name)| (*name).to_owned()).collect();
    }
    let name = match (param.ty.kind, param.ty.row) {
        (
            ParamKind::Message | ParamKind::Batch | ParamKind::Late | ParamKind::Record | ParamKind::Output,
            Some(row),
        ) => Some(row.stream),
        (ParamKind::Record, None) => Some(handler.computation),
        (ParamKind::State | ParamKind::Lookup, Some(row)) if row.state.is_some() => row.state,
        (ParamKind::Lookup, _) => return Vec::from_iter(default_name(param).map(|name| format!("/{name}"))),
        (ParamKind::Visit, _) => Some("sweep"),
        (ParamKind::Window | ParamKind::Closed, _) => Some(OPEN_WINDOWS),
        _ => default_name(param),
    };
    Vec::from_iter(name.map(str::to_owned))
}

impl<'a> Outline<'a> {
    pub fn new(handlers: &'a [HandlerInfo<'a>]) -> Self {
        let mut all = Vec::new();
        for handler in handlers {
            for param in handler.params {
                for name in declared(handler, param) {
                    all.push(Declaration { handler, param, name });
                }
            }
        }
        all.sort_by_key(|it| (it.handler.computation, it.name.clone()));
        Self(all)
    }

    pub fn computations(&self) -> BTreeSet<&'a str> {
        self.0.iter().map(|it| it.handler.computation).collect()
    }

    /// The declarations of these kinds, in all computations.
    pub fn all(&self, kinds: &[ParamKind]) -> Vec<&Declaration<'a>> {
        self.0.iter().filter(|it| kinds.contains(&it.param.ty.kind)).collect()
    }

    /// The declarations of these kinds in one computation.
    pub fn of(&self, computation: &str, kinds: &[ParamKind]) -> Vec<&Declaration<'a>> {
        self.all(kinds).into_iter().filter(|it| it.handler.computation == computation).collect()
    }

    /// The declarations of these kinds that have this name.
    pub fn named(&self, name: &str, kinds: &[ParamKind]) -> Vec<&Declaration<'a>> {
        self.all(kinds).into_iter().filter(|it| it.name == name).collect()
    }

    /// The distinct names that one computation declares with these kinds.
    pub fn names(&self, computation: &str, kinds: &[ParamKind]) -> BTreeSet<&str> {
        self.of(computation, kinds).into_iter().map(|it| it.name.as_str()).collect()
    }

    /// The streams that some handler reads and none emits.
    pub fn inputs(&self) -> BTreeSet<&str> {
        let read = self.all(READERS).into_iter().map(|reader| reader.name.as_str());
        read.filter(|stream| self.named(stream, &[ParamKind::Output]).is_empty()).collect()
    }

    /// Whether a computation reads records, and so is a source.
    pub fn is_source(&self, computation: &str) -> bool {
        !self.of(computation, &[ParamKind::Record]).is_empty()
    }

    /// The parameters of a source computation whose types can give its watermark a bound.
    pub fn entering(&self, source: &str) -> Vec<&Declaration<'a>> {
        self.of(source, &[ParamKind::Record, ParamKind::Output])
    }

    /// The streams, timer streams and visitors that call a handler. For a `Closed`, they are those that fill its windows.
    pub fn callers(&self, handler: &HandlerInfo<'_>) -> BTreeSet<String> {
        let (id, trigger) = (handler.computation, &handler.params[0]);
        let callers = match trigger.ty.kind {
            ParamKind::Timer if trigger.overrides.is_empty() => self.of(id, &[ParamKind::Timers]),
            ParamKind::Closed => {
                self.of(id, READERS).into_iter().filter(|it| it.handler.feeds_window()).collect()
            }
            _ => return declared(handler, trigger).into_iter().collect(),
        };
        callers.iter().map(|it| it.name.clone()).collect()
    }

    /// What calls the handlers that emit to an output, or set timers in a timer stream, of a computation.
    pub fn causes(&self, computation: &str, produced: &str) -> BTreeSet<String> {
        let producers = self.of(computation, &[ParamKind::Output, ParamKind::Timers]).into_iter();
        producers.filter(|it| it.name == produced).flat_map(|it| self.callers(it.handler)).collect()
    }

    /// The inputs of a computation that descend from its own outputs.
    pub fn feedback(&self, computation: &'a str) -> BTreeSet<&str> {
        let (mut reached, mut streams) = (vec![computation], BTreeSet::new());
        while let Some(producer) = reached.pop() {
            for stream in self.names(producer, &[ParamKind::Output]) {
                if streams.insert(stream) {
                    reached
                        .extend(self.named(stream, READERS).iter().map(|reader| reader.handler.computation));
                }
            }
        }
        &streams & &self.names(computation, READERS)
    }
}
