//! Files that are open only while they are among the most recently opened, so that any number can be read.

use std::collections::VecDeque;
use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::connector::file::path::{directory_of, readable_entries};
use crate::format::ByteRanges;
use crate::system::lock;

/// A quarter of the lowest limit that systems commonly set.
const MAX_OPEN_FILES: usize = 64;

/// The open files of the whole process, since the system's limit is for the process.
static OPEN: Mutex<VecDeque<Weak<FileHandle>>> = Mutex::new(VecDeque::new());

/// What stays the same when a file is renamed or written to. The birth time tells a reused inode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(in crate::connector) struct FileId {
    device: u64,
    inode: u64,
    born: u64,
}

/// A file's identity, size and times. Any write changes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(in crate::connector) struct FileStat {
    pub identity: FileId,
    pub size: u64,
    modified: u64,
    /// Unlike the modification time, no program can set it back.
    changed: i64,
}

impl FileStat {
    /// Describes the file or directory at `path`, whose metadata is at hand.
    #[cfg_attr(unix, expect(unused_variables))]
    pub(super) fn of(path: &Path, metadata: &Metadata) -> io::Result<Self> {
        #[cfg(unix)]
        return Ok(Self::of_unix(metadata));
        #[cfg(windows)]
        return Self::of_windows(winapi_util::Handle::from_path_any(path)?, metadata);
    }

    fn of_open(file: &File) -> io::Result<Self> {
        #[cfg(unix)]
        return Ok(Self::of_unix(&file.metadata()?));
        #[cfg(windows)]
        return Self::of_windows(file, &file.metadata()?);
    }

    #[cfg(unix)]
    fn of_unix(metadata: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        let changed = metadata.ctime().wrapping_mul(1_000_000_000).wrapping_add(metadata.ctime_nsec());
        Self::new(metadata, metadata.dev(), metadata.ino(), changed)
    }

    /// A volume's serial number and a file's index stand for the device and the inode. Only an open file tells them.
    #[cfg(windows)]
    fn of_windows(file: impl winapi_util::AsHandleRef, metadata: &Metadata) -> io::Result<Self> {
        let information = winapi_util::file::information(file)?;
        Ok(Self::new(metadata, information.volume_serial_number(), information.file_index(), 0))
    }

    fn new(metadata: &Metadata, device: u64, inode: u64, changed: i64) -> Self {
        let nanos = |time: io::Result<SystemTime>| {
            time.ok()
                .and_then(|time| time.duration_since(UNIX_EPOCH).ok())
                .map_or(0, |age| age.as_nanos() as u64)
        };
        Self {
            identity: FileId { device, inode, born: nanos(metadata.created()) },
            size: metadata.len(),
            modified: nanos(metadata.modified()),
            changed,
        }
    }

    /// Returns `None` unless there is a regular file at the path.
    pub(super) fn at(path: &Path) -> Option<Self> {
        Self::of(path, &path.metadata().ok().filter(Metadata::is_file)?).ok()
    }

    /// The time of the last write, counted from 1970.
    pub(super) fn modified(self) -> Duration {
        Duration::from_nanos(self.modified)
    }
}

/// One file, whatever it is called now.
pub(super) struct FileHandle {
    pub identity: FileId,
    path: Mutex<PathBuf>,
    file: Mutex<Option<Arc<File>>>,
}

impl FileHandle {
    pub(super) fn new(path: PathBuf, identity: FileId) -> Arc<Self> {
        Arc::new(Self { identity, path: Mutex::new(path), file: Mutex::new(None) })
    }

    /// Keeps a file open for good, because it has no name to be opened by again.
    pub(super) fn pinned(name: PathBuf, file: File) -> Arc<Self> {
        let file = Mutex::new(Some(Arc::new(file)));
        Arc::new(Self { identity: FileId::default(), path: Mutex::new(name), file })
    }

    pub(super) fn path(&self) -> PathBuf {
        lock(&self.path).clone()
    }

    pub(super) fn renamed(&self, path: PathBuf) {
        *lock(&self.path) = path;
    }

    pub(super) fn stat(self: &Arc<Self>) -> io::Result<FileStat> {
        FileStat::of_open(&*self.file()?)
    }

    /// Appends `length` bytes, or fewer where the file ends.
    pub(super) fn append_at(
        self: &Arc<Self>,
        out: &mut Vec<u8>,
        offset: u64,
        length: usize,
    ) -> io::Result<()> {
        let (file, start) = (self.file()?, out.len());
        out.reserve_exact(length);
        while out.len() - start < length {
            let filled = out.len() - start;
            match append_some(&file, out, offset.saturating_add(filled as u64), length - filled) {
                Ok(0) => break,
                Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    /// Where the first bytes are that the file system stores, if it can tell. Those before them are zeros.
    pub(super) fn start_of_data(self: &Arc<Self>) -> Option<u64> {
        #[cfg(any(target_os = "linux", target_vendor = "apple"))]
        return rustix::fs::seek(&*self.file().ok()?, rustix::fs::SeekFrom::Data(0)).ok();
        #[cfg(not(any(target_os = "linux", target_vendor = "apple")))]
        None
    }

    fn file(self: &Arc<Self>) -> io::Result<Arc<File>> {
        if let Some(file) = &*lock(&self.file) {
            return Ok(Arc::clone(file));
        }
        let file = Arc::new(self.open()?);
        *lock(&self.file) = Some(Arc::clone(&file));
        let mut open = lock(&OPEN);
        open.retain(|handle| handle.strong_count() > 0);
        open.push_back(Arc::downgrade(self));
        if open.len() > MAX_OPEN_FILES
            && let Some(oldest) = open.pop_front().and_then(|handle| handle.upgrade())
        {
            *lock(&oldest.file) = None;
        }
        Ok(file)
    }

    fn open(&self) -> io::Result<File> {
        let path = self.path();
        if let Some(file) = self.open_if_same(&path)? {
            return Ok(file);
        }
        let (path, _) =
            siblings(&path).find(|(_, stat)| stat.identity == self.identity).ok_or_else(displaced)?;
        let file = self.open_if_same(&path)?.ok_or_else(displaced)?;
        self.renamed(path);
        Ok(file)
    }

    fn open_if_same(&self, path: &Path) -> io::Result<Option<File>> {
        match File::open(path) {
            Ok(file) => Ok((FileStat::of_open(&file)?.identity == self.identity).then_some(file)),
            Err(error) if is_displaced(&error) => Ok(None),
            Err(error) => Err(error),
        }
    }
}

impl ByteRanges for Arc<FileHandle> {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        read_some(&*self.file()?, buffer, offset)
    }

    fn bytes_at(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.append_at(&mut bytes, offset, length)?;
        Ok(bytes)
    }

    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    fn fetch(&self, bytes: Range<u64>) {
        #[cfg(target_os = "linux")]
        if let Ok(file) = self.file() {
            // Linux loads no more than about this for one request.
            const PART: u64 = 1 << 20;
            for start in bytes.clone().step_by(PART as usize) {
                let length = std::num::NonZero::new(PART.min(bytes.end - start));
                _ = rustix::fs::fadvise(&*file, start, length, rustix::fs::Advice::WillNeed);
            }
        }
    }
}

/// One read of at most `most` bytes, for which `out` has room.
fn append_some(file: &File, out: &mut Vec<u8>, offset: u64, most: usize) -> io::Result<usize> {
    // This spares clearing the room first, but fills all of it.
    #[cfg(unix)]
    if out.capacity() - out.len() == most {
        return Ok(rustix::io::pread(file, rustix::buffer::spare_capacity(out), offset)?);
    }
    let start = out.len();
    out.resize(start + most, 0);
    let outcome = read_some(file, &mut out[start..], offset);
    out.truncate(start + outcome.as_ref().map_or(0, |&count| count));
    outcome
}

fn read_some(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    #[cfg(unix)]
    return std::os::unix::fs::FileExt::read_at(file, buffer, offset);
    #[cfg(windows)]
    return std::os::windows::fs::FileExt::seek_read(file, buffer, offset);
}

/// The regular files in the directory of `path`.
pub(super) fn siblings(path: &Path) -> impl Iterator<Item = (PathBuf, FileStat)> {
    readable_entries(directory_of(path)).filter_map(|entry| {
        let path = path.with_file_name(entry.file_name());
        FileStat::at(&path).map(|stat| (path, stat))
    })
}

/// The error for a file whose bytes are no longer those that were being read.
pub(super) fn displaced() -> io::Error {
    io::Error::new(io::ErrorKind::NotFound, "it was removed or rewritten while it was being read")
}

pub(super) fn is_displaced(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::NotFound
}
