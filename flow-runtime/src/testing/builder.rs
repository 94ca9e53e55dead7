//! Choices that are made before a test's pipeline starts.

use std::collections::BTreeMap;
use std::fmt;

use arrow::array::RecordBatch;
use flow_core::row::{FlowRow, RowError};
use flow_core::schema::Absent;

use super::memory::SharedBatches;
use super::names::{Declared, NameKind, Scope};
use super::rows::{beside, to_batch};
use super::{CLOCK_START, Seconds, TestPipeline, link, or_fail};
use crate::engine::Job;
use crate::operator::{Handlers, Pipeline};

/// Gives a joined table's path and rows, once the spec has been read.
type TableRows = Box<dyn FnOnce(&Pipeline) -> Result<(String, RecordBatch), String>>;

/// Sets up a [`TestPipeline`].
#[must_use]
pub struct TestPipelineBuilder {
    spec: Vec<u8>,
    handlers: Handlers,
    tables: Vec<TableRows>,
    workers: usize,
    now: u64,
    keeps_rejects: bool,
}

impl TestPipelineBuilder {
    pub(super) fn new(spec: Vec<u8>) -> Self {
        Self {
            spec,
            handlers: Handlers::all(),
            tables: Vec::new(),
            workers: 0,
            now: CLOCK_START.as_secs(),
            keeps_rejects: false,
        }
    }

    /// Uses only these handlers.
    pub fn handlers(self, handlers: Handlers) -> Self {
        Self { handlers, ..self }
    }

    /// Adds keys and their rows to the joined table that `T` is for. A table that gets none is empty.
    #[track_caller]
    pub fn table<K: FlowRow, T: FlowRow>(self, rows: impl IntoIterator<Item = (K, T)>) -> Self {
        self.add_table(None, rows)
    }

    /// Adds keys and their rows to a joined table.
    #[track_caller]
    pub fn table_of<K: FlowRow, T: FlowRow>(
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
        let pipeline = link(&self.spec, self.handlers);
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
    fn add_table<K: FlowRow, T: FlowRow>(
        mut self,
        name: Option<String>,
        rows: impl IntoIterator<Item = (K, T)>,
    ) -> Self {
        let (keys, values): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
        let batch = || -> Result<_, RowError> {
            beside(&to_batch(keys, None, Absent::Null)?, &to_batch(values, None, Absent::Null)?)
        };
        let (batch, row) = (or_fail(batch()), T::INFO);
        self.tables.push(Box::new(move |pipeline| {
            let Declared { computation, name } =
                Scope::whole(pipeline).find_for(Some(row), NameKind::Table, name.as_deref())?;
            let joiner = computation.joiners.iter().find(|joiner| joiner.name == name);
            Ok((joiner.expect("the name is a joiner's").path.clone(), batch))
        }));
        self
    }
}

impl fmt::Debug for TestPipelineBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TestPipelineBuilder").field("handlers", &self.handlers).finish_non_exhaustive()
    }
}
