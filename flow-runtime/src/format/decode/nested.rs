//! Lists, dicts, structs, tuples and variants, which every text format but YSON spells as JSON.
//!
//! A column of them is split into columns of its parts, which are decoded like any other.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, ListArray, MapArray, StructArray};
use arrow::buffer::OffsetBuffer;

use super::{ColumnDecoder, member, spells_null, trimmed, values};
use crate::format::json::object::ObjectReader;
use crate::format::json::scan::{for_each_part, whole_value};
use crate::format::keys::KeyBinder;
use crate::format::plan::{ColumnPlan, Shape};
use crate::format::token::{Form, Hint, NO_HINT, Token, TokenColumn, column_of};

type Unescaped<'a> = Result<Cow<'a, [u8]>, &'static str>;

impl ColumnDecoder<'_> {
    /// Gives `split` the JSON of a row that has a value, and says whether that went well.
    fn open<'a>(
        &mut self,
        token: Token<'_>,
        text: &'a Unescaped<'_>,
        split: impl FnOnce(&'a [u8]) -> Result<(), Hint>,
    ) -> bool {
        let outcome = match text {
            Ok(text) if spells_null(trimmed(text)) => {
                self.null(token);
                return false;
            }
            Ok(text) if token.form == Form::Nested => split(text),
            Ok(text) => match whole_value(text) {
                Ok(Token { bytes, form: Form::Nested }) => split(bytes),
                _ => Err("write it as JSON".into()),
            },
            Err(hint) => Err(Hint::from(*hint)),
        };
        match &outcome {
            Ok(()) => self.nulls.append_non_null(),
            Err(hint) => self.refuse(token, hint),
        }
        outcome.is_ok()
    }

    pub(super) fn lists<'t>(mut self, tokens: impl TokenColumn<'t>, item: &ColumnPlan) -> ArrayRef {
        let texts: Vec<_> = tokens.clone().map(|token| token.text()).collect();
        let pair = match (&self.plan.shape, &item.shape) {
            (Shape::Dict(_), Shape::Tuple(pair)) => Some(pair),
            _ => None,
        };
        let width = if pair.is_some() { 2 } else { 1 };
        let (mut items, mut offsets) = (Vec::new(), vec![0]);
        for (token, text) in tokens.zip(&texts) {
            let before = items.len();
            let split = |text| match pair {
                Some(_) => split_dict(text, &mut items),
                None => split_array(text, &mut items),
            };
            if !self.open(token, text, split) {
                items.truncate(before);
            }
            offsets.push((items.len() / width) as i32);
        }
        let known = self.bad.len();
        let items = match pair {
            Some(pair) => Arc::new(self.assemble(&items, pair, items.len() / 2, None)),
            None => values(column_of(&items, 0, 1), item, self.numbers, self.bad),
        };
        for error in self.bad.split_off(known) {
            let item = error.row().unwrap_or(0);
            let row = offsets.partition_point(|&offset| offset as usize <= item) - 1;
            self.bad.push(error.in_column(&(item - offsets[row] as usize).to_string()).at_row(row));
        }
        let (field, offsets, nulls) =
            (Arc::clone(&item.field), OffsetBuffer::new(offsets.into()), self.nulls.finish());
        match pair {
            Some(_) => Arc::new(MapArray::new(field, offsets, items.as_struct().clone(), nulls, false)),
            None => Arc::new(ListArray::new(field, offsets, items, nulls)),
        }
    }

    /// Members go by name in an object, and by position in an array.
    pub(super) fn structs<'t>(
        mut self,
        tokens: impl TokenColumn<'t>,
        members: &[ColumnPlan],
        names: Option<&KeyBinder>,
    ) -> ArrayRef {
        let texts: Vec<_> = tokens.clone().map(|token| token.text()).collect();
        let is_variant = matches!(self.plan.shape, Shape::Variant(..));
        let mut reader = names.map(ObjectReader::new);
        let mut parts = Vec::with_capacity(texts.len() * members.len());
        for (token, text) in tokens.zip(&texts) {
            let before = parts.len();
            let is_good = self.open(token, text, |text| {
                match &mut reader {
                    Some(reader) if text.starts_with(b"{") => {
                        parts.resize(before + members.len(), Token::ABSENT);
                        reader.read(text, 0, &mut parts[before..]).map_err(|error| error.reason(text))?;
                    }
                    _ if is_variant => return Err("write it as an object with one key".into()),
                    _ => split_exactly(text, members.len(), &mut parts)?,
                }
                if is_variant && parts[before..].iter().filter(|part| part.has_value()).count() != 1 {
                    return Err("it must have exactly one of the alternatives".into());
                }
                Ok(())
            });
            if !is_good {
                parts.truncate(before);
                parts.resize(before + members.len(), Token::MASKED);
            }
        }
        let nulls = self.nulls.finish();
        Arc::new(self.assemble(&parts, members, texts.len(), nulls))
    }

    fn assemble(
        &mut self,
        parts: &[Token<'_>],
        members: &[ColumnPlan],
        rows: usize,
        nulls: Option<arrow::buffer::NullBuffer>,
    ) -> StructArray {
        let columns = members.iter().enumerate().map(|(index, plan)| {
            member(column_of(parts, index, members.len()), plan, self.numbers, self.bad)
        });
        let fields = members.iter().map(|plan| Arc::clone(&plan.field)).collect();
        StructArray::try_new_with_length(fields, columns.collect(), nulls, rows)
            .expect("each member is decoded to its field's type")
    }
}

fn split_array<'a>(text: &'a [u8], items: &mut Vec<Token<'a>>) -> Result<(), Hint> {
    if !text.starts_with(b"[") {
        return Err(NO_HINT);
    }
    Ok(for_each_part(text, |_, item| items.push(item))?)
}

fn split_exactly<'a>(text: &'a [u8], count: usize, items: &mut Vec<Token<'a>>) -> Result<(), Hint> {
    let before = items.len();
    split_array(text, items)?;
    match items.len() - before {
        found if found == count => Ok(()),
        found => Err(format!("it has {found} items where {count} are needed").into()),
    }
}

/// Splits a dict that is written as an object, or as an array of pairs.
fn split_dict<'a>(text: &'a [u8], parts: &mut Vec<Token<'a>>) -> Result<(), Hint> {
    if text.starts_with(b"{") {
        return Ok(for_each_part(text, |key, value| parts.extend([key, value]))?);
    }
    let mut pairs = Vec::new();
    split_array(text, &mut pairs)?;
    pairs.into_iter().try_for_each(|pair| match pair.form {
        Form::Nested => split_exactly(pair.bytes, 2, parts),
        _ => Err("write it as an object, or as an array of pairs".into()),
    })
}
