//! The rows of one transaction, kept in a file so that it can be made again.
//!
//! The file is an Arrow stream, not what was sent, since the table's types may have changed by then.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use crc32fast::Hasher;
use tempfile::TempPath;

use crate::connector::{BoxError, directory_of};
use crate::disk::{Disk, DiskFile, RealDisk};
use crate::row::describe_row;

const BUFFER_BYTES: usize = 256 << 10;
/// The disk is asked to start storing after this much, so that a checkpoint has little left to wait for.
const WRITE_BACK_BYTES: usize = 4 << 20;

pub(super) struct RowSpool {
    path: PathBuf,
    /// `None` for one that an earlier run wrote.
    writer: Option<StreamWriter<BufWriter<SpoolFile>>>,
    /// Without a state directory, this removes the file.
    temporary: Option<TempPath>,
}

struct SpoolFile {
    file: File,
    checksum: Hasher,
    /// How much was written since the last write-back, for a file that must last.
    unstored: Option<usize>,
}

impl RowSpool {
    /// With no path, it is a temporary file.
    pub(super) fn create(path: Option<&Path>, schema: &arrow::datatypes::Schema) -> Result<Self, BoxError> {
        let (file, path, temporary) = match path {
            Some(path) => {
                let created = RealDisk.create_dir(directory_of(path)).and_then(|()| File::create(path));
                (created.map_err(failed("create", path))?, path.to_owned(), None)
            }
            None => {
                let created = tempfile::Builder::new().prefix("flow-postgres-").tempfile();
                let (file, temporary) = created?.into_parts();
                (file, temporary.to_path_buf(), Some(temporary))
            }
        };
        let file = SpoolFile { file, checksum: Hasher::new(), unstored: temporary.is_none().then_some(0) };
        let writer = StreamWriter::try_new(BufWriter::with_capacity(BUFFER_BYTES, file), schema);
        Ok(Self { writer: Some(writer.map_err(failed("write", &path))?), path, temporary })
    }

    /// One that [`Self::sync`] gave this checksum.
    pub(super) fn reopen(path: &Path, checksum: u32) -> Result<Self, BoxError> {
        let (mut file, mut found) = (File::open(path).map_err(failed("open", path))?, Hasher::new());
        let mut buffer = vec![0; BUFFER_BYTES];
        while let length @ 1.. = file.read(&mut buffer).map_err(failed("read", path))? {
            found.update(&buffer[..length]);
        }
        if found.finalize() != checksum {
            return Err(
                format!("{}, which holds the last checkpoint's rows, is damaged", path.display()).into()
            );
        }
        Ok(Self { path: path.to_owned(), writer: None, temporary: None })
    }

    pub(super) fn append(&mut self, batch: &RecordBatch) -> Result<(), BoxError> {
        self.writer.iter_mut().try_for_each(|writer| writer.write(batch)).map_err(failed("write", &self.path))
    }

    /// Makes it survive a crash, and returns its checksum.
    pub(super) fn sync(&mut self) -> Result<u32, BoxError> {
        let writer = self.writer.as_mut().expect("a reopened spool is only read").get_mut();
        let synced = writer.flush().and_then(|()| writer.get_mut().file.sync());
        synced
            .and_then(|()| RealDisk.sync_dir(directory_of(&self.path)))
            .map_err(failed("sync", &self.path))?;
        Ok(writer.get_ref().checksum.clone().finalize())
    }

    /// All batches so far, from the first.
    pub(super) fn read(&mut self) -> Result<StreamReader<BufReader<File>>, BoxError> {
        self.writer.iter_mut().try_for_each(|writer| writer.flush()).map_err(failed("write", &self.path))?;
        let file = File::open(&self.path).map_err(failed("open", &self.path))?;
        StreamReader::try_new_buffered(file, None).map_err(failed("read", &self.path))
    }

    /// The row with this number, for a message.
    pub(super) fn describe(&mut self, mut row: u64) -> Option<String> {
        for batch in self.read().ok()?.map_while(Result::ok) {
            match row.checked_sub(batch.num_rows() as u64) {
                Some(later) => row = later,
                None => return Some(describe_row(&batch, row as usize)),
            }
        }
        None
    }

    pub(super) fn remove(self) -> Result<(), BoxError> {
        let removed = self.temporary.map_or_else(|| fs::remove_file(&self.path), TempPath::close);
        removed.map_err(failed("remove", &self.path))
    }
}

impl Write for SpoolFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = self.file.write(bytes)?;
        if let Some(unstored) = &mut self.unstored {
            self.checksum.update(&bytes[..length]);
            *unstored += length;
            if *unstored >= WRITE_BACK_BYTES {
                *unstored = 0;
                self.file.write_back();
            }
        }
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// For `map_err`.
pub(super) fn failed<E: std::fmt::Display>(action: &str, path: &Path) -> impl FnOnce(E) -> BoxError {
    move |error| format!("cannot {action} {}: {error}", path.display()).into()
}
