//! Bad records, as an error or as rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, RecordBatch, StringArray};
use flow_core::schema::{Column, ColumnType, Schema};

use crate::connector::input::BadRow;
use crate::error::Error;

pub(super) fn fatal(reject: &BadRow) -> Error {
    Error::Data { location: reject.location.clone(), reason: reject.reason.clone() }
}

pub(in crate::engine) fn rejects_schema() -> Schema {
    let text = ["input", "location", "reason"].map(|name| Column::new(name, ColumnType::Utf8));
    Schema::new(text.into_iter().chain([Column::new("raw", ColumnType::String)]).collect())
}

pub(in crate::engine) fn rejects_batch<'a>(
    rejects: impl Iterator<Item = (&'a str, &'a BadRow)>,
) -> RecordBatch {
    let (inputs, rejects): (Vec<_>, Vec<_>) = rejects.unzip();
    let columns: Vec<ArrayRef> = vec![
        Arc::new(StringArray::from_iter_values(inputs)),
        Arc::new(StringArray::from_iter_values(rejects.iter().map(|it| it.location.to_string()))),
        Arc::new(StringArray::from_iter_values(rejects.iter().map(|it| &it.reason))),
        Arc::new(BinaryArray::from_iter_values(rejects.iter().map(|it| &it.raw))),
    ];
    RecordBatch::try_new(rejects_schema().to_stored_arrow(), columns)
        .expect("the columns are those of the schema")
}
