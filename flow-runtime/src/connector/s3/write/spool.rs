//! The local file that holds a checkpoint's objects until they are uploaded.
//!
//! All of them share one file, so that thousands of partitions take one descriptor and one sync.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use crate::connector::file::write::parts::PartStore;
use crate::disk::{Disk, RealDisk};
use crate::error::Error;
use crate::system::lock;

/// S3's limit is 1,024 bytes, of which this leaves room for a part's name.
const MAX_PREFIX_BYTES: usize = 960;

pub(super) struct ObjectSpool {
    /// Names its files, and marks the objects that were uploaded from it.
    pub id: String,
    /// The file, and its length.
    out: Mutex<(BufWriter<File>, u64)>,
}

/// Where the bytes of one object lie in a spool. This is stored in checkpoints.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct SpoolExtents(Vec<(u64, u64)>);

/// An object that is being written.
pub(super) struct SpooledObject {
    spool: Arc<ObjectSpool>,
    pub extents: SpoolExtents,
}

/// Begins a spool for each checkpoint that has rows.
pub(super) struct SpoolStore {
    /// Without one, a spool is a temporary file with no name.
    directory: Option<PathBuf>,
    /// How the ids of this output's spools start. Other outputs share the directory.
    tag: String,
    /// What users know the output by, and how long its key is.
    place: String,
    key_bytes: usize,
    pub current: Option<Arc<ObjectSpool>>,
}

impl SpoolStore {
    pub(super) fn new(directory: Option<&Path>, place: String, key_bytes: usize) -> Self {
        let tag = format!("s3-{:08x}-", crc32fast::hash(place.as_bytes()));
        Self { directory: directory.map(Path::to_owned), tag, place, key_bytes, current: None }
    }

    /// The path of a spool's `rows`, or of its list of what is `sent`, if they outlast the process.
    pub(super) fn path(&self, id: &str, extension: &str) -> Option<PathBuf> {
        self.directory.as_ref().map(|directory| directory.join(format!("{id}.{extension}")))
    }

    fn begin(&self) -> io::Result<ObjectSpool> {
        let id = format!("{}{:016x}", self.tag, RandomState::new().hash_one(()));
        let file = match self.directory.as_ref().zip(self.path(&id, "rows")) {
            None => tempfile::tempfile()?,
            Some((directory, path)) => {
                RealDisk.create_dir(directory)?;
                File::options().read(true).write(true).create_new(true).open(path)?
            }
        };
        Ok(ObjectSpool { id, out: Mutex::new((BufWriter::with_capacity(64 << 10, file), 0)) })
    }

    /// Ends the current spool, and makes it survive a crash if there are checkpoints.
    pub(super) fn finish(&mut self) -> io::Result<Option<(String, File)>> {
        let Some(spool) = self.current.take() else { return Ok(None) };
        let (out, _) = &mut *lock(&spool.out);
        out.flush()?;
        if let Some(directory) = &self.directory {
            out.get_ref().sync_data()?;
            RealDisk.sync_dir(directory)?;
        }
        Ok(Some((spool.id.clone(), out.get_ref().try_clone()?)))
    }

    /// Removes this output's files, but for those of one spool. What cannot be removed now is tried again later.
    pub(super) fn remove_all_but(&self, id: Option<&str>) {
        for entry in self.directory.iter().flat_map(fs::read_dir).flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.starts_with(&self.tag) && id.is_none_or(|id| !name.starts_with(id)) {
                _ = fs::remove_file(entry.path());
            }
        }
    }
}

impl PartStore for SpoolStore {
    type File = SpooledObject;

    fn create(&mut self, directory: &str) -> Result<SpooledObject, Error> {
        // This must fail now, since a checkpoint that holds such a key could never be published.
        if !directory.is_empty() && self.key_bytes + directory.len() > MAX_PREFIX_BYTES {
            return Err(Error::Failed(format!(
                "cannot write {}{directory}: a key's prefix may have at most {MAX_PREFIX_BYTES} bytes; partition by \
                 fewer or shorter values",
                self.place
            )));
        }
        let spool = match &self.current {
            Some(spool) => spool,
            None => self.current.insert(Arc::new(self.begin().map_err(|error| self.cannot_write(error))?)),
        };
        Ok(SpooledObject { spool: spool.clone(), extents: SpoolExtents::default() })
    }

    fn cannot_write(&self, error: io::Error) -> Error {
        let directory = self.directory.clone().unwrap_or_else(std::env::temp_dir);
        let (place, directory) = (&self.place, directory.display());
        Error::connector(place, format!("cannot keep the rows for {place} in {directory}: {error}"))
    }
}

impl Write for SpooledObject {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (out, length) = &mut *lock(&self.spool.out);
        out.write_all(bytes)?;
        match self.extents.0.last_mut() {
            Some((_, end)) if end == length => *end += bytes.len() as u64,
            _ => self.extents.0.push((*length, *length + bytes.len() as u64)),
        }
        *length += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl SpoolExtents {
    pub(super) fn size(&self) -> u64 {
        self.0.iter().map(|(start, end)| end - start).sum()
    }

    /// How long a spool must be to hold them.
    pub(super) fn end(&self) -> u64 {
        self.0.last().map_or(0, |&(_, end)| end)
    }

    /// Reads a range of the object.
    pub(super) fn read(&self, spool: &Mutex<File>, wanted: Range<u64>) -> io::Result<Vec<u8>> {
        let (mut bytes, mut before, mut file) = (Vec::new(), 0, lock(spool));
        for &(start, end) in &self.0 {
            let within = |offset: u64| offset.saturating_sub(before).min(end - start);
            let (from, to, filled) = (within(wanted.start), within(wanted.end), bytes.len());
            if from < to {
                bytes.resize(filled + (to - from) as usize, 0);
                file.seek(SeekFrom::Start(start + from))?;
                file.read_exact(&mut bytes[filled..])?;
            }
            before += end - start;
        }
        Ok(bytes)
    }
}

#[test]
fn objects_that_are_written_in_turns_are_read_back_apart() {
    let mut store = SpoolStore::new(None, String::new(), 0);
    let mut objects = [store.create("").unwrap(), store.create("").unwrap()];
    for (object, text) in [(0, "ab"), (0, "c"), (1, "123"), (0, "def"), (1, "4")] {
        objects[object].write_all(text.as_bytes()).unwrap();
    }
    let file = Mutex::new(store.finish().unwrap().unwrap().1);
    let read = |object: usize, range| String::from_utf8(objects[object].extents.read(&file, range).unwrap());
    assert_eq!([read(0, 0..9), read(0, 2..5), read(1, 3..4)].map(Result::unwrap), ["abcdef", "cde", "4"]);
}
