//! Rows to and from one Parquet file.

use std::error::Error;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::RecordBatch;
use flow_core::row::{FlowRow, RowError, Rows, from_batch};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use crate::format::parquet::footer::with_plain_types;

const BATCH_ROWS: usize = 8192;

type BoxedError = Box<dyn Error + Send + Sync>;

/// A Parquet file that cannot be read or written, or whose columns or values do not fit the row type.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {}: {cause}", path.display())]
pub struct FileError {
    action: &'static str,
    path: PathBuf,
    cause: BoxedError,
}

impl FileError {
    /// The file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The column or value at fault, if it is one. Its row is counted from the start of the file.
    pub fn row_error(&self) -> Option<&RowError> {
        self.cause.downcast_ref()
    }

    /// What the file system refused, if that is the fault.
    pub fn io_error(&self) -> Option<&std::io::Error> {
        self.cause.downcast_ref()
    }
}

/// Writes the rows to a Parquet file, which appears, or is replaced, only once it is whole.
///
/// # Errors
/// The first value that its column cannot hold, or a fault of the file system.
pub fn to_parquet<'a, T: FlowRow + 'a>(
    path: impl AsRef<Path>,
    rows: impl IntoIterator<Item = &'a T>,
) -> Result<(), FileError> {
    let path = path.as_ref();
    write(path, rows.into_iter()).map_err(|cause| FileError { action: "write", path: path.to_owned(), cause })
}

/// All the rows of a Parquet file. Fields find their columns by name, and no other column is read.
///
/// # Errors
/// As for [`from_batch`], or a file that cannot be read as Parquet.
pub fn from_parquet<T: FlowRow + 'static>(path: impl AsRef<Path>) -> Result<Vec<T>, FileError> {
    let path = path.as_ref();
    read(path).map_err(|cause| FileError { action: "read", path: path.to_owned(), cause })
}

fn write<'a, T: FlowRow + 'a>(path: &Path, rows: impl Iterator<Item = &'a T>) -> Result<(), BoxedError> {
    let schema = T::schema().to_stored_arrow();
    if schema.fields().is_empty() {
        return Err(format!("`{}` has no columns, and Parquet needs one", T::INFO.type_name).into());
    }
    let directory = path.parent().unwrap_or(path);
    // Not the usual temporary file, which only its owner could read.
    let file = tempfile::Builder::new().make_in(directory, |name| File::create_new(name))?;
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut writer = ArrowWriter::try_new(file.as_file(), schema, Some(properties))?;
    let mut builder = T::builder();
    for (index, row) in rows.enumerate() {
        T::append_self(&mut builder, row).map_err(|error| error.at_row(index))?;
        if (index + 1).is_multiple_of(BATCH_ROWS) {
            writer.write(&T::finish(&mut builder))?;
        }
    }
    writer.write(&T::finish(&mut builder))?;
    writer.close()?;
    file.as_file().sync_data()?;
    file.persist(path).map_err(|failure| failure.error)?;
    Ok(())
}

fn read<T: FlowRow + 'static>(path: &Path) -> Result<Vec<T>, BoxedError> {
    let file = File::open(path)?;
    let metadata = with_plain_types(ArrowReaderMetadata::load(&file, ArrowReaderOptions::new())?);
    let fields = metadata.schema().fields().iter().enumerate();
    let wanted = fields.filter(|(_, field)| T::INFO.columns().named(field.name()).is_some());
    // If a column is missing, all are read, so that the error can list them and name every other fault too.
    let columns = match Rows::<T>::new(&RecordBatch::new_empty(Arc::clone(metadata.schema()))) {
        Ok(_) => ProjectionMask::roots(metadata.parquet_schema(), wanted.map(|(index, _)| index)),
        Err(error) if metadata.metadata().file_metadata().num_rows() == 0 => return Err(error.into()),
        Err(_) => ProjectionMask::all(),
    };
    let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata);
    let mut rows = Vec::new();
    for batch in reader.with_projection(columns).with_batch_size(BATCH_ROWS).build()? {
        let mut more = from_batch(&batch?).map_err(|error| match error.row() {
            Some(row) => error.at_row(rows.len() + row),
            None => error,
        })?;
        rows.append(&mut more);
    }
    Ok(rows)
}
