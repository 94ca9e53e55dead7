//! Lists the files that a path, a directory or a glob stands for.

use std::ffi::OsStr;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use glob::{Pattern, PatternError};

use super::handle::FileStat;
use super::table_log;
use crate::connector::file::path::{FileLocation, directory_of, is_hidden};
use crate::disk::or_current;
use crate::error::Error;
use crate::format::{FileKind, Format, ReadRequest, parse_directory_name};

/// A file, or a directory with what a glob asks of the names below it.
pub(in crate::connector) struct Selection {
    pub root: PathBuf,
    steps: Vec<GlobPart>,
    pub(super) location: FileLocation,
}

enum GlobPart {
    Name(Pattern),
    /// This is `**`, which matches any number of directories.
    AnyDepth,
}

#[derive(Clone)]
pub(super) struct ListedFile {
    pub path: PathBuf,
    pub stat: FileStat,
    pub format: Format,
    /// Which of the input's locations lists it, if any does.
    pub selection: Option<usize>,
}

#[derive(Default)]
pub(super) struct Listing {
    pub files: Vec<ListedFile>,
    /// Files whose names tell no format.
    pub unknown: Vec<PathBuf>,
    /// Symbolic links that lead nowhere.
    pub dangling: Vec<PathBuf>,
    /// Where a change could alter the listing.
    pub directories: Vec<PathBuf>,
}

impl Selection {
    pub(in crate::connector) fn new(location: &FileLocation) -> Result<Self, Error> {
        Self::parse(location, Path::exists)
    }

    /// A name that `exists` is itself, whatever characters it has.
    pub(in crate::connector) fn parse(
        location: &FileLocation,
        exists: fn(&Path) -> bool,
    ) -> Result<Self, Error> {
        let mut selection = Self { root: PathBuf::new(), steps: Vec::new(), location: location.clone() };
        let refuse = |error: PatternError| {
            Error::Usage(format!("{} is neither a file nor a glob: {}", location.path.display(), error.msg))
        };
        for component in location.path.components() {
            let name = component.as_os_str().to_string_lossy();
            let is_literal = !name.contains(['*', '?', '[']) || exists(&selection.root.join(component));
            if selection.steps.is_empty() && is_literal {
                selection.root.push(component);
            } else if name == "**" {
                selection.steps.push(GlobPart::AnyDepth);
            } else {
                selection.steps.push(GlobPart::Name(Pattern::new(&name).map_err(refuse)?));
            }
        }
        Ok(selection)
    }

    /// Whether a file at `path` cannot be seen because the whole directory of this input is not there.
    pub(super) fn is_absent_for(&self, path: &Path) -> bool {
        path.starts_with(&self.root)
            && !or_current(if path == self.root { directory_of(path) } else { &self.root }).exists()
    }

    pub(in crate::connector) fn is_glob(&self) -> bool {
        !self.steps.is_empty()
    }

    /// Whether a file at `path`, which is spelled as the root is, would be listed.
    pub(in crate::connector) fn covers(&self, path: &Path) -> bool {
        let Ok(below) = path.strip_prefix(&self.root) else { return false };
        matches(&self.steps, &below.iter().collect::<Vec<_>>())
    }

    /// Where the listed files that are symbolic links lead. What cannot be listed is left for the source to report.
    pub(in crate::connector) fn linked_files(&self) -> Vec<PathBuf> {
        let mut listing = Listing::default();
        let _ = self.list(0, &mut listing);
        let links = listing.files.iter().filter(|file| file.path.is_symlink());
        links.filter_map(|file| file.path.canonicalize().ok()).collect()
    }

    /// Adds what exists now.
    pub(super) fn list(&self, index: usize, listing: &mut Listing) -> Result<(), Error> {
        if !self.is_glob() && !self.location.is_directory() {
            listing.directories.push(directory_of(&self.root).to_owned());
            if let Some(stat) = FileStat::at(&self.root) {
                let (path, format) = (self.root.clone(), self.location.kind_of_file()?.format);
                listing.files.push(ListedFile { path, stat, format, selection: Some(index) });
            }
            return Ok(());
        }
        table_log::check_parents(&self.root)?;
        self.walk(&self.root, &self.steps, index, listing, &mut Vec::new())
    }

    fn walk(
        &self,
        directory: &Path,
        steps: &[GlobPart],
        index: usize,
        listing: &mut Listing,
        ancestors: &mut Vec<PathBuf>,
    ) -> Result<(), Error> {
        if let [GlobPart::AnyDepth, rest @ ..] = steps {
            self.walk(directory, rest, index, listing, ancestors)?;
            if rest.is_empty() {
                return Ok(());
            }
        }
        let readable = or_current(directory);
        let opened = readable.canonicalize().and_then(|real| Ok((real, names_in(readable)?)));
        let (real, names) = match opened {
            Err(error) if is_gone(&error) => return Ok(()),
            opened => opened.map_err(Error::io("list", readable))?,
        };
        // A symbolic link may lead back up.
        if ancestors.contains(&real) {
            return Ok(());
        }
        ancestors.push(real);
        table_log::check_directory(directory, &names)?;
        listing.directories.push(readable.to_owned());
        for name in names {
            let rest = match steps {
                [GlobPart::Name(pattern), rest @ ..] if name_matches(pattern, &name) => rest,
                [] | [GlobPart::AnyDepth, ..] if !is_hidden(&name) => steps,
                _ => continue,
            };
            let path = directory.join(name);
            let metadata = match path.metadata() {
                Err(error) if path.is_symlink() && error.kind() != io::ErrorKind::PermissionDenied => {
                    listing.dangling.push(path);
                    continue;
                }
                Err(error) if is_gone(&error) => continue,
                metadata => metadata.map_err(Error::io("read", &path))?,
            };
            if metadata.is_dir() {
                self.walk(&path, rest, index, listing, ancestors)?;
            } else if rest.is_empty() {
                let by_name = || FileKind::of_path(&path).filter(|kind| kind.format.is_built());
                match self.location.forced.or_else(by_name).filter(|_| metadata.is_file()) {
                    Some(FileKind { format, .. }) => match FileStat::of(&path, &metadata) {
                        Err(error) if is_gone(&error) => {}
                        stat => {
                            let stat = stat.map_err(Error::io("read", &path))?;
                            listing.files.push(ListedFile { path, stat, format, selection: Some(index) });
                        }
                    },
                    None => listing.unknown.push(path),
                }
            }
        }
        ancestors.pop();
        Ok(())
    }

    /// Adds the columns that `key=value` directories give to a file. Without a schema to ask for them by name,
    /// only those below the root count.
    pub(in crate::connector) fn request_for(
        &self,
        path: &Path,
        wanted: &Arc<ReadRequest>,
    ) -> Arc<ReadRequest> {
        let path = if wanted.schema.is_some() { path } else { path.strip_prefix(&self.root).unwrap_or(path) };
        let directories = path.parent().into_iter().flat_map(Path::iter).rev();
        let mut constants = Vec::new();
        for (key, value) in directories.filter_map(|name| parse_directory_name(name.as_encoded_bytes())) {
            if constants.iter().all(|(nearer, _)| *nearer != key) {
                constants.insert(0, (key, value));
            }
        }
        match constants.is_empty() {
            true => Arc::clone(wanted),
            false => Arc::new(ReadRequest { constants, ..ReadRequest::clone(wanted) }),
        }
    }
}

/// Says which files are passed over because their names tell no format.
pub(in crate::connector) fn warn_of_unknown(mut files: impl Iterator<Item = impl Display>) {
    let Some(first) = files.next() else { return };
    let others = match files.count() {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    tracing::warn!(
        "skipping {first}{others}, for want of a known extension; a prefix such as csv: reads every file"
    );
}

/// Whether a name was removed, or its directory replaced, since it was listed.
fn is_gone(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

fn names_in(directory: &Path) -> io::Result<Vec<std::ffi::OsString>> {
    let mut names =
        fs::read_dir(directory)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    names.sort_unstable();
    Ok(names)
}

fn matches(steps: &[GlobPart], names: &[&OsStr]) -> bool {
    match (steps, names) {
        ([], names) => !names.iter().any(|name| is_hidden(name)),
        (_, []) => false,
        ([GlobPart::Name(pattern), steps @ ..], [name, names @ ..]) => {
            name_matches(pattern, name) && matches(steps, names)
        }
        ([GlobPart::AnyDepth, rest @ ..], [name, below @ ..]) => {
            matches(rest, names) || (!is_hidden(name) && matches(steps, below))
        }
    }
}

/// A hidden name is matched only by a pattern that starts as it does.
fn name_matches(pattern: &Pattern, name: &OsStr) -> bool {
    pattern.matches(&name.to_string_lossy()) && (!is_hidden(name) || pattern.as_str().starts_with(['.', '_']))
}
