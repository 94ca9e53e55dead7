//! The files of a state directory.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::frame::{self, Frame, FrameReader, damaged};
use super::log::Segment;
use super::manifest::Manifest;
use crate::disk::{Disk, DiskFile, WriteBack};
use crate::error::Error;
use crate::setting::Setting;

const MANIFEST: &str = "manifest";
const NEXT_MANIFEST: &str = "manifest.next";
const LOCK: &str = "lock";
const SEGMENT: &str = "segment-";

/// A directory that this process alone writes to, for as long as this lives.
pub(in crate::engine) struct StateDirectory {
    pub path: PathBuf,
    disk: Arc<dyn Disk>,
    _lock: File,
}

impl StateDirectory {
    /// The manifest is `None` in a new directory.
    pub(in crate::engine) fn open(
        path: &Path,
        disk: Arc<dyn Disk>,
    ) -> Result<(Self, Option<Manifest>), Error> {
        if path.exists() {
            refuse_if_foreign(path)?;
        } else {
            disk.create_dir(path).map_err(Error::io("create", path))?;
        }
        let lock_path = path.join(LOCK);
        let opened = OpenOptions::new().write(true).create(true).truncate(false).open(&lock_path);
        let lock = opened.map_err(Error::io("open", &lock_path))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::Failed(format!(
                "another process is running on the state directory {}; stop it first, or give another directory",
                path.display()
            )),
            TryLockError::Error(error) => Error::io("lock", &lock_path)(error),
        })?;
        Ok((Self { path: path.to_owned(), disk, _lock: lock }, read_manifest(path)?))
    }

    /// Opens the segment's file for writing after its committed bytes.
    pub(super) fn open_segment(&self, segment: &Segment) -> io::Result<Box<dyn DiskFile>> {
        self.disk.open_at(&segment_path(&self.path, segment.number), segment.bytes)
    }

    /// The one step in which a checkpoint comes to be.
    pub(super) fn commit(&self, manifest: &Manifest) -> Result<(), Error> {
        let (next, path) = (self.path.join(NEXT_MANIFEST), self.path.join(MANIFEST));
        let written = self.disk.open_at(&next, 0).and_then(|mut file| {
            manifest.write(&mut WriteBack::at(&mut *file, 0))?;
            file.sync()
        });
        written.map_err(Error::io("write", &next))?;
        self.disk.rename(&next, &path).map_err(Error::io("replace", &path))?;
        self.sync()
    }

    pub(super) fn remove_segments(&self, numbers: impl IntoIterator<Item = u32>) -> Result<(), Error> {
        let mut paths = numbers.into_iter().map(|number| segment_path(&self.path, number));
        paths.try_for_each(|path| self.disk.remove(&path).map_err(Error::io("remove", &path)))
    }

    /// Removes the segments that a crash left behind.
    pub(in crate::engine) fn recover(&self, manifest: &Manifest) -> Result<(), Error> {
        // A killed process may have renamed the manifest without syncing, and nothing may rest on it before then.
        self.sync()?;
        let is_used = |number| manifest.all_segments().any(|it| it.number == number);
        let numbers = names(&self.path)?.into_iter().filter_map(|name| segment_number(&name));
        self.remove_segments(numbers.filter(|&number| !is_used(number)))
    }

    pub(super) fn sync(&self) -> Result<(), Error> {
        self.disk.sync_dir(&self.path).map_err(Error::io("sync", &self.path))
    }
}

fn refuse_if_foreign(path: &Path) -> Result<(), Error> {
    let names = names(path)?;
    if names.iter().any(|name| name == MANIFEST) {
        return Ok(());
    }
    if names.iter().any(|name| segment_number(name).is_some()) {
        return Err(damaged(path, "it has segments but no manifest"));
    }
    let is_foreign = |name: &&String| {
        !name.starts_with('.') && ![LOCK, NEXT_MANIFEST, "lost+found"].contains(&name.as_str())
    };
    names.iter().find(is_foreign).map_or(Ok(()), |name| {
        Err(Error::Failed(format!(
            "{} is not a state directory, and has other files such as `{name}`; give a new or empty directory",
            path.display()
        )))
    })
}

fn names(path: &Path) -> Result<Vec<String>, Error> {
    let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into_owned());
    let mut names: Vec<_> =
        fs::read_dir(path).and_then(|it| it.map(name).collect()).map_err(Error::io("list", path))?;
    names.sort();
    Ok(names)
}

pub(super) fn segment_path(directory: &Path, number: u32) -> PathBuf {
    directory.join(format!("{SEGMENT}{number:010}"))
}

fn segment_number(name: &str) -> Option<u32> {
    let digits = name.strip_prefix(SEGMENT)?;
    let is_number = digits.len() == 10 && digits.bytes().all(|it| it.is_ascii_digit());
    if is_number { digits.parse().ok() } else { None }
}

pub(super) fn existing_manifest(directory: &Path) -> Result<Manifest, Error> {
    read_manifest(directory)?.ok_or_else(|| {
        Error::Failed(format!(
            "{} holds no checkpoint; give the directory that `run {state}` used",
            directory.display(),
            state = Setting::State
        ))
    })
}

fn read_manifest(directory: &Path) -> Result<Option<Manifest>, Error> {
    let path = directory.join(MANIFEST);
    match fs::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => Manifest::decode(&read.map_err(Error::io("read", &path))?, &path).map(Some),
    }
}

/// The segments of one log. Being open, they stay readable if a run drops them.
pub(super) struct OpenSegments(Vec<(Segment, PathBuf, File)>);

/// A frame, and where it is from.
pub(super) struct SegmentFrame {
    pub segment: u32,
    pub path: PathBuf,
    pub frame: Frame,
}

impl OpenSegments {
    pub(super) fn open(directory: &Path, segments: &[Segment]) -> Result<Self, Error> {
        let open = |segment: &Segment| {
            let path = segment_path(directory, segment.number);
            let file = File::open(&path).map_err(|error| match error.kind() {
                io::ErrorKind::NotFound => damaged(directory, format!("{} is missing", path.display())),
                _ => Error::io("open", &path)(error),
            })?;
            if file.metadata().map_err(Error::io("read", &path))?.len() < segment.bytes {
                return Err(damaged(&path, "it is cut short"));
            }
            Ok((*segment, path, file))
        };
        segments.iter().map(open).collect::<Result<_, _>>().map(Self)
    }

    /// Visits every frame, oldest first.
    pub(super) fn read(&self, mut visit: impl FnMut(SegmentFrame) -> Result<(), Error>) -> Result<(), Error> {
        for (segment, path, file) in &self.0 {
            let mut file = file;
            file.rewind().map_err(Error::io("read", path))?;
            let (mut frames, mut checksum) =
                (FrameReader::new(file, path, frame::SEGMENT, segment.bytes)?, 0);
            while let Some(frame) = frames.next()? {
                checksum = frame.chain(checksum);
                visit(SegmentFrame { segment: segment.number, path: path.clone(), frame })?;
            }
            if checksum != segment.checksum {
                return Err(damaged(path, "it is not the file that the manifest describes"));
            }
        }
        Ok(())
    }
}
