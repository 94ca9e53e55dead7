//! A table as an input: one snapshot of it, which the server spells as JSON.
//!
//! The snapshot is first copied to a temporary file, so that an outage only means taking it again, and so that no
//! transaction stays open for as long as the pipeline takes.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::pin::pin;
use std::sync::Arc;

use flow_core::schema::Schema;
use futures_util::TryStreamExt;
use postgres_protocol::escape::escape_identifier;
use tokio_postgres::types::Type;

use super::address::TableAddress;
use super::connection::Connection;
use super::table::{TableColumn, TableName, column_named};
use crate::connector::{BoxError, DecodedRows, Next, RejectedRow, Source, SourceContext, SourceRows};
use crate::format::{ReadRequest, Syntax, TextFormat, TextOptions, TextStart, open_syntax};

const PIECE_BYTES: u64 = 256 << 10;

pub(super) struct TableSource {
    address: TableAddress,
    /// A line for each row.
    snapshot: Option<BufReader<File>>,
    syntax: Option<Arc<dyn Syntax>>,
    rows: usize,
}

impl TableSource {
    pub(super) fn new(address: TableAddress) -> Self {
        Self { address, snapshot: None, syntax: None, rows: 0 }
    }
}

impl Source for TableSource {
    /// It is never resumed.
    type Position = ();

    fn open(&mut self, _: Option<()>, context: &SourceContext) -> Result<(), BoxError> {
        let mut connect = Connection::first(&self.address);
        let snapshot = context.retry(|| take_snapshot(&connect()?, &self.address, context))?;
        self.snapshot = Some(BufReader::new(snapshot));
        Ok(())
    }

    fn read(&mut self, context: &SourceContext) -> Result<Next<()>, BoxError> {
        let (snapshot, mut text) = (self.snapshot.as_mut().expect("a source is opened first"), Vec::new());
        snapshot.take(PIECE_BYTES).read_to_end(&mut text)?;
        snapshot.read_until(b'\n', &mut text)?;
        if self.syntax.is_none() {
            let wanted =
                ReadRequest::new(context.schema().cloned(), TextOptions::default(), context.keeps_rejects());
            let head = TextStart { bytes: &text, ended: true, paused: true };
            self.syntax = open_syntax(TextFormat::Json, head, &wanted)?.map(|(syntax, _)| syntax);
        }
        let Some(syntax) = self.syntax.clone().filter(|_| !text.is_empty()) else { return Ok(Next::End) };
        let piece = SnapshotPiece { place: self.address.to_string(), rows_before: self.rows, text };
        self.rows += memchr::memchr_iter(b'\n', &piece.text).count();
        Ok(Next::Rows(SourceRows::deferred(move || Arc::new(piece).decode(&*syntax)), ()))
    }
}

fn take_snapshot(
    connection: &Connection,
    address: &TableAddress,
    context: &SourceContext,
) -> Result<File, BoxError> {
    let table = TableName::resolve(connection, address)?;
    connection.begin()?;
    connection.execute("SET LOCAL extra_float_digits = 3; SET LOCAL TimeZone = 'UTC'")?;
    let values = selected(&table.columns(connection)?, context.schema())?;
    let query = format!("SELECT row_to_json(r.*)::text FROM (SELECT {values} FROM {}) r", table.sql());
    let mut rows = pin!(connection.wait(connection.client.query_raw(&query, std::iter::empty::<&str>()))?);
    let mut file = BufWriter::new(tempfile::tempfile()?);
    while let Some(row) = connection.wait(rows.try_next())? {
        if context.is_stopping() {
            return Err("it was stopped".into());
        }
        // A `json` column keeps the line breaks that stood between its values.
        writeln!(file, "{}", row.try_get::<_, &str>(0)?.replace(['\n', '\r'], " "))?;
    }
    connection.execute("COMMIT")?;
    let mut file = file.into_inner()?;
    file.rewind()?;
    Ok(file)
}

/// The list of a `SELECT` for the wanted columns, or for all.
fn selected(columns: &[TableColumn], wanted: Option<&Schema>) -> Result<String, String> {
    let mut chosen: Vec<_> = columns.iter().filter(|_| wanted.is_none()).collect();
    for column in wanted.iter().flat_map(|schema| &schema.columns) {
        match column_named(columns, &column.name) {
            Err(_) if column.has_default => {}
            found => chosen.push(found?),
        }
    }
    let values = chosen.iter().map(|column| {
        let name = escape_identifier(&column.name);
        format!("{} AS {name}", spelled(&name, &column.ty))
    });
    Ok(values.collect::<Vec<_>>().join(", "))
}

/// The value in the spelling that a JSON Lines file has for it, where the server's own differs.
fn spelled(value: &str, ty: &Type) -> String {
    let each = |item| {
        let items = format!(
            "SELECT {} FROM unnest({value}) WITH ORDINALITY u (item, n) ORDER BY n",
            spelled("item", item)
        );
        format!("CASE WHEN {value} IS NOT NULL THEN ARRAY({items}) END")
    };
    match *ty {
        Type::BYTEA => {
            format!(
                "CASE WHEN {value} IS NOT NULL THEN json_build_object('$hex', encode({value}, 'hex')) END"
            )
        }
        // Months have no fixed length, so an interval that has any stays text, and is refused.
        Type::INTERVAL => format!(
            "CASE WHEN date_trunc('month', {value}) = '0' THEN to_json((extract(epoch FROM {value}) * 1000000)::bigint) \
             ELSE to_json({value}) END"
        ),
        Type::BYTEA_ARRAY => each(&Type::BYTEA),
        Type::INTERVAL_ARRAY => each(&Type::INTERVAL),
        _ => value.to_owned(),
    }
}

struct SnapshotPiece {
    place: String,
    rows_before: usize,
    text: Vec<u8>,
}

impl SnapshotPiece {
    fn locate(&self, at: usize) -> String {
        let row = self.rows_before + memchr::memchr_iter(b'\n', &self.text[..at]).count() + 1;
        format!("{}, row {row}", self.place)
    }

    fn decode(self: Arc<Self>, syntax: &dyn Syntax) -> Result<Vec<DecodedRows>, BoxError> {
        let parsed =
            syntax.decode(&self.text).map_err(|it| format!("{}: {}", self.locate(it.at), it.reason))?;
        let decoded = parsed.into_iter().map(|parsed| {
            let (piece, spans) = (self.clone(), parsed.spans);
            let mut rows =
                DecodedRows::new(parsed.batch, move |row: usize| piece.locate(spans[row].start as usize));
            rows.rejects.extend(parsed.bad_records.into_iter().map(|bad| RejectedRow {
                before_row: bad.before_row,
                location: self.locate(bad.span.start),
                reason: bad.reason.without_row().to_string(),
                raw: self.text[bad.span].trim_ascii_end().to_vec(),
            }));
            rows
        });
        Ok(decoded.collect())
    }
}
