//! How large a Parquet column is once it is decoded, which decides how many rows make a batch.

use std::sync::Arc;

use parquet::basic::{Encoding, Type};
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::serialized_reader::SerializedPageReader;

use crate::format::table::RangeReader;

/// About what a column of a Parquet row group takes once it is decoded.
pub(super) fn decoded_bytes(file: &RangeReader, chunk: &ColumnChunkMetaData) -> usize {
    /// A column that is known to be this small may fall into one batch.
    const SMALL: usize = 8 << 20;
    /// A run of the longest value may make a batch this many times too large. Allowing less would let one long value
    /// cut a whole column of short ones into tiny batches.
    const MOST_EXCESS: usize = 16;
    let count = |number: i64| usize::try_from(number).unwrap_or(0);
    let (values, stated) = (count(chunk.num_values()), chunk.unencoded_byte_array_data_bytes().map(count));
    let size = match (chunk.column_type(), stated) {
        (Type::BYTE_ARRAY, Some(stated @ ..=SMALL)) => stated,
        (Type::BYTE_ARRAY, _) => {
            let (mean, longest) = dictionary_lengths(file, chunk).unwrap_or_default();
            let likely =
                stated.unwrap_or_else(|| count(chunk.uncompressed_size()).max(mean.saturating_mul(values)));
            likely.max((longest / MOST_EXCESS).saturating_mul(values))
        }
        (Type::FIXED_LEN_BYTE_ARRAY, _) => {
            count(chunk.column_descr().type_length().into()).saturating_mul(values)
        }
        _ => 0,
    };
    size.saturating_add(values.saturating_mul(8))
}

/// The mean and the greatest length in a column's dictionary. A fault is reported when the column is read.
fn dictionary_lengths(file: &RangeReader, chunk: &ColumnChunkMetaData) -> Option<(usize, usize)> {
    chunk.encodings().find(|it| matches!(it, Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY))?;
    let mut pages = SerializedPageReader::new(Arc::new(file.clone()), chunk, 0, None).ok()?;
    let Page::DictionaryPage { buf, num_values, .. } = pages.get_next_page().ok()?? else { return None };
    // Each value follows its length.
    let (mut rest, mut longest) = (&buf[..], 0);
    while let Some((length, after)) = rest.split_first_chunk() {
        let length = u32::from_le_bytes(*length) as usize;
        (rest, longest) = (after.get(length..)?, longest.max(length));
    }
    Some((buf.len().checked_div(num_values as usize)?, longest))
}

pub(super) fn rows_of(group: &RowGroupMetaData) -> usize {
    usize::try_from(group.num_rows()).unwrap_or(0)
}
