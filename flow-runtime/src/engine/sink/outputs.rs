//! All outputs of a run, and which rows go to which.

use std::sync::Arc;

use arrow::array::RecordBatch;
use flow_core::schema::Schema;

use super::sorted_runs::Emit;
use super::writer::OutputWriter;
use crate::connector::RunLink;
use crate::connector::output::Delivery;
use crate::disk::Disk;
use crate::engine::job::{Content, JobOutput, OpenSink};
use crate::engine::pool::Threads;
use crate::error::Error;

pub(crate) struct Outputs(pub Vec<Arc<OutputWriter>>);

impl Outputs {
    pub(crate) fn all(&self) -> impl Iterator<Item = &Arc<OutputWriter>> {
        self.0.iter()
    }

    pub(crate) fn of_stream(&self, id: &str) -> impl Iterator<Item = &Arc<OutputWriter>> {
        self.all().filter(move |writer| matches!(&writer.content, Content::Stream(name) if name == id))
    }

    pub(crate) fn write_rejects(&self, rows: &RecordBatch) -> Result<(), Error> {
        let mut writers = self.all().filter(|writer| writer.content == Content::Rejects);
        writers.try_for_each(|writer| writer.push(rows))
    }

    /// Those that are written all along, each with how many earlier ones have the same content.
    pub(crate) fn continuous(&self) -> impl Iterator<Item = (&Arc<OutputWriter>, usize)> {
        let writers = self.all().enumerate().filter(|(_, it)| !matches!(it.content, Content::State { .. }));
        writers.map(|(at, writer)| {
            (writer, self.0[..at].iter().filter(|it| it.content == writer.content).count())
        })
    }
}

/// Writes the rows that `read` emits as one table, and returns how many there were.
pub(crate) fn write_table(
    name: &str,
    schema: Schema,
    open: OpenSink,
    disk: Arc<dyn Disk>,
    read: impl FnOnce(Emit<'_>) -> Result<(), Error>,
) -> Result<u64, Error> {
    let content = Content::State { computation: String::new(), state: name.to_owned() };
    let output = JobOutput { content, place: format!("the output of `{name}`"), open };
    let threads = Threads::start(1)?;
    let (run, notify) = (RunLink::default(), Arc::default());
    let writer =
        OutputWriter::open(output, Some(schema), Delivery::Replace, disk, run, (threads.pool(), &notify))?;
    read(&mut |batch| writer.push(&batch))?;
    writer.stage(0)?.map_or(Ok(()), |staged| staged.publish())?;
    Ok(writer.report().rows)
}
