//! The INT96 times of Hive, Impala and Spark.

use std::sync::Arc;

use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::basic::Type;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{Int96, Int96Type};
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use super::size::rows_of;
use crate::format::nanoseconds::NANOSECONDS;
use crate::format::table::RangeReader;

/// INT96 is decoded to microseconds, the only unit that holds all its years, so what that drops is looked for first.
pub(super) fn check_no_nanoseconds(file: &RangeReader, metadata: &ArrowReaderMetadata) -> Result<(), String> {
    let has_nanoseconds = |chunk: &ColumnChunkMetaData, rows| -> Result<bool, ParquetError> {
        let pages = SerializedPageReader::new(Arc::new(file.clone()), chunk, rows, None)?;
        let mut reader = ColumnReaderImpl::<Int96Type>::new(chunk.column_descr_ptr(), Box::new(pages));
        loop {
            let (mut definitions, mut repetitions, mut times) = (Vec::new(), Vec::new(), Vec::new());
            let (_, _, levels) =
                reader.read_records(8 << 10, Some(&mut definitions), Some(&mut repetitions), &mut times)?;
            // The first two words count the nanoseconds of the day.
            let is_finer =
                |time: &Int96| (u64::from(time.data()[1]) << 32 | u64::from(time.data()[0])) % 1000 != 0;
            let found = times.iter().any(is_finer);
            if found || levels == 0 {
                return Ok(found);
            }
        }
    };
    for group in metadata.metadata().row_groups() {
        for chunk in group.columns().iter().filter(|chunk| chunk.column_type() == Type::INT96) {
            // An error is reported when the column is read.
            if has_nanoseconds(chunk, rows_of(group)).unwrap_or(false) {
                return Err(format!("column `{}`: {NANOSECONDS}", chunk.column_path().string()));
            }
        }
    }
    Ok(())
}
