//! Choices that are made before a test's pipeline starts.

use std::collections::BTreeMap;
use std::fmt;

use arrow::array::RecordBatch;
use flow_core::row::{FlowRow, Payload};
use flow_core::schema::Absent;

use super::memory::SharedBatches;
use super::names::{Declared, NameKind, Scope};
use super::rows::{beside, to_batch};
use super::{CLOCK_START, Seconds, TestComputation, TestPipeline, TestSpec, definition, link, or_fail};
use crate::engine::Job;
use crate::operator::{Definition, Handlers, Pipeline};

/// Gives a joined table's path and rows, once the spec has been read.
type TableRows = Box<dyn FnOnce(&Pipeline) -> Result<(String, RecordBatch), String>>;

/// Sets up a [`TestPipeline`].
#[must_use]
pub struct TestPipelineBuilder {
    definition: Definition,
    tables: Vec<TableRows>,
    workers: usize,
    now: u64,
    keeps_rejects: bool,
}

impl TestPipeline {
    /// Starts a pipeline from `Handlers::all()`, or from the text of a spec file: `include_str!("../pipeline.yson")`.
    #[track_caller]
    #[must_use]
    pub fn new(spec: impl TestSpec) -> Self {
        Self::builder(spec).start()
    }

    /// As [`new`](Self::new), with a choice of handlers, joined tables and more.
    pub fn builder(spec: impl TestSpec) -> TestPipelineBuilder {
        let (definition, now) = (definition(spec), CLOCK_START.as_secs());
        TestPipelineBuilder { definition, tables: Vec::new(), workers: 0, now, keeps_rejects: false }
    }
}

impl TestPipelineBuilder {
    /// Uses only these handlers.
    pub fn handlers(mut self, handlers: Handlers) -> Self {
        self.definition.handlers = handlers;
        self
    }

    /// Gives a parameter or a bound, as `--set` does: `"count.limit=5"`.
    #[track_caller]
    pub fn set(mut self, setting: &str) -> Self {
        self.definition.settings.push(or_fail(setting.parse()));
        self
    }

    /// Gives one computation in place of the whole pipeline. Of the choices here, it takes the handlers and the settings.
    #[track_caller]
    #[must_use]
    pub fn computation(self, id: &str) -> TestComputation {
        TestComputation::of(link(&self.definition), id)
    }

    /// Adds keys and their rows to the joined table that `T` is for. A table that gets none is empty.
    #[track_caller]
    pub fn table<K: Payload, T: FlowRow>(self, rows: impl IntoIterator<Item = (K, T)>) -> Self {
        self.add_table(None, rows)
    }

    /// Adds keys and their rows to a joined table.
    #[track_caller]
    pub fn table_of<K: Payload, T: FlowRow>(
        self,
        table: &str,
        rows: impl IntoIterator<Item = (K, T)>,
    ) -> Self {
        self.add_table(Some(table.to_owned()), rows)
    }

    /// Runs handlers on this many threads, rather than on the test's own. The rows are the same.
    pub fn workers(self, workers: usize) -> Self {
        Self { workers, ..self }
    }

    /// Sets bad rows aside for [`TestPipeline::rejects`], as `--rejects` does. Otherwise the first fails the test.
    pub fn keep_rejects(self) -> Self {
        Self { keeps_rejects: true, ..self }
    }

    /// Starts the clock here, rather than at [`CLOCK_START`].
    pub fn now(self, time: impl Seconds) -> Self {
        Self { now: time.seconds(), ..self }
    }

    /// Checks the handlers against the spec, and starts the pipeline.
    #[track_caller]
    #[must_use]
    pub fn start(self) -> TestPipeline {
        let pipeline = link(&self.definition);
        let refusals = pipeline.spec.refusals_when_embedded();
        assert!(
            !refusals.has_errors(),
            "the spec needs a cluster\n\n{}",
            refusals.render(&pipeline.source, false)
        );

        let mut tables = BTreeMap::<String, SharedBatches>::new();
        for rows in self.tables {
            let (path, batch) = or_fail(rows(&pipeline));
            tables.entry(path).or_default().batches().push(batch);
        }
        let joiners = pipeline.spec.computations.iter().flat_map(|computation| &computation.joiners);
        let tables = joiners
            .map(|joiner| {
                (joiner.name.clone(), tables.entry(joiner.path.clone()).or_default().input(&joiner.name))
            })
            .collect();
        let job = Job { tables, workers: self.workers, ..Job::default() };
        TestPipeline::start(pipeline, job, self.now, self.keeps_rejects)
    }

    #[track_caller]
    fn add_table<K: Payload, T: FlowRow>(
        mut self,
        name: Option<String>,
        rows: impl IntoIterator<Item = (K, T)>,
    ) -> Self {
        let (keys, values): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
        let (keys, values) =
            (or_fail(to_batch(keys, None, Absent::Null)), or_fail(to_batch(values, None, Absent::Null)));
        let (row, is_positional) = (T::INFO, K::INFO.is_some_and(|key| key.positional));
        self.tables.push(Box::new(move |pipeline| {
            let Declared { computation, name } =
                Scope::whole(pipeline).find(Some(row), NameKind::Table, name.as_deref())?;
            let joiner = computation.joiners.iter().find(|joiner| joiner.name == name);
            let joiner = joiner.expect("the name is a joiner's");
            let key = joiner.key_override.as_ref().unwrap_or(&computation.key);
            let keys = if is_positional { key.from_positions(&keys)? } else { keys };
            Ok((joiner.path.clone(), beside(&keys, &values).map_err(|error| error.to_string())?))
        }));
        self
    }
}

impl fmt::Debug for TestPipelineBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TestPipelineBuilder")
            .field("handlers", &self.definition.handlers)
            .finish_non_exhaustive()
    }
}
