//! A pipeline's graph with its names turned into numbers. It does not change during a run.

use std::sync::Arc;

use flow_core::schema::{Column, ColumnType, Schema};
use flow_core::spec::{Computation, TimeType};

use super::keys::KeyCodec;
use super::schedule::{self, Pass};
use super::table::{Join, Table};
use crate::error::Error;
use crate::operator::{Pipeline, Program};

pub(super) struct Plan {
    pub streams: Vec<Stream>,
    pub nodes: Vec<Node>,
    /// The name of everything that has a watermark: the streams, and then each node's timers and visitors.
    pub clocks: Vec<String>,
    pub passes: Vec<Pass>,
    /// Whether a step must end everywhere before the next begins anywhere.
    pub stepwise: bool,
}

pub(super) struct Stream {
    pub id: Arc<str>,
    /// `None` when only the input says what the columns are.
    pub schema: Option<Schema>,
    pub producer: Option<usize>,
    pub consumers: Vec<usize>,
}

/// A computation.
pub(super) struct Node {
    pub spec: Computation,
    /// `None` for a passthrough.
    pub program: Option<Arc<Program>>,
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
    /// Where its timer streams, and after them its visitors, stand among [`Plan::clocks`].
    pub first_clock: usize,
    /// The columns that state is kept by: the plain ones of the key or, in a source, the partition.
    pub key: Schema,
    pub codec: KeyCodec,
    pub shards: usize,
    /// The columns to read from its source, if it has one and they are known.
    pub source_schema: Option<Schema>,
    /// In the order of [`Program::joiners`].
    pub joins: Vec<Join>,
    /// Its states that others look rows up in.
    pub shared: Vec<(usize, Arc<Table>)>,
}

impl Plan {
    pub(super) fn new(pipeline: &Pipeline, workers: usize) -> Result<Self, Error> {
        let computations = &pipeline.spec.computations;
        let streams: Vec<_> = (pipeline.spec.streams.iter())
            .map(|stream| Stream {
                id: stream.id.as_str().into(),
                schema: pipeline.linked.schemas.get(&stream.id).cloned(),
                producer: computations.iter().position(|it| it.outputs.contains(&stream.id)),
                consumers: (0..computations.len())
                    .filter(|&it| computations[it].inputs.contains(&stream.id))
                    .collect(),
            })
            .collect();
        let clocks = streams.iter().map(|stream| stream.id.to_string()).collect();
        let mut plan = Self { streams, nodes: Vec::new(), clocks, passes: Vec::new(), stepwise: false };
        for (spec, program) in computations.iter().zip(pipeline.programs()?) {
            let node = plan.node(spec, program, pipeline, workers)?;
            let local = spec.timers.iter().map(|it| &it.id).chain(spec.visitors.iter().map(|it| &it.id));
            plan.clocks.extend(local.map(|id| format!("{}/{id}", spec.id)));
            plan.nodes.push(node);
        }
        plan.share_tables()?;
        plan.passes = schedule::passes(&plan)?;
        let revisits = |pass: &Pass| plan.passes.iter().filter(|other| other.node == pass.node).count() > 1;
        plan.stepwise =
            plan.passes.iter().any(revisits) || computations.iter().any(|it| !it.read_delays.is_empty());
        Ok(plan)
    }

    pub(super) fn stream(&self, id: &str) -> Option<usize> {
        self.streams.iter().position(|stream| *stream.id == *id)
    }

    pub(super) fn node_named(&self, id: &str) -> Result<usize, Error> {
        let found = self.nodes.iter().position(|node| node.spec.id == id);
        found.ok_or_else(|| Error::Usage(format!("the spec has no computation `{id}`")))
    }

    /// Where a stream that `node` reads, keeps or emits stands among the clocks.
    pub(super) fn clock(&self, node: &Node, id: &str) -> Option<usize> {
        let mut local =
            node.spec.timers.iter().map(|it| &it.id).chain(node.spec.visitors.iter().map(|it| &it.id));
        local.position(|local| local == id).map(|at| node.first_clock + at).or_else(|| self.stream(id))
    }

    /// Whether what `node` emits can reach a table that another computation looks rows up in.
    pub(super) fn feeds_a_table(&self, node: usize) -> bool {
        let reached = self.reached_from(node);
        let fills = |writer: usize| {
            // A reader that this node also feeds gains nothing if the node goes first.
            let is_read_elsewhere = |table: &Arc<Table>| {
                let mut others = self.nodes.iter().enumerate().filter(|(other, _)| !reached.contains(other));
                others.any(|(_, other)| other.joins.iter().any(|join| Arc::ptr_eq(&join.table, table)))
            };
            self.nodes[writer].shared.iter().any(|(_, table)| is_read_elsewhere(table))
        };
        reached.iter().copied().any(fills)
    }

    fn reached_from(&self, node: usize) -> Vec<usize> {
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
        &self,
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
            Some(_) => self.marked(spec.key.plain(), &inputs),
        };
        let codec_of = |key: &Schema| {
            KeyCodec::new(key).map_err(|reason| Error::Failed(format!("computation `{}`: {reason}", spec.id)))
        };
        let joins = (program.iter().flat_map(|program| &program.joiners))
            .map(|joiner| {
                let declared = &spec.joiners[joiner.declared];
                let key = self.marked(declared.key_override.as_ref().unwrap_or(&spec.key).plain(), &inputs);
                let codec = codec_of(&key)?;
                let table = Arc::new(Table::new(&key, joiner.schema.as_ref()));
                Ok(Join { declared: declared.clone(), codec, table })
            })
            .collect::<Result<_, Error>>()?;
        let spreads = program.as_ref().is_some_and(|it| !it.has_batch_handler()) && !spec.kind.is_source();
        Ok(Node {
            spec: spec.clone(),
            program,
            inputs,
            outputs: numbers(&spec.outputs),
            first_clock: self.clocks.len(),
            codec: codec_of(&key)?,
            key,
            shards: if spreads { workers.max(1) } else { 1 },
            source_schema: pipeline.linked.sources.get(&spec.id).cloned(),
            joins,
            shared: Vec::new(),
        })
    }

    /// Gives the key's columns the marks that they have in every input, so that a text key is written as text.
    fn marked(&self, mut key: Schema, inputs: &[usize]) -> Schema {
        for column in &mut key.columns {
            let in_input = |&input: &usize| self.streams[input].schema.as_ref()?.column(&column.name);
            let found: Vec<_> = inputs.iter().map(in_input).collect();
            let all =
                |mark: fn(&Column) -> bool| !found.is_empty() && found.iter().all(|it| it.is_some_and(mark));
            (column.text, column.unix_time) = (all(|it| it.text), all(|it| it.unix_time));
        }
        key
    }

    fn share_tables(&mut self) -> Result<(), Error> {
        let joins: Vec<_> = self.nodes.iter().flat_map(|node| node.joins.clone()).collect();
        for join in joins {
            for writer in &mut self.nodes {
                let declared =
                    writer.spec.states.iter().find(|it| it.path.as_ref() == Some(&join.declared.path));
                let Some(state) = declared.and_then(|declared| writer.state(&declared.name)) else {
                    continue;
                };
                if !writer.codec.agrees_with(&join.codec) {
                    return Err(Error::Failed(format!(
                        "`{}` looks rows up in {}, whose writer `{}` has a key of other types; make the two keys \
                         alike, with `join_on.key_schema_override` if need be",
                        join.declared.name, join.declared.path, writer.spec.id
                    )));
                }
                writer.shared.push((state, join.table.clone()));
            }
        }
        Ok(())
    }
}

impl Node {
    /// Whether anything is kept for a key.
    pub(super) fn is_keyed(&self) -> bool {
        self.program.as_ref().is_some_and(|it| !it.states.is_empty() || !self.spec.timers.is_empty())
    }

    pub(super) fn state(&self, name: &str) -> Option<usize> {
        self.program.as_ref()?.states.iter().position(|state| state.name == name)
    }

    /// A state's number and fields. One that is declared and that no handler uses has neither.
    pub(super) fn state_schema(&self, name: &str) -> Result<(Option<usize>, Schema), Error> {
        if !self.spec.states.iter().any(|state| state.name == name) {
            return Err(Error::Usage(format!("`{}` has no state `{name}`", self.spec.id)));
        }
        let number = self.state(name);
        let schema =
            self.program.as_ref().zip(number).map(|(program, number)| program.states[number].schema.clone());
        Ok((number, schema.unwrap_or_default()))
    }

    pub(super) fn has_wall_clock(&self, timer: usize) -> bool {
        self.spec.timers[timer].time_type != TimeType::Event
    }

    /// Nothing is in flight between steps, so every system watermark is the clock, and only delays remain.
    pub(super) fn wall_clock_delay(&self, timer: usize) -> u64 {
        let stream = &self.spec.timers[timer];
        let delays = stream.watches.iter().filter(|_| stream.time_type == TimeType::System);
        delays.map(|(_, delay)| delay.as_secs()).max().unwrap_or(0)
    }
}
