//! Where an input or output is, as the command line says it.

use std::ffi::OsStr;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::Topic;
use super::format::{FORMAT_NAMES, Kind};
use crate::disk::or_current;
use crate::error::Error;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// Standard input or output.
    Standard(Kind),
    Files(Files),
    Kafka(Box<Topic>),
}

/// A file, a directory, a glob or a named pipe.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Files {
    pub path: PathBuf,
    /// What a prefix such as `csv:` asked for.
    pub forced: Option<Kind>,
}

impl Place {
    pub(crate) fn parse(argument: &OsStr) -> Result<Self, Error> {
        let Some(text) = argument.to_str() else {
            return Ok(Self::Files(Files { path: argument.into(), forced: None }));
        };
        let prefixed = text.split_once(':').and_then(|(name, rest)| Some((Kind::named(name)?, rest)));
        let (forced, rest) = prefixed.map_or((None, text), |(kind, rest)| (Some(kind), rest));
        let scheme = rest.split_once("://").map(|(scheme, _)| scheme);
        match (rest, scheme) {
            ("", _) => Err(Error::Usage(format!(
                "`{text}` names no place: give a file, a directory, a glob, or - for a standard stream"
            ))),
            ("-", _) => Ok(Self::Standard(forced.unwrap_or(Kind::JSON))),
            (_, Some("kafka")) if forced.is_none() => Ok(Self::Kafka(Topic::from_url(rest)?.into())),
            (_, Some("kafka")) => {
                Err(Error::Usage(format!("{}: Kafka takes no format prefix", Topic::from_url(rest)?)))
            }
            (_, Some(scheme)) if scheme.bytes().all(|byte| byte.is_ascii_alphanumeric()) => {
                Err(Error::Usage(format!(
                    "{text}: {scheme}:// is not supported; use a local path, or a pipe and -"
                )))
            }
            _ => Ok(Self::Files(Files { path: with_home(rest), forced })),
        }
    }

    /// Whether it is a standard stream, a pipe or a device, which cannot be exactly once.
    pub(crate) fn is_stream(&self) -> bool {
        match self {
            Self::Standard(_) => true,
            Self::Files(files) => files.is_stream(),
            Self::Kafka(_) => false,
        }
    }
}

impl Files {
    pub(super) fn is_stream(&self) -> bool {
        // These may lead to a regular file that the shell has opened, which is not ours to replace.
        let descriptors = ["/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"];
        descriptors.iter().any(|name| self.path.starts_with(name))
            || self.path.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
    }

    pub(crate) fn is_directory(&self) -> bool {
        self.path.to_string_lossy().ends_with(std::path::is_separator) || self.path.is_dir()
    }

    /// The format of the one file that this names.
    pub(super) fn kind_of_file(&self) -> Result<Kind, Error> {
        let by_name = Kind::of_path(&self.path);
        match (self.forced, by_name) {
            (Some(forced), _) => Ok(forced.compressed_like(&self.path)),
            (None, Some(kind)) => Ok(kind),
            (None, None) if self.is_stream() => Ok(Kind::JSON),
            (None, None) => Err(unknown_format(&self.path, &self.path)),
        }
    }
}

/// Refuses a file whose name tells no format, and suggests a prefix for the `place` that holds it.
pub(super) fn unknown_format(file: &Path, place: &Path) -> Error {
    let mut start = Vec::new();
    if file.is_file() {
        // A file that cannot be read only gets the general advice.
        let _ = File::open(file).and_then(|file| file.take(6).read_to_end(&mut start));
    }
    let shown = place.display();
    let example = match Kind::extension_of(file).as_deref() {
        _ if start.starts_with(b"PAR1") => format!("parquet:{shown}"),
        _ if start.starts_with(b"ARROW1") => format!("arrow:{shown}"),
        Some("log" | "txt") => format!("lines:{shown} for a row from each line, or csv:{shown}"),
        _ => format!("csv:{shown}"),
    };
    let other_way = if place.exists() { "" } else { ", or end a directory's name with /" };
    Error::Usage(format!(
        "cannot tell the format of {} from its name: put the format first, as in {example} ({FORMAT_NAMES}){other_way}",
        file.display()
    ))
}

/// Of the common shells, only Bash expands a `~` that follows `NAME=`.
fn with_home(path: &str) -> PathBuf {
    match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}

/// Whether listings pass over it: an unfinished file, `_SUCCESS`, a checksum.
pub(super) fn is_hidden(name: &OsStr) -> bool {
    let name = name.as_encoded_bytes();
    // `_day=1` is a partition.
    name.starts_with(b".") || (name.starts_with(b"_") && !name.contains(&b'='))
}

/// The directory that holds `path`, in a form that the system takes.
pub(crate) fn directory_of(path: &Path) -> &Path {
    or_current(path.parent().unwrap_or(path))
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Standard(_) => formatter.write_str("-"),
            Self::Files(files) => files.path.display().fmt(formatter),
            Self::Kafka(topic) => topic.fmt(formatter),
        }
    }
}
