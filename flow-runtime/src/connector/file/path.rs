//! The path of an input or output, and what its name says about it.

use std::ffi::OsStr;
use std::fs::{self, DirEntry, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::disk::or_current;
use crate::error::Error;
use crate::format::{FORMAT_NAMES, FileKind, WITHOUT_AVRO};

/// A file, a directory, a glob or a named pipe.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct FileLocation {
    pub path: PathBuf,
    /// What a prefix such as `csv:` asked for.
    pub forced: Option<FileKind>,
}

impl FileLocation {
    pub(crate) fn is_stream(&self) -> bool {
        // These may lead to a regular file that the shell has opened, which is not ours to replace.
        let descriptors = ["/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"];
        descriptors.iter().any(|name| self.path.starts_with(name))
            || self.path.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
    }

    pub(crate) fn is_directory(&self) -> bool {
        self.path.to_string_lossy().ends_with(std::path::is_separator) || self.path.is_dir()
    }

    /// The format of the files that an output writes into this directory.
    pub(crate) fn kind_in_directory(&self) -> FileKind {
        self.forced.unwrap_or(FileKind::PARQUET)
    }

    /// The format of the one file that this names.
    pub(crate) fn kind_of_file(&self) -> Result<FileKind, Error> {
        let by_name = FileKind::of_path(&self.path);
        match (self.forced, by_name) {
            (Some(forced), _) => Ok(forced.compressed_like(&self.path)),
            (None, Some(kind)) => Ok(kind),
            (None, None) if self.is_stream() => Ok(FileKind::JSON),
            (None, None) => Err(unknown_format(&self.path, &self.path)),
        }
    }
}

/// Refuses a file whose name tells no format, and suggests a prefix for the `location` that holds it.
pub(crate) fn unknown_format(file: &Path, location: &Path) -> Error {
    if FileKind::of_path(file).is_some_and(|kind| !kind.format.is_built()) {
        return Error::Usage(format!("{}: {WITHOUT_AVRO}", file.display()));
    }
    let mut start = Vec::new();
    if file.is_file() {
        // A file that cannot be read only gets the general advice.
        let _ = File::open(file).and_then(|file| file.take(6).read_to_end(&mut start));
    }
    let shown = location.display();
    let example = match FileKind::extension_of(file).as_deref() {
        _ if start.starts_with(b"PAR1") => format!("parquet:{shown}"),
        _ if start.starts_with(b"ARROW1") => format!("arrow:{shown}"),
        _ if start.starts_with(b"Obj\x01") => format!("avro:{shown}"),
        Some("log" | "txt") => format!("lines:{shown} for a row from each line, or csv:{shown}"),
        _ => format!("csv:{shown}"),
    };
    let other_way = if location.exists() { "" } else { ", or end a directory's name with /" };
    Error::Usage(format!(
        "cannot tell the format of {} from its name: put the format first, as in {example} ({FORMAT_NAMES}){other_way}",
        file.display()
    ))
}

/// Whether listings pass over it: an unfinished file, `_SUCCESS`, a checksum.
pub(crate) fn is_hidden(name: &OsStr) -> bool {
    let name = name.as_encoded_bytes();
    // `_day=1` is a partition.
    name.starts_with(b".") || (name.starts_with(b"_") && !name.contains(&b'='))
}

/// The directory that holds `path`, in a form that the system takes.
pub(crate) fn directory_of(path: &Path) -> &Path {
    or_current(path.parent().unwrap_or(path))
}

/// The entries of a directory, less any that cannot be read.
pub(super) fn readable_entries(directory: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten()
}

/// The one spelling of a path, whose end need not exist.
pub(super) fn resolve(path: &Path) -> PathBuf {
    let absolute = std::path::absolute(or_current(path)).unwrap_or_else(|_| path.to_owned());
    let mut resolved = PathBuf::new();
    for component in absolute.components() {
        if component == std::path::Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(component);
        }
        if resolved.is_symlink() {
            resolved = resolved.canonicalize().unwrap_or(resolved);
        }
    }
    resolved
}
