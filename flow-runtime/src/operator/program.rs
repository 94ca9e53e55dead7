//! A computation's handlers, tied to the streams, states and parameters of its spec.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use flow_core::check::{ParamInfo, ParamKind};
use flow_core::key::with_copies;
use flow_core::schema::Schema;
use flow_core::spec::Computation;
use flow_core::state::{CollectionKind, EXPIRY};
use flow_core::window::{OPEN_WINDOWS, WindowShape};

use super::call::{ParamTarget, Route, Workspace};
use super::collector::OutputBuffer;
use super::expiry::EXPIRE;
use super::hook::{Hook, LoadResource, Shared};
use super::limit::CallLimit;
use super::order::OrderRoute;
use super::registry::Handler;
use super::state_column::{StateColumn, write_time_column};
use super::window::{NewColumn, WindowRoute};
use super::write_times::{Expiry, Ttl};
use crate::error::Error;

/// What all operators of one computation share.
pub(crate) struct Program {
    pub computation: Computation,
    /// One for each input, source, timer and visitor stream.
    pub entries: Vec<StreamHandler>,
    /// The schemas of the computation's outputs.
    pub outputs: Vec<Arc<Schema>>,
    /// The states that handlers use.
    pub states: Vec<StateType>,
    /// The joiners that handlers use.
    pub joiners: Vec<JoinerType>,
    /// It is there if the handlers are `async`.
    pub limit: Option<Arc<CallLimit>>,
}

/// How one stream enters the computation.
pub(crate) struct StreamHandler {
    pub route: Route,
    pub handler: &'static Handler,
    /// What gets the rows that miss their windows, or their turn.
    pub late: Option<Box<StreamHandler>>,
}

pub(crate) struct StateType {
    pub name: String,
    pub external: bool,
    pub schema: Schema,
    pub collection: Option<CollectionKind>,
    pub ttl: Option<Ttl>,
    new: fn(bool) -> Box<dyn StateColumn>,
}

impl StateType {
    /// An empty column of this state.
    pub(super) fn column(&self) -> Box<dyn StateColumn> {
        let mut column = (self.new)(self.external);
        *column.slots().expiry() = self.ttl.map(Expiry::new);
        column
    }
}

pub(crate) struct JoinerType {
    /// Its position among the computation's joiners.
    pub declared: usize,
    /// The columns that handlers read; `None` if one of them takes whatever there is.
    pub schema: Option<Schema>,
}

/// Gives the resource that has this alias, built with this function if the host has not built it yet.
pub(crate) type Resources<'a> = dyn FnMut(&str, LoadResource) -> Result<Shared, Error> + 'a;

impl Program {
    /// Each handler comes with the names that linking found for its parameters.
    pub(crate) fn new<'a>(
        computation: &Computation,
        schemas: &BTreeMap<String, Schema>,
        handlers: impl IntoIterator<Item = (&'static Handler, &'a [Vec<String>])>,
        resources: &mut Resources<'_>,
    ) -> Result<Self, Error> {
        let schema_of = |stream: &String| Arc::new(schemas.get(stream).cloned().unwrap_or_default());
        let handlers: Vec<_> = handlers.into_iter().collect();
        let mut program = Self {
            computation: computation.clone(),
            entries: Vec::new(),
            outputs: computation.outputs.iter().map(schema_of).collect(),
            states: Vec::new(),
            joiners: Vec::new(),
            limit: CallLimit::of(handlers.iter().map(|&(handler, _)| handler)),
        };
        let (window, mut late) =
            (program.add_window_state(handlers.iter().map(|&(handler, _)| handler)), Vec::new());
        let mut lists = handlers.iter().filter_map(|(handler, _)| handler.info.ordered);
        let listed = lists.find(|streams| !streams.is_empty()).unwrap_or_default();
        for (handler, names) in handlers {
            let targets = (0..names.len())
                .map(|position| program.target(handler, position, &names[position], resources))
                .collect::<Result<Vec<_>, _>>()?;
            let kind = handler.info.params[0].ty.kind;
            let streams = if kind == ParamKind::Closed { &[OPEN_WINDOWS.to_owned()] } else { &names[0][..] };
            for stream in streams {
                let window = window.filter(|_| handler.window_hook().is_some());
                let window = window
                    .map(|(shape, state)| WindowRoute::new(shape, state, computation, &handler.info))
                    .transpose()?;
                let order = OrderRoute::new(computation, listed, stream, &handler.info);
                let route = Route { window, order, ..route(computation, stream, targets.clone()) };
                let list = if kind == ParamKind::Late { &mut late } else { &mut program.entries };
                list.push(StreamHandler { route, handler, late: None });
            }
        }
        for entry in &mut program.entries {
            let position = late.iter().position(|it| it.route.stream == entry.route.stream);
            entry.late = position.map(|position| Box::new(late.swap_remove(position)));
        }
        if computation.timers.iter().any(|timer| timer.id == EXPIRY) {
            let order = OrderRoute::new(computation, listed, EXPIRY, &EXPIRE.info);
            let route = Route { order, ..route(computation, EXPIRY, vec![ParamTarget::None]) };
            program.entries.push(StreamHandler { route, handler: &EXPIRE, late: None });
        }
        Ok(program)
    }

    /// Gives the window's shape and the position of its state, if the handlers have a window.
    fn add_window_state(
        &mut self,
        mut handlers: impl Iterator<Item = &'static Handler>,
    ) -> Option<(WindowShape<'static>, usize)> {
        let (handler, shape) = handlers.find_map(|handler| Some((handler, handler.info.window?)))?;
        let hook = handler.window_hook()?;
        let new = handler.merging.iter().copied().flatten().next().unwrap_or(hook.new);
        self.states.push(StateType {
            name: OPEN_WINDOWS.to_owned(),
            external: false,
            schema: (hook.schema)(),
            collection: None,
            ttl: None,
            new,
        });
        Some((shape, self.states.len() - 1))
    }

    fn target(
        &mut self,
        handler: &Handler,
        position: usize,
        names: &[String],
        resources: &mut Resources<'_>,
    ) -> Result<ParamTarget, Error> {
        let computation = &self.computation;
        let ty = &handler.info.params[position].ty;
        let name = names.first().map_or("", String::as_str);
        let linked = |position: Option<usize>| position.expect("linking finds only declared names");
        Ok(match (ty.kind, handler.hooks[position]) {
            (ParamKind::Output, _) => {
                ParamTarget::Index(linked(computation.outputs.iter().position(|id| id == name)))
            }
            (ParamKind::Timers, _) => {
                ParamTarget::Index(linked(computation.timers.iter().position(|it| it.id == name)))
            }
            (ParamKind::Lookup, _) => {
                let declared = linked(computation.joiners.iter().position(|joiner| joiner.name == name));
                ParamTarget::Index(self.use_joiner(declared, ty.row.map(|row| row.schema())))
            }
            (_, Hook::State(new)) => {
                ParamTarget::Index(self.use_state(name, &handler.info.params[position], new)?)
            }
            (kind, Hook::Params { parse, .. }) => {
                let dynamic = kind == ParamKind::DynamicParams;
                let node = if dynamic { &computation.dynamic_parameters } else { &computation.parameters };
                ParamTarget::Shared(parse(node).map_err(|error| {
                    Error::Failed(format!("cannot read the parameters of `{}`: {error}", computation.id))
                })?)
            }
            (_, Hook::Resource { load, .. }) => ParamTarget::Shared(resources(name, load)?),
            _ => ParamTarget::None,
        })
    }

    fn use_state(&mut self, name: &str, param: &ParamInfo<'_>, new: NewColumn) -> Result<usize, Error> {
        let position = self.states.iter().position(|state| state.name == name).unwrap_or_else(|| {
            self.states.push(StateType {
                name: name.to_owned(),
                external: name.starts_with('/'),
                schema: param.ty.row.map(|row| row.schema()).unwrap_or_default(),
                collection: param.ty.collection,
                ttl: None,
                new,
            });
            self.states.len() - 1
        });
        let (state, Computation { id, timers, .. }) = (&mut self.states[position], &self.computation);
        if let (None, Some(seconds)) = (state.ttl, param.ttl) {
            let timer_stream = timers.iter().position(|timer| timer.id == EXPIRY).ok_or_else(|| {
                Error::Failed(format!(
                    "the spec of `{id}` lacks the timer stream `{EXPIRY}`, which the `ttl` of `{name}` needs; launch the \
                     pipeline with this program, or with the spec that its `spec` command prints"
                ))
            })?;
            let waits_alone = timers.len() == 1;
            state.ttl = Some(Ttl { seconds, timer_stream: timer_stream as u32, waits_alone });
            state.schema.columns.extend(state.collection.is_none().then(write_time_column));
        }
        Ok(position)
    }

    fn use_joiner(&mut self, declared: usize, schema: Option<Schema>) -> usize {
        let Some(position) = self.joiners.iter().position(|joiner| joiner.declared == declared) else {
            self.joiners.push(JoinerType { declared, schema });
            return self.joiners.len() - 1;
        };
        let known = &mut self.joiners[position].schema;
        *known = known.take().zip(schema).map(|(mut known, more)| {
            let new: Vec<_> =
                more.columns.into_iter().filter(|column| known.column(&column.name).is_none()).collect();
            known.columns.extend(new);
            known
        });
        position
    }

    /// Empty states and outputs for its handlers to write to.
    pub(super) fn workspace(&self) -> Workspace {
        let buffer = |(schema, stream): (&Arc<Schema>, &String)| {
            let copies = self.computation.copies.get(stream).cloned().unwrap_or_default();
            RefCell::new(OutputBuffer::new(schema.clone(), copies))
        };
        Workspace {
            states: self.states.iter().map(|state| RefCell::new(state.column())).collect(),
            outputs: self.outputs.iter().zip(&self.computation.outputs).map(buffer).collect(),
            timers: RefCell::default(),
            emitted: Cell::new(0),
            rejected: None,
        }
    }

    pub(crate) fn is_async(&self) -> bool {
        self.limit.is_some()
    }

    pub(crate) fn entry(&self, stream: &str) -> Option<&StreamHandler> {
        self.entries.iter().find(|entry| entry.route.stream == stream)
    }

    /// Rows of an input stream, with the key's columns under the key's own names too. No value is copied.
    pub(crate) fn with_key_columns(&self, stream: &str, rows: &RecordBatch) -> RecordBatch {
        let Some(fields) = self.computation.key_fields.get(stream) else { return rows.clone() };
        let names = self.computation.key.plain().columns.into_iter().map(|column| column.name);
        with_copies(rows, &fields.iter().cloned().zip(names).collect::<Vec<_>>())
    }

    pub(crate) fn has_batch_handler(&self) -> bool {
        self.entries.iter().any(StreamHandler::takes_batches)
    }
}

impl StreamHandler {
    pub(crate) fn takes_batches(&self) -> bool {
        self.handler.info.params[0].ty.kind == ParamKind::Batch
    }

    /// The window that its rows are added to, if they are.
    pub(crate) fn fed_window(&self) -> Option<&WindowRoute> {
        self.route.window.as_ref().filter(|_| self.handler.info.params[0].ty.kind == ParamKind::Message)
    }

    /// The columns that the first parameter reads; `None` if it takes whatever there is, or reads by position. So it
    /// is beside a `Late` handler, which may need other columns, and for rows that wait, which a later program may read.
    #[cfg(feature = "companion")]
    pub(crate) fn columns(&self) -> Option<Schema> {
        let row = self.handler.info.params[0].ty.row?;
        (!row.positional && self.late.is_none() && self.route.order.is_none()).then(|| row.schema())
    }
}

fn route(computation: &Computation, stream: &str, targets: Vec<ParamTarget>) -> Route {
    let barred = |produced: &String| {
        let parents = computation.dependencies.get(produced).map_or(&[][..], Vec::as_slice);
        (!parents.iter().any(|parent| parent == stream)).then(|| {
            let parents: Vec<_> = parents.iter().map(String::as_str).chain([stream]).collect();
            format!(
                "`{produced}` may not derive from `{stream}`; to allow it, write \
                 `streams_dependency = {{{produced} = [{}]}}` in the spec",
                parents.join("; ")
            )
        })
    };
    let one_parent = computation.kind.is_swift() && !computation.relaxed_batching;
    Route {
        stream: stream.to_owned(),
        inputs: computation.inputs.clone(),
        targets,
        barred_outputs: computation.outputs.iter().map(barred).collect(),
        barred_timers: computation.timers.iter().map(|timer| barred(&timer.id)).collect(),
        barred_merges: one_parent.then(|| {
            "a Swift computation's row has exactly one parent: emit through `PerRow<Output<_>>`, or in a Swift map \
             set `allow_batching_with_relaxed_guarantees` in its parameters"
                .to_owned()
        }),
        in_source: !computation.sources.is_empty(),
        key: computation.key.clone(),
        has_renamed_key: computation.key_fields.contains_key(stream),
        window: None,
        order: None,
    }
}
