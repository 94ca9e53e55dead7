//! A pipeline's graph with its names turned into numbers. It does not change during a run.

use std::sync::Arc;

use flow_core::check::ParamKind;
use flow_core::schema::{Column, ColumnType, Schema};
use flow_core::spec::{Computation, TimeType};
use flow_core::time::seconds_up;

use crate::engine::ids::{ByNode, ByStream, ByWatermark, NodeId, StreamId, WatermarkId};
use crate::engine::state_table::{StateForm, StateTable};
use crate::engine::store::{KeyCodec, LookupJoin, LookupTable, StoreLayout};
use crate::error::Error;
use crate::operator::{Pipeline, Program, StateType};

pub(crate) struct Plan {
    pub streams: ByStream<PlannedStream>,
    pub nodes: ByNode<Node>,
    /// The names that checkpoints store watermarks under: the streams', and then each node's timers' and visitors'.
    pub watermark_names: ByWatermark<String>,
}

pub(crate) struct PlannedStream {
    pub id: Arc<str>,
    /// It is `None` when only the input says what the columns are.
    pub schema: Option<Schema>,
    pub producer: Option<NodeId>,
    pub consumers: Vec<NodeId>,
}

/// A computation.
pub(crate) struct Node {
    pub spec: Computation,
    /// A passthrough has none.
    pub program: Option<Arc<Program>>,
    pub inputs: Vec<StreamId>,
    pub outputs: Vec<StreamId>,
    /// The watermark of each of its timer streams, and then of each of its visitors.
    pub own_watermarks: Vec<WatermarkId>,
    /// The columns that state is kept by: the plain ones of the key or, in a source, the partition.
    pub key: Schema,
    pub layout: Arc<StoreLayout>,
    pub shards: usize,
    pub is_ordered: bool,
    /// The columns to read from its source, if it has one and they are known.
    pub source_schema: Option<Schema>,
    /// They are in the order of [`Program::joiners`].
    pub joins: Vec<LookupJoin>,
}

impl Plan {
    pub(crate) fn new(pipeline: &Pipeline, workers: usize) -> Result<Self, Error> {
        let computations: ByNode<_> = pipeline.spec.computations.iter().collect();
        let readers = |id| computations.entries().filter(move |(_, it)| it.inputs.contains(id));
        let streams: ByStream<_> = (pipeline.spec.streams.iter())
            .map(|stream| PlannedStream {
                id: stream.id.as_str().into(),
                schema: pipeline.linked.schemas.get(&stream.id).cloned(),
                producer: computations.find(|it| it.outputs.contains(&stream.id)),
                consumers: readers(&stream.id).map(|(node, _)| node).collect(),
            })
            .collect();
        let watermark_names = streams.iter().map(|stream| stream.id.to_string()).collect();
        let mut plan = Self { streams, nodes: ByNode::from_iter([]), watermark_names };
        for (spec, program) in computations.iter().zip(pipeline.programs()?) {
            let node = plan.node(spec, program, pipeline, workers)?;
            plan.nodes.push(node);
        }
        plan.share_tables()?;
        Ok(plan)
    }

    pub(crate) fn stream(&self, id: &str) -> Option<StreamId> {
        self.streams.find(|stream| *stream.id == *id)
    }

    pub(crate) fn node_named(&self, id: &str) -> Result<NodeId, Error> {
        let found = self.nodes.find(|node| node.spec.id == id);
        found.ok_or_else(|| Error::Usage(format!("the spec has no computation `{id}`")))
    }

    /// The watermark of a stream that `node` reads, keeps or emits.
    pub(crate) fn watermark(&self, node: &Node, id: &str) -> Option<WatermarkId> {
        let own = own_streams(&node.spec).position(|own| own == id);
        own.map(|at| node.own_watermarks[at]).or_else(|| self.stream(id).map(Into::into))
    }

    /// Whether what `node` emits can reach a table that another computation looks rows up in.
    pub(crate) fn feeds_a_table(&self, node: NodeId) -> bool {
        let reached = self.reached_from(node);
        let fills = |writer: NodeId| {
            // A reader that this node also feeds gains nothing if the node goes first.
            let is_read_elsewhere = |table: &Arc<LookupTable>| {
                let mut others = self.nodes.entries().filter(|(other, _)| !reached.contains(other));
                others.any(|(_, other)| other.joins.iter().any(|join| Arc::ptr_eq(&join.table, table)))
            };
            self.nodes[writer].layout.mirrors.iter().any(|(_, table)| is_read_elsewhere(table))
        };
        reached.iter().copied().any(fills)
    }

    pub(super) fn reached_from(&self, node: NodeId) -> Vec<NodeId> {
        let mut reached = vec![node];
        let mut next = 0;
        while let Some(&node) = reached.get(next) {
            for &consumer in
                self.nodes[node].outputs.iter().flat_map(|&stream| &self.streams[stream].consumers)
            {
                if !reached.contains(&consumer) {
                    reached.push(consumer);
                }
            }
            next += 1;
        }
        reached
    }

    fn node(
        &mut self,
        spec: &Computation,
        program: Option<Arc<Program>>,
        pipeline: &Pipeline,
        workers: usize,
    ) -> Result<Node, Error> {
        let numbers = |ids: &[String]| ids.iter().filter_map(|id| self.stream(id)).collect::<Vec<_>>();
        let inputs = numbers(&spec.inputs);
        let key = match &program {
            None => Schema::default(),
            Some(_) if spec.kind.is_source() => Schema::new(vec![Column::new("partition", ColumnType::Utf8)]),
            Some(_) => self.marked(spec.key.plain(), spec, &inputs),
        };
        let codec_of = |key: &Schema| {
            KeyCodec::new(key).map_err(|reason| Error::Failed(format!("computation `{}`: {reason}", spec.id)))
        };
        let joins = (program.iter().flat_map(|program| &program.joiners))
            .map(|joiner| {
                let declared = &spec.joiners[joiner.declared];
                let key =
                    self.marked(declared.key_override.as_ref().unwrap_or(&spec.key).plain(), spec, &inputs);
                let codec = codec_of(&key)?;
                let table = Arc::new(LookupTable::new(&key, joiner.schema.as_ref()));
                Ok(LookupJoin { declared: declared.clone(), codec, table })
            })
            .collect::<Result<_, Error>>()?;
        // One thread keeps all the calls of an `async` computation in flight.
        let spreads = program.as_ref().is_some_and(|it| !it.has_batch_handler() && !it.is_async())
            && !spec.kind.is_source();
        let layout = StoreLayout {
            computation: spec.id.clone(),
            codec: codec_of(&key)?,
            states: program.iter().flat_map(|it| &it.states).map(|state| state.name.clone()).collect(),
            timers: spec.timers.iter().map(|timer| (timer.id.clone(), timer.deduplicate)).collect(),
            mirrors: Vec::new(),
        };
        Ok(Node {
            spec: spec.clone(),
            program,
            inputs,
            outputs: numbers(&spec.outputs),
            own_watermarks: own_streams(spec)
                .map(|id| self.watermark_names.push(format!("{}/{id}", spec.id)))
                .collect(),
            layout: Arc::new(layout),
            key,
            shards: if spreads { workers.max(1) } else { 1 },
            is_ordered: spec.is_ordered(),
            source_schema: pipeline.linked.sources.get(&spec.id).cloned(),
            joins,
        })
    }

    /// Gives the key's columns the marks that they have in every input, so that a text key is written as text.
    fn marked(&self, mut key: Schema, reader: &Computation, inputs: &[StreamId]) -> Schema {
        for column in &mut key.columns {
            let in_input = |&input: &StreamId| {
                let stream = &self.streams[input];
                let position = reader.key.plain().position(&column.name);
                let field = position.and_then(|position| reader.key_fields.get(&*stream.id)?.get(position));
                stream.schema.as_ref()?.column(field.unwrap_or(&column.name))
            };
            let found: Vec<_> = inputs.iter().map(in_input).collect();
            let all =
                |mark: fn(&Column) -> bool| !found.is_empty() && found.iter().all(|it| it.is_some_and(mark));
            (column.text, column.unix_time) = (all(|it| it.text), all(|it| it.unix_time));
        }
        key
    }

    /// Makes each state that some computation looks rows up in keep that one's table up to date.
    fn share_tables(&mut self) -> Result<(), Error> {
        let joins: Vec<_> = self.nodes.iter().flat_map(|node| node.joins.clone()).collect();
        for join in joins {
            for writer in self.nodes.iter_mut() {
                let declared =
                    writer.spec.states.iter().find(|it| it.path.as_ref() == Some(&join.declared.path));
                let Some(state) = declared.and_then(|declared| writer.state(&declared.name)) else {
                    continue;
                };
                if !writer.layout.codec.agrees_with(&join.codec) {
                    return Err(Error::Failed(format!(
                        "`{}` looks rows up in {}, whose writer `{}` has a key of other types; make the two keys \
                         alike, with `join_on.key_schema_override` if need be",
                        join.declared.name, join.declared.path, writer.spec.id
                    )));
                }
                let layout = Arc::get_mut(&mut writer.layout).expect("no store has been made yet");
                layout.mirrors.push((state, join.table.clone()));
            }
        }
        Ok(())
    }
}

/// The streams that never leave a computation.
fn own_streams(spec: &Computation) -> impl Iterator<Item = &String> {
    spec.timers.iter().map(|it| &it.id).chain(spec.visitors.iter().map(|it| &it.id))
}

impl Node {
    /// Whether its rows take their event time from a column, by an assigner or by `#[flow(event_time)]`.
    pub(crate) fn reads_event_times(&self) -> bool {
        let handlers = self.program.iter().flat_map(|program| &program.entries);
        let mut params = handlers.flat_map(|entry| entry.handler.info.params);
        self.spec.assigner.is_some()
            || params.any(|param| {
                let sets_a_time = param.ty.kind == ParamKind::Output || self.spec.kind.is_source();
                sets_a_time && param.ty.row.is_some_and(|row| row.event_time.is_some())
            })
    }

    pub(crate) fn is_async(&self) -> bool {
        self.concurrency().is_some()
    }

    /// How many calls it may have in flight, if its handlers are `async`.
    pub(crate) fn concurrency(&self) -> Option<usize> {
        Some(self.program.as_ref()?.limit.as_ref()?.concurrency)
    }

    pub(crate) fn has_batch_handler(&self) -> bool {
        self.program.as_ref().is_some_and(|program| program.has_batch_handler())
    }

    /// The states that its handlers use.
    pub(crate) fn states(&self) -> &[StateType] {
        self.program.as_ref().map_or(&[], |program| &program.states)
    }

    /// Whether anything is kept for a key.
    pub(crate) fn is_keyed(&self) -> bool {
        self.program.as_ref().is_some_and(|it| !it.states.is_empty() || !self.spec.timers.is_empty())
    }

    pub(crate) fn state(&self, name: &str) -> Option<usize> {
        self.layout.states.iter().position(|state| state == name)
    }

    /// A state's number and fields. One that is declared and that no handler uses has neither.
    pub(crate) fn state_schema(&self, name: &str) -> Result<(Option<usize>, Schema), Error> {
        if !self.spec.states.iter().any(|state| state.name == name) {
            return Err(Error::Usage(format!("`{}` has no state `{name}`", self.spec.id)));
        }
        let number = self.state(name);
        Ok((number, number.map(|number| self.states()[number].schema.clone()).unwrap_or_default()))
    }

    /// How one of its states is written out.
    pub(crate) fn state_table(&self, name: &str) -> Result<StateTable, Error> {
        StateTable::new(&self.key, &self.state_schema(name)?.1, self.state_form(name))
    }

    pub(crate) fn state_form(&self, name: &str) -> StateForm {
        let state = self.states().iter().find(|state| state.name == name);
        let (collection, ttl) = state.map_or((None, None), |state| (state.collection, state.ttl));
        StateForm::new(self.spec.keeps_windows_in(name), collection, ttl.is_some())
    }

    /// If this input's rows are late only when they miss their windows, the inputs whose watermarks close those.
    pub(crate) fn window_watches(&self, input: StreamId) -> Option<Vec<StreamId>> {
        if self.is_ordered {
            return None;
        }
        let name = &self.spec.inputs[self.inputs.iter().position(|&it| it == input)?];
        let window = self.program.as_ref()?.entry(name)?.fed_window()?;
        Some(window.watched.iter().map(|&position| self.inputs[position]).collect())
    }

    pub(crate) fn has_wall_clock(&self, timer: usize) -> bool {
        self.spec.timers[timer].time_type != TimeType::Event
    }

    /// Nothing is in flight between steps, so every system watermark is the clock, and only delays remain.
    pub(crate) fn wall_clock_delay(&self, timer: usize) -> u64 {
        let stream = &self.spec.timers[timer];
        let delays = stream.watches.iter().filter(|_| stream.time_type == TimeType::System);
        delays.map(|(_, delay)| seconds_up(*delay)).max().unwrap_or(0)
    }
}
