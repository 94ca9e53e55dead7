//! YSON rows, text or binary, as `yt read-table` prints them: maps with `;` after each.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use flow_core::batch::batch_of;
use flow_core::row::{RowError, cell_to_named_yson, cells_from_yson};
use flow_core::schema::{ColumnType, Schema};
use flow_core::yson::{self, Entry, Map, Node, Value};

use super::bad_rows::{ConvertedRows, convert_rows};
use super::decode;
use super::decode::number::{is_usual_time, unix_time};
use super::infer::{SAMPLE, infer_schema, integer_types, unknown_key, unlike_first_rows};
use super::keys::KeyBinder;
use super::plan::{ColumnPlan, Shape};
use super::records::add_bad_records;
use super::request::{Constant, ReadRequest, check_width};
use super::scan::{find, without_mark};
use super::syntax::{BadRecord, FatalRecord, OpenSyntax, ParsedBatch, Printer, Syntax, TextStart};
use super::token::{listed, quoted};

const BATCH_ROWS: usize = 1024;

struct YsonSyntax {
    schema: Schema,
    plans: Vec<ColumnPlan>,
    names: KeyBinder,
    constants: Vec<Option<Constant>>,
    keep_going: bool,
    is_text: bool,
}

pub(super) fn open(head: TextStart<'_>, wanted: &ReadRequest) -> Result<Option<OpenSyntax>, String> {
    let sample: Vec<_> = records(head.bytes, head.ended).take_while(|record| record.start < SAMPLE).collect();
    let Some(last) = sample.last() else { return Ok(None) };
    let is_complete = head.paused || last.end >= SAMPLE || last.end < whole_records(head.bytes, false);
    if wanted.schema.is_none() && !is_complete {
        return Ok(None);
    }
    let rows: Vec<_> =
        sample.iter().filter_map(|record| parse_row(&head.bytes[record.clone()]).ok()?).collect();
    let schema = wanted.schema_or(|| {
        let entries = rows.iter().flat_map(|row| &row.entries);
        Ok(infer_schema(entries.map(|entry| (&entry.key, types_of(&entry.node))), ColumnType::Yson))
    })?;
    let mut names = KeyBinder::new(schema.columns.iter().map(|it| it.name.as_str()), wanted.schema.is_none());
    rows.iter().for_each(|row| names.note_row(row.entries.iter().map(|entry| &entry.key[..])));
    if !is_complete && !names.is_settled() {
        return Ok(None);
    }
    let syntax = YsonSyntax {
        plans: ColumnPlan::of_schema(&schema),
        names,
        constants: wanted.constants_for(&schema),
        schema,
        keep_going: wanted.keep_going,
        is_text: !head.bytes[..sample[0].end].contains(&BINARY_STRING),
    };
    Ok(Some((Arc::new(syntax), 0)))
}

/// The plain types that hold a value, as [`infer_schema`] takes them.
fn types_of(node: &Node) -> Option<Vec<ColumnType>> {
    Some(match node.value {
        _ if !node.attributes.is_empty() => Vec::new(),
        Value::Entity => return None,
        Value::Bool(_) => vec![ColumnType::Bool],
        Value::Int(value) => integer_types(value.into()),
        Value::Uint(_) => vec![ColumnType::Uint64],
        Value::Double(_) => vec![ColumnType::Double],
        Value::String(_) => vec![ColumnType::String],
        Value::List(_) | Value::Map(_) => Vec::new(),
    })
}

/// Whether a guessed column would drop the value's attributes, or round it.
fn would_change(node: &Node, plan: &ColumnPlan) -> bool {
    let is_rounded = |value: i128| !integer_types(value).contains(&ColumnType::Double);
    match (&plan.shape, &node.value) {
        (Shape::Yson, _) => false,
        _ if !node.attributes.is_empty() => true,
        (Shape::Double, &Value::Int(value)) => is_rounded(value.into()),
        (Shape::Double, &Value::Uint(value)) => is_rounded(value.into()),
        _ => false,
    }
}

/// Turns each `UnixTime` in a value into whole seconds, by the rules of the other formats.
fn read_times(node: &mut Node, plan: &ColumnPlan) -> Result<(), String> {
    let text = match (&plan.shape, &mut node.value) {
        (Shape::UnixTime, Value::Uint(seconds)) if !is_usual_time(*seconds) => seconds.to_string(),
        (Shape::UnixTime, Value::Int(seconds)) if !is_usual_time(seconds.cast_unsigned()) => {
            seconds.to_string()
        }
        (Shape::UnixTime, Value::Double(seconds)) => seconds.to_string(),
        (Shape::UnixTime, Value::String(text)) => String::from_utf8_lossy(text).into_owned(),
        (Shape::List(item) | Shape::Dict(item), Value::List(items)) => {
            return items.iter_mut().try_for_each(|node| read_times(node, item));
        }
        (Shape::Struct(members, _) | Shape::Tuple(members), Value::List(items)) => {
            return items.iter_mut().zip(members).try_for_each(|(node, member)| read_times(node, member));
        }
        (Shape::Struct(members, _), Value::Map(map)) => {
            return map.entries.iter_mut().try_for_each(|entry| {
                let member = members.iter().find(|member| member.field.name().as_bytes() == entry.key);
                member.map_or(Ok(()), |member| read_times(&mut entry.node, member))
            });
        }
        (Shape::Dict(entry), Value::Map(map)) => {
            let Shape::Tuple(pair) = &entry.shape else { return Ok(()) };
            return map.entries.iter_mut().try_for_each(|entry| read_times(&mut entry.node, &pair[1]));
        }
        _ => return Ok(()),
    };
    let seconds = unix_time(text.as_bytes())
        .map_err(|hint| format!("expected {}, found {}: {hint}", plan.expected, quoted(text.as_bytes())))?;
    node.value = Value::Uint(seconds.cast_unsigned());
    Ok(())
}

const BINARY_STRING: u8 = 1;

/// The whole records, each with its `;`.
fn records(text: &[u8], ended: bool) -> impl Iterator<Item = Range<usize>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let start = text.len() - without_filler(&text[at..]).len();
        at = record_end(text, start).or((ended && start < text.len()).then_some(text.len()))?;
        Some(start..at)
    })
}

fn without_filler(text: &[u8]) -> &[u8] {
    without_mark(text.trim_ascii_start()).trim_ascii_start()
}

fn whole_records(text: &[u8], ended: bool) -> usize {
    records(text, ended).last().map_or(0, |record| record.end)
}

/// Counts brackets, and passes over the scalars that could hold one.
fn record_end(text: &[u8], mut at: usize) -> Option<usize> {
    let mut depth = 0_usize;
    loop {
        at += 1;
        match *text.get(at - 1)? {
            b';' if depth == 0 => return Some(at),
            b'{' | b'[' | b'<' => depth += 1,
            b'}' | b']' | b'>' => depth = depth.saturating_sub(1),
            b'"' => loop {
                at = find(text, at, *b"\"\\")? + 1;
                if text[at - 1] == b'"' {
                    break;
                }
                at += 1;
            },
            // A string's length, or an integer of either kind.
            marker @ (BINARY_STRING | 2 | 6) => {
                let digits = &text[at..=at + text[at..].iter().position(|&byte| byte < 0x80)?];
                at += digits.len();
                if marker == BINARY_STRING {
                    let zigzag =
                        digits.iter().take(5).rfold(0_u64, |sum, byte| sum << 7 | u64::from(byte & 0x7f));
                    at = at.checked_add(usize::try_from(zigzag >> 1).ok()?)?;
                }
            }
            // A double.
            3 => at += 8,
            _ => {}
        }
    }
}

/// Returns `None` for a control record, such as `<row_index=0>#`.
fn parse_row(record: &[u8]) -> Result<Option<Map>, String> {
    let nodes = yson::parse_list_fragment(record).map_err(|error| format!("not valid YSON: {error}"))?;
    match nodes.into_iter().next() {
        Some(Node { value: Value::Map(map), .. }) => check_width(map.entries.len()).map(|()| Some(map)),
        Some(node) if !node.is_entity() || node.attributes.is_empty() => {
            Err(format!("expected a row, such as {{column=1}};, found {}", node.describe()))
        }
        _ => Ok(None),
    }
}

/// One value for each column.
type YsonRow = Vec<Option<Node>>;

/// Rows that all lack the same columns, of those that may be lacking.
#[derive(Default)]
struct YsonBatch {
    rows: Vec<YsonRow>,
    spans: Vec<Range<u32>>,
    bad_records: Vec<BadRecord>,
}

impl YsonSyntax {
    fn bind(&self, map: Map) -> Result<YsonRow, RowError> {
        let mut row = vec![None; self.plans.len()];
        let mut entries: Vec<_> =
            map.entries.into_iter().map(|entry| (self.names.find(&entry.key), entry)).collect();
        let is_unrelated =
            |(found, entry): &(Option<_>, Entry)| found.is_none() && !self.names.resembles_column(&entry.key);
        if !row.is_empty() && !entries.is_empty() && entries.iter().all(is_unrelated) {
            let keys = listed(entries.iter().map(|(_, entry)| &entry.key));
            return Err(RowError::new(format!("no key of the row is a wanted column: it has {keys}")));
        }
        entries.sort_by_key(|(found, _)| found.is_none_or(|found| !found.exact));
        for (found, Entry { key, mut node, .. }) in entries {
            if let Some(found) = found.filter(|found| !found.exact) {
                self.names.check_inexact(&key, found, row[found.column].is_some()).map_err(RowError::new)?;
            }
            match found {
                Some(found) if row[found.column].is_none() => {
                    let plan = &self.plans[found.column];
                    if self.names.is_guessed && would_change(&node, plan) {
                        return Err(unlike_first_rows(plan, &node.describe().to_string()));
                    }
                    read_times(&mut node, plan)
                        .map_err(|reason| RowError::new(reason).in_column(plan.field.name()))?;
                    row[found.column] = Some(node);
                }
                Some(found) if found.exact => {
                    return Err(RowError::new(format!("the key {} is there twice", quoted(&key))));
                }
                _ if self.names.is_guessed => return Err(RowError::new(unknown_key(&key))),
                _ => {}
            }
        }
        Ok(row)
    }

    fn lacks(&self, row: &YsonRow, column: usize) -> bool {
        row[column].is_none() && (self.schema.columns[column].has_default || self.constants[column].is_some())
    }

    fn convert(&self, rows: &[YsonRow], like: Option<&YsonRow>) -> Result<RecordBatch, RowError> {
        let (entity, mut fields, mut columns) = (Node::default(), Vec::new(), Vec::new());
        for (index, (column, plan)) in self.schema.columns.iter().zip(&self.plans).enumerate() {
            columns.push(match (like.is_some_and(|row| self.lacks(row, index)), &self.constants[index]) {
                (true, Some(constant)) => decode::strictly(&vec![constant.token(); rows.len()], plan)?,
                (true, None) => continue,
                (false, _) => {
                    let cells: Vec<_> =
                        rows.iter().map(|row| row[index].as_ref().unwrap_or(&entity)).collect();
                    cells_from_yson(&cells, column)?
                }
            });
            fields.push(Arc::clone(&plan.field));
        }
        batch_of(fields, columns, rows.len()).map_err(RowError::new)
    }

    fn finish(
        &self,
        YsonBatch { rows, spans, bad_records }: YsonBatch,
        end: usize,
    ) -> Result<ParsedBatch, FatalRecord> {
        let at = spans.first().map_or(end, |span| span.start as usize);
        let ConvertedRows { batch, bad } =
            convert_rows(rows.len(), self.keep_going, |range| self.convert(&rows[range], rows.first()))
                .map_err(|reason| FatalRecord { at, reason })?;
        let good = (0..rows.len()).filter(|row| bad.binary_search_by_key(row, |(row, _)| *row).is_err());
        let good = good.take(batch.num_rows()).map(|row| spans[row].clone()).collect();
        let mut parsed = ParsedBatch { batch, spans: good, bad_records, skipped: Vec::new(), end };
        add_bad_records(&mut parsed, &spans, bad);
        Ok(parsed)
    }
}

impl Syntax for YsonSyntax {
    fn cut(&self, text: &[u8], ended: bool) -> Result<usize, String> {
        Ok(whole_records(text, ended))
    }

    fn is_blank(&self, text: &[u8]) -> bool {
        without_filler(text).is_empty()
    }

    fn decode(&self, text: &[u8]) -> Result<Vec<ParsedBatch>, FatalRecord> {
        let (mut done, mut run) = (Vec::new(), YsonBatch::default());
        for span in records(text, true) {
            let map = parse_row(&text[span.clone()]).map_err(RowError::new);
            match map.and_then(|map| map.map(|map| self.bind(map)).transpose()) {
                Ok(Some(row)) => {
                    let differs = |first| {
                        (0..row.len()).any(|column| self.lacks(first, column) != self.lacks(&row, column))
                    };
                    if run.rows.len() == BATCH_ROWS || run.rows.first().is_some_and(differs) {
                        done.push(self.finish(std::mem::take(&mut run), span.start)?);
                    }
                    run.rows.push(row);
                    run.spans.push(span.start as u32..span.end as u32);
                }
                Ok(None) => {}
                Err(reason) => run.bad_records.push(BadRecord { before_row: 0, span, reason }),
            }
        }
        done.push(self.finish(run, text.len())?);
        Ok(done)
    }

    fn has_lines(&self) -> bool {
        self.is_text
    }
}

pub(super) struct YsonPrinter(pub Schema);

impl Printer for YsonPrinter {
    fn print(&self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<(), String> {
        let mut line = Node::map(self.0.columns.iter().map(|column| (column.name.as_str(), Node::default())));
        let mut text = String::new();
        for row in 0..batch.num_rows() {
            let entries = line.as_map_mut().into_iter().flat_map(|map| &mut map.entries);
            for ((entry, column), array) in entries.zip(&self.0.columns).zip(batch.columns()) {
                let cell = cell_to_named_yson(array, &column.ty, row);
                entry.node = cell.map_err(|error| error.in_column(&column.name).without_row().to_string())?;
            }
            yson::write_text(&line, &mut text);
            text.push_str(";\n");
        }
        out.extend_from_slice(text.as_bytes());
        Ok(())
    }
}
