//! JSON objects: one a line, pretty-printed one after another, in one array, or one a message.

pub(super) mod any;
pub(super) mod object;
pub(crate) mod print;
mod sample;
pub(super) mod scan;
pub(crate) mod write;

use std::sync::Arc;

use flow_core::schema::ColumnType;
use memchr::{memchr2, memrchr_iter};

use self::object::ObjectReader;
use self::sample::{is_settled, note_keys, parts_of};
use self::scan::{JsonError, skip_spaces, unexpected, whole_value};
use super::infer::{SAMPLE, infer_schema, json_types};
use super::keys::KeyBinder;
use super::records::{RecordLayout, TokenBuffer};
use super::request::ReadRequest;
use super::scan::{BYTE_ORDER_MARK, without_mark};
use super::syntax::{FatalRecord, OpenSyntax, ParsedBatch, Syntax, TextStart};
use super::token::Form;

const AN_OBJECT: &str = "an object, such as {\"column\": 1}";

pub(super) fn open(head: TextStart<'_>, wanted: &ReadRequest) -> Result<Option<OpenSyntax>, String> {
    let start = skip_spaces(head.bytes, 0);
    let Some(&first) = head.bytes.get(start) else { return Ok(None) };
    let (framing, length) = if first == b'[' { (Framing::Array, start + 1) } else { (Framing::Sequence, 0) };
    let (sample, is_complete) = framing.sample(&head.bytes[length..], head);
    if !is_complete && (sample.is_empty() || wanted.schema.is_none()) {
        return Ok(None);
    }
    let decoder = JsonDecoder::new(wanted, sample)?;
    if !is_complete && !decoder.is_settled() {
        return Ok(None);
    }
    Ok(Some((Arc::new(JsonSyntax { decoder, framing }), length)))
}

/// Reads objects as rows.
pub(crate) struct JsonDecoder {
    table: RecordLayout,
    names: KeyBinder,
}

impl JsonDecoder {
    /// The `sample` of first values shows how keys are spelled and, without a schema, gives the columns.
    pub(crate) fn new<'a>(
        wanted: &ReadRequest,
        sample: impl IntoIterator<Item = &'a [u8]>,
    ) -> Result<Self, String> {
        let sample = sample.into_iter().map(|text| without_mark(text).trim_ascii_start());
        let objects: Vec<_> =
            sample.filter(|text| text.starts_with(b"{") && whole_value(text).is_ok()).collect();
        let schema = wanted.schema_or(|| {
            let values = objects.iter().flat_map(|object| parts_of(object));
            Ok(infer_schema(values.map(|(key, value)| (key, json_types(value))), ColumnType::Json))
        })?;
        let mut table = RecordLayout::new(&schema, wanted);
        table.is_guessed = wanted.schema.is_none();
        let mut names = KeyBinder::new(schema.columns.iter().map(|it| it.name.as_str()), table.is_guessed);
        objects.iter().for_each(|object| note_keys(object, &mut table.plans, &mut names));
        Ok(Self { table, names })
    }

    fn is_settled(&self) -> bool {
        self.names.is_settled() && self.table.plans.iter().all(is_settled)
    }

    /// Reads values that hold one object each. Spans and ends count values, not bytes.
    #[cfg(feature = "kafka")]
    pub(crate) fn decode_values<'a>(
        &'a self,
        values: impl IntoIterator<Item = &'a [u8]>,
    ) -> Vec<ParsedBatch> {
        let values = values.into_iter();
        let mut records =
            TokenBuffer::new(&self.table, values.size_hint().0 * super::records::SHORT_RECORD_BYTES);
        let mut reader = ObjectReader::new(&self.names);
        let mut count = 0;
        for text in values.map(without_mark) {
            let at = skip_spaces(text, 0);
            let end = match text.get(at) {
                Some(b'{') => reader.read(text, at, records.begin()).map_err(|error| error.reason(text)),
                Some(_) => Err(unexpected(text, at, AN_OBJECT).reason(text)),
                None => Err(format!("expected {AN_OBJECT}, found nothing")),
            };
            match end.and_then(|end| scan::check_nothing_follows(text, end)) {
                Ok(()) => records.accept(count..count + 1),
                Err(reason) => records.refuse(count..count + 1, reason),
            }
            count += 1;
        }
        records.finish(count)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Framing {
    /// Objects follow each other. After broken JSON, reading goes on at the next line that starts one.
    Sequence,
    /// The header was `[`. Nothing can be trusted after broken JSON.
    Array,
}

impl Framing {
    /// Passes over what may stand between records.
    #[inline]
    fn skip_filler(self, text: &[u8], mut at: usize) -> usize {
        loop {
            match text.get(at) {
                // The last two are the record separator of RFC 7464, and the end of a DOS file.
                Some(b'\n' | b'\r' | b' ' | b'\t' | b',' | 0x1e | 0x1a) => at += 1,
                Some(b'[' | b']') if self == Self::Array => at += 1,
                Some(0xef) if text[at..].starts_with(BYTE_ORDER_MARK) => at += BYTE_ORDER_MARK.len(),
                _ => return at,
            }
        }
    }

    /// The end of the record at `at`, good or bad, if the text holds all of it.
    fn record_end(self, text: &[u8], at: usize, ended: bool) -> Result<Option<usize>, String> {
        if self == Self::Sequence && text[at] != b'{' {
            return Ok(end_of_broken(text, at, ended));
        }
        match scan::value(text, at, 0) {
            Ok((token, end)) if token.form == Form::Nested || end < text.len() => Ok(Some(end)),
            Ok(_) | Err(JsonError::Unfinished) if !ended => Ok(None),
            _ if self == Self::Sequence => Ok(end_of_broken(text, at, ended)),
            Ok(_) => Err(JsonError::Unfinished.reason(text)),
            Err(error) => Err(error.reason(text)),
        }
    }

    /// The first records, and whether they are all that a sample takes.
    fn sample<'a>(self, text: &'a [u8], head: TextStart<'_>) -> (Vec<&'a [u8]>, bool) {
        let (mut at, mut records) = (self.skip_filler(text, 0), Vec::new());
        while at < text.len().min(SAMPLE) {
            match self.record_end(text, at, head.ended) {
                Ok(Some(end)) => {
                    records.push(&text[at..end]);
                    at = self.skip_filler(text, end);
                }
                Ok(None) => break,
                Err(_) => return (records, true),
            }
        }
        let is_complete = head.ended || (!records.is_empty() && (head.paused || at >= SAMPLE));
        (records, is_complete)
    }
}

/// A hint for a line that is no JSON at all, since JSON is what a pipe is taken for.
fn other_format(record: &[u8]) -> &'static str {
    let has_separator = record.iter().any(|byte| b",;\t|".contains(byte));
    if has_separator && !record.contains(&b'{') {
        "; if this is CSV, put csv: before the place, as in csv:-"
    } else {
        ""
    }
}

/// A broken record is one line or, if it is pretty-printed, all up to the next object.
fn end_of_broken(text: &[u8], start: usize, ended: bool) -> Option<usize> {
    let line_end = |from: usize| memchr2(b'\n', b'\r', &text[from..]).map(|at| from + at + 1);
    let mut end = line_end(start);
    if end.is_some_and(|end| text[start..end].trim_ascii_end() == b"{") {
        end = std::iter::successors(end, |&at| line_end(at)).find(|&at| {
            text.get(at) == Some(&b'{') || (text[at - 1] == b'\n' && is_between_objects(text, at))
        });
    }
    end.or(ended.then_some(text.len()))
}

/// Whether the line at `at` starts an object and the one before ends one, which no JSON value has inside.
fn is_between_objects(text: &[u8], at: usize) -> bool {
    let indent = text[at..].iter().take_while(|byte| b" \t".contains(byte)).count();
    text.get(at + indent) == Some(&b'{') && text[..at].trim_ascii_end().ends_with(b"}")
}

struct JsonSyntax {
    decoder: JsonDecoder,
    framing: Framing,
}

impl Syntax for JsonSyntax {
    fn cut(&self, text: &[u8], ended: bool) -> Result<usize, String> {
        let mut cut = 0;
        if self.framing == Framing::Sequence {
            let mut lines = memrchr_iter(b'\n', text).map(|at| at + 1);
            cut = lines.find(|&at| is_between_objects(text, at)).unwrap_or(0);
        }
        loop {
            let at = self.framing.skip_filler(text, cut);
            if at == text.len() {
                // An array's closing bracket is left for `check_end`.
                return Ok(if self.framing == Framing::Array { cut } else { at });
            }
            match self.framing.record_end(text, at, ended) {
                Ok(Some(end)) => cut = end,
                // Once the filler is gone, the error's line is that of the record.
                Err(_) if cut == 0 && at > 0 => return Ok(at),
                Err(reason) if cut == 0 => return Err(reason),
                _ => return Ok(cut),
            }
        }
    }

    fn is_blank(&self, text: &[u8]) -> bool {
        self.framing.skip_filler(text, 0) == text.len()
    }

    fn check_end(&self, rest: &[u8]) -> Result<(), String> {
        match self.framing {
            Framing::Array if !rest.trim_ascii_end().ends_with(b"]") => {
                Err("the array is never closed; the file is incomplete".to_owned())
            }
            _ => Ok(()),
        }
    }

    fn decode(&self, text: &[u8]) -> Result<Vec<ParsedBatch>, FatalRecord> {
        let mut records = TokenBuffer::new(&self.decoder.table, text.len());
        let mut reader = ObjectReader::new(&self.decoder.names);
        let mut at = self.framing.skip_filler(text, 0);
        while at < text.len() && !records.is_stopped() {
            let outcome = match text[at] {
                b'{' => reader.read(text, at, records.begin()),
                _ => Err(unexpected(text, at, AN_OBJECT)),
            };
            let end = match outcome {
                Ok(end) => {
                    records.accept(at..end);
                    end
                }
                Err(error) => {
                    let end = self.framing.record_end(text, at, true).ok().flatten().unwrap_or(text.len());
                    let error = match error {
                        // What the next record starts with is not this one's fault.
                        JsonError::Unexpected { at, .. } if at >= end => JsonError::Unfinished,
                        error => error,
                    };
                    records.refuse(at..end, error.reason(&text[..end]) + other_format(&text[at..end]));
                    end
                }
            };
            at = self.framing.skip_filler(text, end);
        }
        Ok(records.finish(at))
    }
}
