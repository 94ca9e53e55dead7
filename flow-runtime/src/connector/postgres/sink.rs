//! A table as an output: which transaction is open, and what to do when it is lost.

use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

use arrow::array::RecordBatch;
use flow_core::names::list;
use serde::{Deserialize, Serialize};

use super::address::TableAddress;
use super::connection::Connection;
use super::encode::RefusedRow;
use super::marker::Marker;
use super::spool::RowSpool;
use super::table::{TableName, definition};
use super::transaction::TableLoad;
use crate::connector::{BoxError, Delivery, Outage, Sink, SinkContext, SinkEncoder};

#[derive(Serialize, Deserialize)]
pub(super) struct TableReceipt {
    /// With its database.
    table: String,
    checkpoint: u64,
    commit_id: String,
    spool_checksum: u32,
}

pub(super) struct TableSink {
    address: TableAddress,
    writer: Option<TableWriter>,
}

impl TableSink {
    pub(super) fn new(address: TableAddress) -> Self {
        Self { address, writer: None }
    }

    fn writer(&mut self) -> &mut TableWriter {
        self.writer.as_mut().expect("a sink is opened first")
    }
}

impl Sink for TableSink {
    type Rows = Vec<RecordBatch>;
    type Receipt = TableReceipt;

    fn open(&mut self, context: &SinkContext) -> Result<SinkEncoder<Self::Rows>, BoxError> {
        self.writer = Some(TableWriter::open(&self.address, context)?);
        Ok(SinkEncoder::batches())
    }

    fn recover(&mut self, receipt: Option<TableReceipt>) -> Result<(), BoxError> {
        self.writer().recover(receipt)
    }

    fn write(&mut self, batches: Vec<RecordBatch>) -> Result<(), BoxError> {
        batches.iter().try_for_each(|batch| self.writer().write(batch))
    }

    fn prepare(&mut self, checkpoint: u64) -> Result<TableReceipt, BoxError> {
        self.writer().prepare(checkpoint)
    }

    fn commit(&mut self, receipt: TableReceipt) -> Result<(), BoxError> {
        self.writer().commit(&receipt)
    }
}

struct TableWriter {
    address: TableAddress,
    context: SinkContext,
    table: TableName,
    /// The columns that a missing table gets.
    definition: String,
    /// Only with a state directory.
    marker: Option<Marker>,
    /// The rows since the last commit.
    spool: Option<RowSpool>,
    /// Their transaction, unless it was lost. It comes before its connection, which waits for it to be dropped.
    load: Option<TableLoad>,
    connection: Option<Connection>,
}

impl TableWriter {
    fn open(address: &TableAddress, context: &SinkContext) -> Result<Self, BoxError> {
        let (schema, key) = (context.schema(), &address.key);
        if schema.columns.is_empty() {
            return Err(
                format!("nothing says which columns `{}` has; give it a schema", context.name()).into()
            );
        }
        if let Some(missing) = key.iter().find(|name| schema.column(name).is_none()) {
            let names = list(schema.columns.iter().map(|column| &column.name));
            return Err(format!(
                "the key's `{missing}` is no column of `{}`, which has {names}",
                context.name()
            )
            .into());
        }
        let (definition, mut connect) = (definition(schema, key)?, Connection::first(address));
        let (connection, table) = context.retry(|| {
            let connection = connect()?;
            let table = TableName::resolve(&connection, address)?;
            // A load of no rows finds the missing rights, columns and indexes before any input is read.
            if table.exists(&connection)? {
                connection.begin()?;
                TableLoad::begin(&connection, &table, schema.to_stored_arrow(), key)?.finish(&connection)?;
                connection.execute("ROLLBACK")?;
            } else if let Delivery::Durable { checkpoint: 1.., .. } = context.delivery() {
                tracing::warn!(
                    "{address} does not exist, and is created without the rows of `{}` that earlier runs wrote; if \
                     that is not meant, stop and check its name",
                    context.name()
                );
            }
            Ok((connection, table))
        })?;
        let marker = owner(context).zip(context.directory());
        let marker =
            marker.map(|(owner, at)| Marker::open(at, owner, context.name(), &address.database, &table));
        Ok(Self {
            address: address.clone(),
            context: context.clone(),
            table,
            definition,
            marker: marker.transpose()?,
            spool: None,
            load: None,
            connection: Some(connection),
        })
    }

    fn place(&self) -> String {
        format!("{} of the database {:?}", self.table.sql(), self.address.database)
    }

    fn recover(&mut self, receipt: Option<TableReceipt>) -> Result<(), BoxError> {
        let Some(marker) = &self.marker else { return Ok(()) };
        let (spool_path, receipt) =
            (marker.spool_path(), receipt.filter(|it| !marker.is_last(&it.commit_id)));
        match receipt {
            Some(receipt) if receipt.table != self.place() => Err(format!(
                "the last run was cut short while it wrote to {}; give that table again, so that its rows are not lost",
                receipt.table
            )
            .into()),
            Some(receipt) => {
                let shown = spool_path.display();
                let way_out = format!("To go on without those that are not committed, make {shown} an empty file");
                if spool_path.metadata().is_ok_and(|it| it.len() == 0) {
                    tracing::warn!("{shown} is empty, so the last checkpoint's rows may be missing");
                } else {
                    let spool = RowSpool::reopen(&spool_path, receipt.spool_checksum);
                    self.spool = Some(spool.map_err(|error| format!("{error}. Restore its rows. {way_out}"))?);
                }
                self.commit(&receipt).map_err(|error| {
                    format!("{error}. The last checkpoint's rows are kept, and the next run tries again. {way_out}")
                        .into()
                })
            }
            None => self.retrying(|this, connection| {
                this.begin(connection, None)?;
                connection.execute("ROLLBACK")
            }),
        }
    }

    fn write(&mut self, batch: &RecordBatch) -> Result<(), BoxError> {
        self.spool()?.append(batch)?;
        self.retrying(|this, connection| match &mut this.load {
            Some(load) => load.send(connection, batch),
            None => this.load_spool(connection, None).map(drop),
        })
    }

    fn prepare(&mut self, checkpoint: u64) -> Result<TableReceipt, BoxError> {
        let is_durable = self.marker.is_some();
        let spool = self.spool()?;
        let spool_checksum = if is_durable { spool.sync()? } else { 0 };
        let commit_id = format!("{:016x}", RandomState::new().hash_one(SystemTime::now()));
        let receipt = TableReceipt { table: self.place(), checkpoint, commit_id, spool_checksum };
        self.retrying(|this, connection| this.finish(connection, &receipt).map(drop))?;
        Ok(receipt)
    }

    fn commit(&mut self, receipt: &TableReceipt) -> Result<(), BoxError> {
        let replaces = *self.context.delivery() == Delivery::Replace;
        let can_repeat = self.marker.is_some() || replaces || !self.address.key.is_empty();
        self.retrying(|this, connection| {
            let was_committed = this.load.is_none() && this.finish(connection, receipt)?;
            this.load = None;
            match connection.execute(if was_committed { "ROLLBACK" } else { "COMMIT" }) {
                Err(error) if error.is::<Outage>() && !can_repeat => Err(format!(
                    "the commit got no answer ({error}), so the table has either all of its rows or none; a run with \
                     a state directory would find out, and go on"
                )
                .into()),
                outcome => outcome,
            }
        })?;
        self.marker.iter_mut().try_for_each(|marker| marker.note_committed(&receipt.commit_id))?;
        self.spool.take().map_or(Ok(()), RowSpool::remove)
    }

    fn spool(&mut self) -> Result<&mut RowSpool, BoxError> {
        let spool = self.spool.take().map(Ok).unwrap_or_else(|| {
            let path = self.marker.as_ref().map(Marker::spool_path);
            RowSpool::create(path.as_deref(), &self.context.schema().to_stored_arrow())
        });
        Ok(self.spool.insert(spool?))
    }

    /// Repeats `step` through an outage. Any failure loses the connection, and with it the transaction.
    fn retrying(
        &mut self,
        mut step: impl FnMut(&mut Self, &Connection) -> Result<(), BoxError>,
    ) -> Result<(), BoxError> {
        let outcome = self.context.clone().retry(|| {
            let connection = self.connection.take().map_or_else(|| Connection::open(&self.address), Ok)?;
            step(self, &connection).inspect_err(|_| self.load = None)?;
            self.connection = Some(connection);
            Ok(())
        });
        outcome.map_err(|error| {
            let row = error.downcast_ref::<RefusedRow>().and_then(|it| self.spool.as_mut()?.describe(it.row));
            row.map(|row| format!("the row {row} is refused: {error}").into()).unwrap_or(error)
        })
    }

    /// Opens a transaction, and says whether that of `pending` turns out to be committed.
    fn begin(&self, connection: &Connection, pending: Option<&str>) -> Result<bool, BoxError> {
        self.marker.iter().try_for_each(|marker| marker.create_table(connection))?;
        self.table.create_if_missing(connection, &self.definition)?;
        connection.begin()?;
        self.marker.as_ref().map_or(Ok(false), |marker| marker.lock(connection, pending))
    }

    /// As [`Self::begin`], and then sends all rows so far unless they are committed.
    fn load_spool(&mut self, connection: &Connection, pending: Option<&str>) -> Result<bool, BoxError> {
        if self.begin(connection, pending)? {
            return Ok(true);
        }
        // A key asks for an upsert, which leaves the table's other rows and columns alone.
        if *self.context.delivery() == Delivery::Replace && self.address.key.is_empty() {
            connection.execute(&format!("DELETE FROM {}", self.table.sql()))?;
        }
        let mut batches = self.spool()?.read()?;
        let load =
            self.load.insert(TableLoad::begin(connection, &self.table, batches.schema(), &self.address.key)?);
        batches.try_for_each(|batch| load.send(connection, &batch?))?;
        Ok(false)
    }

    /// Brings the receipt's transaction to where only `COMMIT` is left, or says that it is committed.
    fn finish(&mut self, connection: &Connection, receipt: &TableReceipt) -> Result<bool, BoxError> {
        if self.load.is_none() && self.load_spool(connection, Some(&receipt.commit_id))? {
            return Ok(true);
        }
        self.load.iter_mut().try_for_each(|load| load.finish(connection))?;
        self.marker
            .iter()
            .try_for_each(|it| it.update(connection, receipt.checkpoint, &receipt.commit_id))?;
        Ok(false)
    }
}

fn owner(context: &SinkContext) -> Option<&str> {
    if let Delivery::Durable { owner, .. } = context.delivery() { Some(owner) } else { None }
}
