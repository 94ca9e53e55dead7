//! Rows whose columns are known only at run time.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use flow_core::batch::batch_in;
use flow_core::names;
use flow_core::row::{Payload, RowError, cell_to_yson, cells_from_yson};
use flow_core::schema::{Column, ColumnType, RowInfo, Schema};
use flow_core::yson::{self, Node, Value};
use serde::{Deserialize, Serialize};

/// A row that is read and built by column name, for a stream whose schema is only in the spec.
///
/// It stands wherever a derived row can, except in a [`State`](crate::State), and costs several allocations
/// per row. As it names no stream, its parameter may need `#[flow(stream = "…")]`.
///
/// ```
/// # use flow_runtime::prelude::*;
/// let row = AnyRow::new().with("word", "flow").with("count", 3);
/// assert_eq!(row.get::<&str>("word")?, "flow");
/// assert_eq!(row.get::<Option<u8>>("count")?, Some(3));
/// assert!(row.get::<bool>("count").is_err());
/// # Ok::<(), flow_runtime::ColumnError>(())
/// ```
#[derive(Clone, Default)]
pub struct AnyRow {
    cells: Vec<(Arc<str>, Cell)>,
}

/// A value in YTsaurus' YSON form, or why it has none.
type Cell = Result<Node, String>;

impl AnyRow {
    /// A row with no columns. When it is emitted, a nullable column that it lacks is null.
    pub fn new() -> Self {
        Self::default()
    }

    /// A column's value, through serde. Ask for an `Option` where it may be null, and for `&[u8]` where a
    /// `string` may not be text.
    pub fn get<'a, T: Deserialize<'a>>(&'a self, column: &str) -> Result<T, ColumnError> {
        let error = |reason| ColumnError { column: column.to_owned(), reason };
        let cell =
            self.cell(column).ok_or_else(|| error(no_such_column("the row", column, self.columns())))?;
        let node = cell.as_ref().map_err(|reason| error(reason.clone()))?;
        yson::from_node(node).map_err(|cause| {
            error(if node.is_entity() {
                "it is null; read it as an `Option`".to_owned()
            } else {
                cause.to_string()
            })
        })
    }

    /// Adds or replaces a column. `None` is null. A value that does not suit the column is an error when the
    /// row is emitted.
    pub fn set(&mut self, column: &str, value: impl Serialize) {
        let cell = yson::to_node(&value).map_err(|error| error.to_string());
        match self.cells.iter_mut().find(|(name, _)| **name == *column) {
            Some((_, old)) => *old = cell,
            None => self.cells.push((column.into(), cell)),
        }
    }

    /// As [`set`](Self::set), in a chain.
    #[must_use]
    pub fn with(mut self, column: &str, value: impl Serialize) -> Self {
        self.set(column, value);
        self
    }

    /// The row without that column. A column that the output stream lacks must go before the row is emitted.
    #[must_use]
    pub fn without(mut self, column: &str) -> Self {
        self.cells.retain(|(name, _)| **name != *column);
        self
    }

    /// The names of its columns, in order.
    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(|(name, _)| &**name)
    }

    /// The first row of a batch that has one.
    pub(crate) fn first_of(batch: &RecordBatch) -> Self {
        AnyReader::new(batch).row(0)
    }

    /// Its values in binary YSON, one after another. Only equal rows of one schema give equal bytes.
    pub(crate) fn to_binary(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for node in self.cells.iter().filter_map(|(_, cell)| cell.as_ref().ok()) {
            yson::write_binary(node, &mut bytes);
        }
        bytes
    }

    fn cell(&self, column: &str) -> Option<&Cell> {
        self.cells.iter().find(|(name, _)| **name == *column).map(|(_, cell)| cell)
    }

    /// `{name = value; …}`, with each value cut to `longest` bytes.
    fn describe(&self, longest: usize) -> String {
        let describe = |(name, cell): &(Arc<str>, Cell)| {
            let text = match cell {
                Ok(Node { value: Value::Uint(number), .. }) => number.to_string(),
                Ok(node) => yson::to_text(node),
                Err(reason) => format!("({reason})"),
            };
            let more = if text.len() > longest { "…" } else { "" };
            format!("{name} = {}{more}", &text[..text.floor_char_boundary(longest)])
        };
        format!("{{{}}}", self.cells.iter().map(describe).collect::<Vec<_>>().join("; "))
    }
}

/// The order of columns does not matter, nor does the signedness of an integer.
impl PartialEq for AnyRow {
    fn eq(&self, other: &Self) -> bool {
        let matches = |(name, cell): &(Arc<str>, Cell)| matches!((cell, other.cell(name)), (Ok(left), Some(Ok(right))) if same_value(left, right));
        self.cells.len() == other.cells.len() && self.cells.iter().all(matches)
    }
}

fn same_value(left: &Node, right: &Node) -> bool {
    match (&left.value, &right.value) {
        (Value::Int(_), Value::Uint(_)) | (Value::Uint(_), Value::Int(_)) => left.as_u64() == right.as_u64(),
        (Value::List(left), Value::List(right)) => {
            left.len() == right.len() && left.iter().zip(right).all(|(left, right)| same_value(left, right))
        }
        (Value::Map(left), Value::Map(right)) => {
            let (left, right) = (&left.entries, &right.entries);
            left.len() == right.len()
                && left
                    .iter()
                    .all(|one| right.iter().any(|it| it.key == one.key && same_value(&one.node, &it.node)))
        }
        _ => left == right,
    }
}

impl fmt::Debug for AnyRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe(usize::MAX))
    }
}

/// A row for an error message, cut short.
pub(crate) fn describe_row(batch: &RecordBatch, row: usize) -> String {
    const MOST_COLUMNS: usize = 16;
    const LONGEST_VALUE: usize = 80;
    let mut row = AnyReader::new(batch).row(row);
    let left_out = row.cells.len().saturating_sub(MOST_COLUMNS);
    row.cells.truncate(MOST_COLUMNS);
    let shown = row.describe(LONGEST_VALUE);
    if left_out == 0 { shown } else { format!("{shown} and {left_out} more columns") }
}

/// A column of an [`AnyRow`] that is absent, or that cannot be read as the type that was asked for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("column `{column}`: {reason}")]
pub struct ColumnError {
    column: String,
    reason: String,
}

impl ColumnError {
    /// The column's name.
    pub fn column(&self) -> &str {
        &self.column
    }
}

fn no_such_column<'a>(owner: &str, column: &str, known: impl Iterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.collect();
    match names::nearest(column, &known) {
        Some(near) => format!("{owner} has no such column; did you mean `{near}`?"),
        None if known.is_empty() => format!("{owner} has no columns"),
        None => format!("{owner} has no such column, only {}", names::list(known)),
    }
}

pub struct AnyReader {
    columns: Vec<(Arc<str>, Result<ColumnType, String>, ArrayRef)>,
}

impl AnyReader {
    /// A column that cannot be read is an error only for whoever asks for it.
    fn new(batch: &RecordBatch) -> Self {
        let columns = batch.schema_ref().fields().iter().zip(batch.columns()).map(|(field, array)| {
            let schema = Schema::from_arrow(&arrow::datatypes::Schema::new([field.clone()]));
            let ty = schema.map(|mut schema| schema.columns.remove(0).ty).map_err(|error| error.to_string());
            (field.name().as_str().into(), ty, array.clone())
        });
        Self { columns: columns.collect() }
    }

    fn row(&self, row: usize) -> AnyRow {
        let cell = |ty: &Result<ColumnType, String>, array: &dyn Array| {
            cell_to_yson(array, ty.as_ref()?, row).map_err(|error| error.without_row().to_string())
        };
        AnyRow {
            cells: self.columns.iter().map(|(name, ty, array)| (name.clone(), cell(ty, array))).collect(),
        }
    }
}

pub struct AnyBuilder {
    schema: Schema,
    rows: Vec<Vec<Node>>,
}

#[diagnostic::do_not_recommend]
impl Payload for AnyRow {
    type Of<'a> = Self;
    type Reader = AnyReader;
    type Builder = AnyBuilder;
    const INFO: Option<&'static RowInfo<'static>> = None;

    fn reader(batch: &RecordBatch) -> Result<AnyReader, RowError> {
        Ok(AnyReader::new(batch))
    }

    fn read(reader: &AnyReader, row: usize) -> Result<Self, RowError> {
        Ok(reader.row(row))
    }

    fn builder(stream: &Schema) -> AnyBuilder {
        AnyBuilder { schema: stream.clone(), rows: Vec::new() }
    }

    fn append(builder: &mut AnyBuilder, row: &Self) -> Result<(), RowError> {
        let schema = &builder.schema;
        if let Some(stray) = row.columns().find(|name| schema.column(name).is_none()) {
            let known = schema.columns.iter().map(|column| column.name.as_str());
            return Err(RowError::new(no_such_column("the stream", stray, known)).in_column(stray));
        }
        let cells = schema.columns.iter().map(|column| {
            cell_for(column, row.cell(&column.name))
                .map_err(|reason| RowError::new(reason).in_column(&column.name))
        });
        builder.rows.push(cells.collect::<Result<_, _>>()?);
        Ok(())
    }

    fn append_self(builder: &mut AnyBuilder, row: &Self) -> Result<(), RowError> {
        Self::append(builder, row)
    }

    fn finish(builder: &mut AnyBuilder) -> Result<RecordBatch, RowError> {
        let rows = std::mem::take(&mut builder.rows);
        let arrays = builder.schema.columns.iter().enumerate().map(|(position, column)| {
            cells_from_yson(&rows.iter().map(|row| &row[position]).collect::<Vec<_>>(), column)
        });
        batch_in(builder.schema.to_stored_arrow(), arrays.collect::<Result<_, _>>()?, rows.len())
            .map_err(RowError::new)
    }
}

fn cell_for(column: &Column, cell: Option<&Cell>) -> Cell {
    let node = cell.cloned().unwrap_or_else(|| Ok(Node::default()))?;
    // In a required `yson` column, `#` is a value.
    if node.is_entity() && !column.is_nullable() && (cell.is_none() || column.ty != ColumnType::Yson) {
        return Err("it is required, but the row has no value for it".to_owned());
    }
    // Serde spells a byte slice as a list of numbers.
    let bytes = node.as_list().filter(|_| *column.ty.required() == ColumnType::String).and_then(|items| {
        items.iter().map(|item| u8::try_from(item.as_u64()?).ok()).collect::<Option<Vec<_>>>()
    });
    Ok(bytes.map_or(node, |bytes| Value::String(bytes).into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schema() -> Schema {
        let nullable = ColumnType::Optional(Box::new(ColumnType::String));
        Schema::new(vec![Column::new("count", ColumnType::Uint32), Column::new("data", nullable)])
    }

    fn batch_of(row: &AnyRow) -> Result<RecordBatch, String> {
        let mut builder = AnyRow::builder(&schema());
        AnyRow::append(&mut builder, row)
            .and_then(|()| AnyRow::finish(&mut builder))
            .map_err(|it| it.to_string())
    }

    #[test]
    fn a_row_survives_a_batch() {
        let row =
            AnyRow::first_of(&batch_of(&AnyRow::new().with("data", [0xff_u8, 0]).with("count", 7)).unwrap());
        assert_eq!(row.columns().collect::<Vec<_>>(), ["count", "data"]);
        assert_eq!(row.get::<&[u8]>("data").unwrap(), [0xff, 0]);
        assert_eq!(row.without("data"), AnyRow::new().with("count", 7));
    }

    #[test]
    fn reading_says_what_is_wrong() {
        let row = AnyRow::first_of(&batch_of(&AnyRow::new().with("count", 300)).unwrap());
        assert_eq!(row.get::<Option<&str>>("data"), Ok(None));
        let error = |column| row.get::<u8>(column).unwrap_err().to_string();
        assert_eq!(error("data"), "column `data`: it is null; read it as an `Option`");
        assert_eq!(error("cuont"), "column `cuont`: the row has no such column; did you mean `count`?");
        assert!(error("count").contains("300"), "{}", error("count"));
    }

    #[test]
    fn a_row_that_does_not_fit_is_refused() {
        let error = |row| batch_of(&row).unwrap_err();
        assert_eq!(error(AnyRow::new()), "column `count`: it is required, but the row has no value for it");
        assert!(error(AnyRow::new().with("count", 1).with("extra", 1)).contains("only `count` and `data`"));
        assert!(error(AnyRow::new().with("count", -1)).contains("`count`"));
        assert!(error(AnyRow::new().with("count", "many")).contains("`count`"));
    }

    #[test]
    fn a_description_is_cut_short() {
        let batch = batch_of(&AnyRow::new().with("count", 1).with("data", "x".repeat(1000))).unwrap();
        assert_eq!(describe_row(&batch, 0), format!("{{count = 1; data = \"{}…}}", "x".repeat(79)));
    }
}
