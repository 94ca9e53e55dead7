//! Columns of text and bytes.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, StringArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::DataType;
use flow_core::yson;

use super::ColumnDecoder;
use crate::format::json::any::{spelled_bytes, to_node};
use crate::format::json::scan::{is_literal, whole_value};
use crate::format::plan::Shape;
use crate::format::token::{Form, Hint, NO_HINT, Token, TokenColumn};
use crate::setting::Setting;

impl ColumnDecoder<'_> {
    pub(super) fn strings<'t>(mut self, tokens: impl TokenColumn<'t>) -> ArrayRef {
        let mut values = Vec::with_capacity(tokens.clone().map(|token| token.bytes.len()).sum());
        let mut offsets = vec![0; tokens.len() + 1];
        let is_verbatim = self.plan.is_string();
        for (row, (offset, token)) in offsets[1..].iter_mut().zip(tokens.clone()).enumerate() {
            if is_verbatim
                && matches!(token.form, Form::Bare | Form::Quoted | Form::String)
                && !token.bytes.is_empty()
            {
                values.extend_from_slice(token.bytes);
            } else {
                self.note_present_before(row);
                self.unusual_string(token, &mut values);
            }
            *offset = values.len() as i32;
        }
        self.note_present_before(tokens.len());
        let bytes = BinaryArray::new(OffsetBuffer::new(offsets.into()), values.into(), self.nulls.finish());
        if self.plan.field.data_type() == &DataType::Binary {
            return Arc::new(bytes);
        }
        // The one check of UTF-8, over the whole column.
        if let Ok(text) = StringArray::try_from_binary(bytes.clone()) {
            return Arc::new(text);
        }
        let hint =
            format!("it is not UTF-8; name the file's encoding, as in {} windows-1252", Setting::Encoding);
        let checked = bytes.iter().zip(tokens).enumerate().map(|(row, (value, token))| {
            Some(str::from_utf8(value?).unwrap_or_else(|_| {
                self.note(row, token, &hint);
                ""
            }))
        });
        Arc::new(checked.collect::<StringArray>())
    }

    #[inline(never)]
    fn unusual_string(&mut self, token: Token<'_>, values: &mut Vec<u8>) {
        // Where there can be no null, an empty field is an empty string.
        let is_empty_field = token.form == Form::Bare && token.bytes.is_empty();
        if !token.has_value() || (is_empty_field && (self.plan.field.is_nullable() || !self.plan.is_string()))
        {
            let is_value = token.form == Form::Null && !self.plan.field.is_nullable();
            match self.plan.shape {
                Shape::Json if is_value => values.extend_from_slice(b"null"),
                Shape::Yson if is_value => values.push(b'#'),
                _ => return self.null(token),
            }
            return self.nulls.append_non_null();
        }
        let value = match (&self.plan.shape, token.form) {
            (_, Form::Literal) if !is_literal(token.bytes) => Err("it is not valid JSON".into()),
            (Shape::Json, _) => json_text(token),
            (Shape::Yson, _) => yson_bytes(token).map(Cow::Owned),
            (_, Form::Nested) => spelled_bytes(token.bytes).map(Cow::Owned).ok_or(NO_HINT),
            _ => token.text().map_err(Hint::from),
        };
        match value {
            Ok(value) => {
                values.extend_from_slice(&value);
                self.nulls.append_non_null();
            }
            Err(hint) => self.refuse(token, &hint),
        }
    }
}

fn json_text(token: Token<'_>) -> Result<Cow<'_, [u8]>, Hint> {
    let text = match token.form {
        Form::String | Form::Escaped => Cow::Owned([b"\"", token.bytes, b"\""].concat()),
        _ => token.text()?,
    };
    serde_json::from_slice::<serde::de::IgnoredAny>(&text).map_err(|error| error.to_string())?;
    Ok(text)
}

fn yson_bytes(token: Token<'_>) -> Result<Vec<u8>, Hint> {
    let node = match token.is_csv() {
        true => {
            let text = token.text()?;
            whole_value(&text).and_then(to_node).or_else(|why| yson::parse(&text).or(Err(why)))?
        }
        false => to_node(token)?,
    };
    Ok(yson::to_binary(&node))
}
