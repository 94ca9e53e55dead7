//! Columns of fixed width.

use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, BooleanArray, NullArray, make_array};
use arrow::buffer::{BooleanBuffer, Buffer};
use arrow::datatypes::{DataType, Decimal256Type, DecimalType, i256};

use super::number::{self, digits, is_usual_time};
use super::{ColumnDecoder, spells_null, trimmed};
use crate::format::plan::Shape;
use crate::format::scan::hex_byte;
use crate::format::token::{Form, Hint, NO_HINT, Token, TokenColumn};

impl ColumnDecoder<'_> {
    pub(super) fn scalars<'t>(mut self, tokens: impl TokenColumn<'t>) -> ArrayRef {
        let (rows, stored) = (tokens.len(), self.plan.field.data_type());
        let up_to =
            |most: u64| move |text: &[u8]| digits(text).filter(|&value| value <= most).map(u64::cast_signed);
        let narrowed = |values: Vec<i64>| match stored.primitive_width() {
            Some(1) => values.into_iter().map(|value| value as i8).collect(),
            Some(2) => values.into_iter().map(|value| value as i16).collect(),
            Some(4) => values.into_iter().map(|value| value as i32).collect(),
            _ => Buffer::from_vec(values),
        };
        let buffer = match self.plan.shape {
            Shape::Integer(ty) => {
                let most = ty.bounds().map_or(0, |(_, most)| most as u64);
                narrowed(self.each(tokens, up_to(most), |text| number::integer(text, ty)))
            }
            Shape::UnixTime => {
                let usual =
                    |text: &[u8]| digits(text).filter(|&value| is_usual_time(value)).map(u64::cast_signed);
                narrowed(self.each(tokens, usual, number::unix_time))
            }
            Shape::Instant(ty) => narrowed(self.each(tokens, |_| None, |text| number::instant(text, ty))),
            Shape::Float => Buffer::from_vec(self.floats::<f32>(tokens)),
            Shape::Double => Buffer::from_vec(self.floats::<f64>(tokens)),
            Shape::Uuid => Buffer::from_vec(self.each(tokens, |_| None, uuid).into_flattened()),
            Shape::Decimal { precision, scale } => {
                let values = self.each(tokens, |_| None, |text| decimal(text, precision, scale));
                match stored {
                    DataType::Decimal128(..) => values.into_iter().map(i256::as_i128).collect(),
                    _ => Buffer::from_vec(values),
                }
            }
            Shape::Bool => {
                let values = self.each(tokens, usual_boolean, boolean);
                let values = BooleanBuffer::collect_bool(rows, |row| values[row]);
                return Arc::new(BooleanArray::new(values, self.nulls.finish()));
            }
            _ => {
                self.each::<()>(tokens, |_| None, |_| Err(NO_HINT));
                return Arc::new(NullArray::new(rows));
            }
        };
        let data = ArrayData::builder(stored.clone()).len(rows).add_buffer(buffer).nulls(self.nulls.finish());
        make_array(data.build().expect("there is a value of the type's width for each row"))
    }

    fn floats<'t, T: std::str::FromStr + Copy + Default + Into<f64>>(
        &mut self,
        tokens: impl TokenColumn<'t>,
    ) -> Vec<T> {
        let has_points = !self.numbers.decimal_comma;
        self.each(tokens, |text| has_points.then(|| number::float(text).ok())?, number::float)
    }

    /// `usual` sees the raw bytes of any token. `any` sees the trimmed text of a value that it passed over.
    #[inline]
    fn each<'t, T: Default>(
        &mut self,
        tokens: impl TokenColumn<'t>,
        usual: impl Fn(&[u8]) -> Option<T>,
        any: impl Fn(&[u8]) -> Result<T, Hint>,
    ) -> Vec<T> {
        let mut values: Vec<_> = std::iter::repeat_with(T::default).take(tokens.len()).collect();
        let (mut tokens, mut row) = (tokens, 0);
        while let Some((count, token)) = fill_while_usual(&mut values[row..], &mut tokens, &usual) {
            row += count;
            self.note_present_before(row);
            match token.bytes.is_empty() {
                true => self.null(token),
                false => values[row] = self.unusual(token, &any).unwrap_or_default(),
            }
            row += 1;
        }
        self.note_present_before(values.len());
        values
    }

    #[inline(never)]
    fn unusual<T>(&mut self, token: Token<'_>, read: &dyn Fn(&[u8]) -> Result<T, Hint>) -> Option<T> {
        let outcome = token.text().map_err(Hint::from).and_then(|text| {
            let text = trimmed(&text);
            let value = match token.form {
                Form::Nested => Err(NO_HINT),
                _ if token.is_csv() => self.numbers.standard(text).and_then(|text| read(&text)),
                _ => read(text),
            };
            match value {
                Err(_) if spells_null(text) || text.eq_ignore_ascii_case(b"nan") => Ok(None),
                value => value.map(Some),
            }
        });
        match &outcome {
            Ok(Some(_)) => self.nulls.append_non_null(),
            Ok(None) => self.null(token),
            Err(hint) => self.refuse(token, hint),
        }
        outcome.ok().flatten()
    }
}

/// Returns the first token that is not usual, after the number of those before it. The loop stands apart from the rare
/// cases so that it keeps everything in registers.
#[inline(never)]
fn fill_while_usual<'t, T>(
    values: &mut [T],
    tokens: &mut impl TokenColumn<'t>,
    usual: impl Fn(&[u8]) -> Option<T>,
) -> Option<(usize, Token<'t>)> {
    let mut rest = tokens.clone();
    for (count, value) in values.iter_mut().enumerate() {
        let token = rest.next()?;
        let Some(usual) = usual(token.bytes) else {
            *tokens = rest;
            return Some((count, token));
        };
        *value = usual;
    }
    None
}

/// True and false alternate at random, so this does not branch on which it is.
#[inline]
fn usual_boolean(text: &[u8]) -> Option<bool> {
    let last = u32::from_le_bytes(*text.last_chunk()?);
    let is_true = (text.len() == 4) & (last == u32::from_le_bytes(*b"true"));
    let is_false = (text.len() == 5) & (last == u32::from_le_bytes(*b"alse")) & (text[0] == b'f');
    (is_true | is_false).then_some(is_true)
}

fn boolean(text: &[u8]) -> Result<bool, Hint> {
    let is_among = |words: [&str; 6]| words.iter().any(|word| text.eq_ignore_ascii_case(word.as_bytes()));
    if is_among(["1", "true", "t", "yes", "y", "1.0"]) {
        Ok(true)
    } else if is_among(["0", "false", "f", "no", "n", "0.0"]) {
        Ok(false)
    } else {
        Err("write true or false, yes or no, or 1 or 0".into())
    }
}

fn decimal(text: &[u8], precision: u8, scale: i8) -> Result<i256, Hint> {
    let value = number::scaled(text, scale)?;
    let fits = Decimal256Type::is_valid_decimal_precision(value, precision);
    if fits { Ok(value) } else { Err("it has too many digits".into()) }
}

fn uuid(text: &[u8]) -> Result<[u8; 16], Hint> {
    let digits: Vec<_> = text.iter().copied().filter(|&byte| byte != b'-').collect();
    let bytes: Option<Vec<_>> = digits.chunks(2).map(hex_byte).collect();
    bytes.and_then(|bytes| bytes.try_into().ok()).ok_or(NO_HINT)
}
