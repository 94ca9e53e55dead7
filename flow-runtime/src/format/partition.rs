//! Hive's partitioning: some columns are left out of the rows, and spelled as `key=value/` before a file's name.
//!
//! A value is written only in a form that DuckDB and pyarrow both read back as it was.

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take_record_batch};
use arrow::error::ArrowError;
use arrow::row::{RowConverter, SortField};
use flow_core::names::nearest;
use flow_core::schema::Schema;
use foldhash::HashMap;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode, percent_encode};

use super::cells::{Cells, Values};
use super::plan::{ColumnPlan, Shape};
use super::token::{listed, quoted};

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// The longest name that common file systems take.
const MAX_NAME_BYTES: usize = 255;

pub(crate) struct Partitioner {
    /// The schema of the rows without the partition columns.
    pub rest: Schema,
    keys: Vec<usize>,
    others: Vec<usize>,
    plans: Vec<ColumnPlan>,
}

impl Partitioner {
    pub(crate) fn new(schema: &Schema, columns: &[String]) -> Result<Self, String> {
        let names: Vec<_> = schema.columns.iter().map(|column| column.name.as_str()).collect();
        let (stored, mut keys, mut plans) = (schema.to_stored_arrow(), Vec::new(), Vec::new());
        for name in columns {
            let Some(key) = names.iter().position(|it| it == name) else {
                return Err(match nearest(name, &names) {
                    Some(near) => format!("there is no column `{name}`; did you mean `{near}`?"),
                    None => format!("there is no column `{name}`, only {}", listed(&names)),
                });
            };
            if keys.contains(&key) {
                return Err(format!("the column `{name}` is given twice"));
            }
            let plan = ColumnPlan::new(&stored.fields()[key]);
            check_column(name, &plan)?;
            keys.push(key);
            plans.push(plan);
        }
        let others: Vec<_> = (0..names.len()).filter(|column| !keys.contains(column)).collect();
        if others.is_empty() {
            return Err("that would leave no column for the files; keep at least one out".to_owned());
        }
        let rest = Schema::new(others.iter().map(|&column| schema.columns[column].clone()).collect());
        Ok(Self { rest, keys, others, plans })
    }

    /// Gives each partition's directory, such as `day=1/page=home/`, and its rows in their order.
    pub(crate) fn split(&self, batches: &[RecordBatch]) -> Result<Vec<(String, RecordBatch)>, String> {
        let Some(first) = batches.first() else { return Ok(Vec::new()) };
        let failed = |error: ArrowError| error.to_string();
        let batch = concat_batches(first.schema_ref(), batches).map_err(failed)?;
        let keys = batch.project(&self.keys).map_err(failed)?;
        let rest = batch.project(&self.others).map_err(failed)?;
        let cells = Cells::of_batch(&self.plans, &keys)?;
        let partition = |rows: Vec<u32>| {
            let directory = self.directory(&cells, rows[0] as usize)?;
            match rows.len() == rest.num_rows() {
                true => Ok((directory, rest.clone())),
                false => Ok((directory, take_record_batch(&rest, &UInt32Array::from(rows)).map_err(failed)?)),
            }
        };
        group_rows(&keys).map_err(failed)?.into_iter().map(partition).collect()
    }

    fn directory(&self, cells: &[Cells<'_>], row: usize) -> Result<String, String> {
        let mut directory = String::new();
        for (plan, cells) in self.plans.iter().zip(cells) {
            let (key, mut text) = (plan.field.name(), Vec::new());
            let value = match &cells.values {
                _ if cells.is_null(row) => None,
                Values::Strings(strings, _) => Some(strings.get(row)),
                _ => {
                    cells.write_other(row, b"", &mut text);
                    Some(&text[..])
                }
            };
            directory += &directory_name(key, value).map_err(|reason| {
                format!(
                    "the value {} of `{key}` cannot name a directory, as {reason}; change it in the handler, or \
                     partition by another column",
                    quoted(value.unwrap_or_default())
                )
            })?;
            directory.push('/');
        }
        Ok(directory)
    }
}

fn check_column(name: &str, plan: &ColumnPlan) -> Result<(), String> {
    // DuckDB does not unescape keys, and pyarrow passes over directories that start with a dot or an underscore.
    if !name.starts_with(char::is_alphanumeric)
        || !name.chars().all(|char| char.is_alphanumeric() || "_-. ".contains(char))
    {
        return Err(format!(
            "the column `{name}` cannot name a directory; rename it to start with a letter or a digit, and to hold \
             only those, spaces, `_`, `-` and `.`"
        ));
    }
    match plan.shape {
        Shape::Text | Shape::Bytes | Shape::Integer(_) | Shape::Bool | Shape::Decimal { .. } => Ok(()),
        Shape::UnixTime | Shape::Instant(_) | Shape::Uuid => Ok(()),
        _ => Err(format!(
            "the column `{name}` is of type {}; choose text, an integer, a decimal, a bool, a UUID, a date or a time",
            plan.expected
        )),
    }
}

/// The numbers of the rows that have each distinct value, in the order of first appearance.
fn group_rows(keys: &RecordBatch) -> Result<Vec<Vec<u32>>, ArrowError> {
    let fields = keys.columns().iter().map(|column| SortField::new(column.data_type().clone()));
    let rows = RowConverter::new(fields.collect())?.convert_columns(keys.columns())?;
    let (mut numbers, mut groups) = (HashMap::default(), Vec::new());
    for (row, key) in (0..).zip(&rows) {
        let group = *numbers.entry(key.data()).or_insert(groups.len());
        if group == groups.len() {
            groups.push(Vec::new());
        }
        groups[group].push(row);
    }
    Ok(groups)
}

fn directory_name(key: &str, value: Option<&[u8]>) -> Result<String, String> {
    let value = match value {
        None => NULL.to_owned(),
        // pyarrow unescapes before it compares, so no spelling would help.
        Some(value) if value == NULL.as_bytes() => return Err("readers take that name for a null".to_owned()),
        Some(value) if str::from_utf8(value).is_err() => return Err("it is not UTF-8".to_owned()),
        // DuckDB 1 takes the plain word for a null, and Windows drops a dot at the end of a name.
        Some(value @ [start @ .., last]) if *last == b'.' || value.eq_ignore_ascii_case(b"null") => {
            format!("{}%{last:02X}", percent_encode(start, ESCAPED))
        }
        Some(value) => percent_encode(value, ESCAPED).to_string(),
    };
    match key.len() + 1 + value.len() {
        ..=MAX_NAME_BYTES => Ok(format!("{key}={value}")),
        length => Err(format!("the escaped name has {length} bytes, and the limit is {MAX_NAME_BYTES}")),
    }
}

/// The column and the value that a directory's name gives, if it has the form `key=value`.
pub(crate) fn parse_directory_name(name: &[u8]) -> Option<(String, Option<Vec<u8>>)> {
    let at = name.iter().position(|&byte| byte == b'=')?;
    let (key, value) = (percent_decode(&name[..at]).decode_utf8_lossy().into_owned(), &name[at + 1..]);
    Some((key, (value != NULL.as_bytes()).then(|| percent_decode(value).collect())))
}
