//! The statements that put rows into a table, inside a transaction that is open.
//!
//! Rows are appended with `COPY`. For an upsert they are copied to a temporary table, and merged from there at the end.

use std::pin::Pin;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use futures_util::SinkExt;
use postgres_protocol::escape::escape_identifier;
use tokio_postgres::CopyInSink;
use tokio_postgres::error::SqlState;

use super::connection::{Connection, Refusal};
use super::encode::{COPY_HEADER, COPY_TRAILER, RefusedRow, encode};
use super::table::{TableColumn, TableName, column_named, identifiers};
use crate::connector::BoxError;

/// The client hears of a refused row only when its `COPY` ends, so a new one is begun after this much.
const COPY_BYTES: usize = 64 << 20;
const TEMPORARY_TABLE: &str = "flow_rows";
const ROW_NUMBER: &str = "\"flow: row number\"";

pub(super) struct TableLoad {
    /// The table's column for each of the rows'.
    columns: Vec<TableColumn>,
    /// Where the key's columns stand among them.
    key: Vec<usize>,
    /// The name of the table that is copied to, as the server's messages have it.
    copied_name: String,
    copy_statement: String,
    merge_statement: Option<String>,
    copy: Option<Pin<Box<CopyInSink<Bytes>>>>,
    rows: u64,
    /// How many rows were sent before this `COPY`, and how many bytes in it.
    rows_before_copy: u64,
    copy_bytes: usize,
}

impl TableLoad {
    /// Checks that the table has a column for each of the rows' that can hold it.
    pub(super) fn begin(
        connection: &Connection,
        table: &TableName,
        schema: SchemaRef,
        key: &[String],
    ) -> Result<Self, BoxError> {
        // Binary values say nothing of their types, so the columns must not change from here on.
        connection.execute(&format!("LOCK TABLE {} IN ROW EXCLUSIVE MODE", table.sql()))?;
        let found = table.columns(connection)?;
        let names = || schema.fields().iter().map(|field| field.name());
        let columns =
            names().map(|name| column_named(&found, name).cloned()).collect::<Result<Vec<_>, _>>()?;
        let mut load = Self {
            columns,
            key: key.iter().map(|name| schema.index_of(name)).collect::<Result<_, _>>()?,
            copied_name: table.name.clone(),
            copy_statement: format!(
                "COPY {} ({}) FROM STDIN (FORMAT binary)",
                table.sql(),
                identifiers(names())
            ),
            merge_statement: None,
            copy: None,
            rows: 0,
            rows_before_copy: 0,
            copy_bytes: 0,
        };
        if !key.is_empty() {
            connection.execute(&format!(
                "CREATE TEMPORARY TABLE {TEMPORARY_TABLE} ON COMMIT DROP AS \
                 SELECT {}, 0::bigint AS {ROW_NUMBER} FROM {} WITH NO DATA",
                identifiers(names()),
                table.sql()
            ))?;
            load.copied_name = TEMPORARY_TABLE.to_owned();
            load.copy_statement = format!("COPY pg_temp.{TEMPORARY_TABLE} FROM STDIN (FORMAT binary)");
            load.merge_statement = Some(merge_statement(table, &names().collect::<Vec<_>>(), key));
        }
        load.send(connection, &RecordBatch::new_empty(schema))?;
        Ok(load)
    }

    pub(super) fn send(&mut self, connection: &Connection, batch: &RecordBatch) -> Result<(), BoxError> {
        self.check_key(batch)?;
        let mut bytes = if self.copy.is_none() { COPY_HEADER.to_vec() } else { Vec::new() };
        encode(batch, &self.columns, self.rows, self.merge_statement.is_some(), &mut bytes)?;
        let copy = match &mut self.copy {
            Some(copy) => copy,
            none => none.insert(Box::pin(connection.wait(connection.client.copy_in(&self.copy_statement))?)),
        };
        self.rows += batch.num_rows() as u64;
        self.copy_bytes += bytes.len();
        connection.wait(copy.send(bytes.into()))?;
        if self.copy_bytes >= COPY_BYTES { self.end_copy(connection) } else { Ok(()) }
    }

    /// A unique index takes all nulls for different, so an upsert would pile such rows up.
    fn check_key(&self, batch: &RecordBatch) -> Result<(), RefusedRow> {
        for &column in &self.key {
            let nulls = batch.column(column).logical_nulls();
            if let Some(row) = nulls.and_then(|nulls| nulls.iter().position(|is_valid| !is_valid)) {
                let reason = format!("column `{}`: a key cannot be null", self.columns[column].name);
                return Err(RefusedRow { row: self.rows + row as u64, reason });
            }
        }
        Ok(())
    }

    fn end_copy(&mut self, connection: &Connection) -> Result<(), BoxError> {
        let Some(mut copy) = self.copy.take() else { return Ok(()) };
        let ended = connection.wait(async {
            copy.send(Bytes::from_static(COPY_TRAILER)).await?;
            copy.as_mut().finish().await
        });
        ended.map_err(|error| self.with_row(error))?;
        (self.rows_before_copy, self.copy_bytes) = (self.rows, 0);
        Ok(())
    }

    /// The server's context ends in `COPY NAME, line 3, column c`, where the words are in its own language.
    fn with_row(&self, error: BoxError) -> BoxError {
        let row = error.downcast_ref::<Refusal>().and_then(|refusal| {
            let (_, place) = refusal.context.rsplit_once(&format!("COPY {}", self.copied_name))?;
            let mut numbers = place.split(|char: char| !char.is_ascii_digit());
            numbers.find_map(|digits| digits.parse::<u64>().ok())?.checked_sub(1)
        });
        match row {
            Some(row) => RefusedRow { row: self.rows_before_copy + row, reason: error.to_string() }.into(),
            None => error,
        }
    }

    /// Has the server do all that could refuse a row, so that only `COMMIT` is left.
    pub(super) fn finish(&mut self, connection: &Connection) -> Result<(), BoxError> {
        self.end_copy(connection)?;
        self.merge_statement.iter().try_for_each(|merge| connection.execute(merge)).map_err(|error| {
            match error.downcast_ref::<Refusal>() {
                Some(Refusal { code: SqlState::INVALID_COLUMN_REFERENCE, .. }) => {
                    "`key` needs a primary key or a unique index on exactly those columns of the table; create one, name the \
                     columns of one that it has, or drop the table so that it is made anew".into()
                }
                _ => error,
            }
        })?;
        connection.execute("SET CONSTRAINTS ALL IMMEDIATE")
    }
}

/// One statement may change a row only once, so it takes the last row of each key. It goes in the order of keys, so
/// that two pipelines cannot each hold a key that the other waits for.
fn merge_statement(table: &TableName, columns: &[&String], key: &[String]) -> String {
    let values = columns.iter().filter(|name| !key.contains(name)).map(|name| escape_identifier(name));
    let updates = values.map(|name| format!("{name} = excluded.{name}")).collect::<Vec<_>>().join(", ");
    let action = if updates.is_empty() { "NOTHING".to_owned() } else { format!("UPDATE SET {updates}") };
    let (table, columns, key) = (table.sql(), identifiers(columns.iter().copied()), identifiers(key));
    format!(
        "INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE \
         SELECT DISTINCT ON ({key}) {columns} FROM pg_temp.{TEMPORARY_TABLE} ORDER BY {key}, {ROW_NUMBER} DESC \
         ON CONFLICT ({key}) DO {action}"
    )
}
