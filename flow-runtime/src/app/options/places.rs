//! The inputs and outputs of a run.

use std::ffi::{OsStr, OsString};
use std::sync::Arc;

use flow_core::row::{FlowRow, Payload};

use super::RunOptions;
use crate::app::channel::{ReceiveQueue, RowReceiver, RowSender, SendQueue};
use crate::connector::{
    BoxError, CustomLocation, Next, PartitionedSource, Sink, Source, SourceContext, SourceRows,
};

/// Makes the location of a value, once it is known what to call it.
type Attach = Box<dyn FnOnce(&str) -> CustomLocation + Send>;

pub(in crate::app) enum InputPlace {
    Address(OsString),
    Value(Attach),
    Sender(Arc<SendQueue>),
}

pub(in crate::app) enum OutputPlace {
    Address(OsString),
    Value(Attach),
    Receiver(Arc<ReceiveQueue>),
}

impl RunOptions {
    /// Reads an input or a joined table from a file, directory, glob or address. Repeat a name to read several places.
    pub fn input(self, name: &str, place: impl AsRef<OsStr>) -> Self {
        self.with_input(name, InputPlace::Address(place.as_ref().to_owned()))
    }

    /// Reads an input or a joined table from a source of your own.
    ///
    /// Checkpoints tell several sources of one input apart by their order here.
    pub fn source(self, name: &str, source: impl Source) -> Self {
        self.with_input(name, InputPlace::Value(Box::new(|id| CustomLocation::source(id, source))))
    }

    /// As [`source`](Self::source), for one that has partitions.
    pub fn partitioned_source(self, name: &str, source: impl PartitionedSource) -> Self {
        self.with_input(
            name,
            InputPlace::Value(Box::new(|id| CustomLocation::partitioned_source(id, source))),
        )
    }

    /// Takes these rows as a joined table, or as a whole input. A resumed run must give an input the same rows.
    pub fn rows<T: FlowRow>(self, name: &str, rows: impl IntoIterator<Item = T>) -> Self {
        self.source(name, GivenRows(Some(rows.into_iter().collect())))
    }

    /// Makes the sender that gives an input its rows. The input can have no other place.
    ///
    /// `T` must have every column that the pipeline reads, or the start fails with
    /// [`RowType`](crate::ErrorKind::RowType). Rows that are sent before the start wait for it.
    pub fn sender<T: FlowRow + 'static>(&mut self, name: &str) -> RowSender<T> {
        let (sender, queue) = RowSender::new(name);
        self.queues.0.senders.push(queue.clone());
        self.inputs.push((name.to_owned(), InputPlace::Sender(queue)));
        sender
    }

    /// Writes a stream to a file, directory or address; or a state, as it is when the run ends.
    pub fn output(self, name: &str, place: impl AsRef<OsStr>) -> Self {
        self.with_output(Some(name), OutputPlace::Address(place.as_ref().to_owned()))
    }

    /// Writes a stream or a state to a sink of your own.
    pub fn sink(self, name: &str, sink: impl Sink) -> Self {
        self.with_output(Some(name), OutputPlace::Value(Box::new(|id| CustomLocation::sink(id, sink))))
    }

    /// Makes the receiver of a stream's rows, or of a state's when the run ends. A name can have one receiver.
    ///
    /// `T` may have any of the columns, or be [`AnyRow`](crate::AnyRow). If it has others, the start fails with
    /// [`RowType`](crate::ErrorKind::RowType).
    pub fn receiver<T: Payload>(&mut self, name: &str) -> RowReceiver<T> {
        self.add_receiver(Some(name))
    }

    /// Writes a stream's output into `key=value` directories, by the values of these columns.
    pub fn partition_by(mut self, name: &str, columns: impl IntoIterator<Item: Into<String>>) -> Self {
        self.partitions.push((name.to_owned(), columns.into_iter().map(Into::into).collect()));
        self
    }

    /// Records bad rows in this place and goes on, rather than fail at the first.
    pub fn rejects(self, place: impl AsRef<OsStr>) -> Self {
        self.with_output(None, OutputPlace::Address(place.as_ref().to_owned()))
    }

    /// As [`rejects`](Self::rejects), but they go to a receiver. The columns are `input`, `location` and `reason`, which
    /// are text, and `raw`, which is bytes.
    pub fn rejects_receiver<T: Payload>(&mut self) -> RowReceiver<T> {
        self.add_receiver(None)
    }

    fn add_receiver<T: Payload>(&mut self, name: Option<&str>) -> RowReceiver<T> {
        let (receiver, queue) = RowReceiver::new(name.unwrap_or("rejects"));
        self.queues.0.receivers.push(queue.clone());
        self.outputs.push((name.map(str::to_owned), OutputPlace::Receiver(queue)));
        receiver
    }

    fn with_input(mut self, name: &str, place: InputPlace) -> Self {
        self.inputs.push((name.to_owned(), place));
        self
    }

    fn with_output(mut self, name: Option<&str>, place: OutputPlace) -> Self {
        self.outputs.push((name.map(str::to_owned), place));
        self
    }
}

struct GivenRows(Option<SourceRows>);

impl Source for GivenRows {
    /// The one position is after all the rows.
    type Position = bool;

    fn open(&mut self, from: Option<bool>, _: &SourceContext) -> Result<(), BoxError> {
        self.0.take_if(|_| from.is_some());
        Ok(())
    }

    fn read(&mut self, _: &SourceContext) -> Result<Next<bool>, BoxError> {
        Ok(self.0.take().map_or(Next::End, |rows| Next::Rows(rows, true)))
    }
}
