//! What an output's files are called, and whose the files are that it already holds.

use std::fmt::Display;
use std::hash::{BuildHasher, RandomState};
use std::path::Path;

use super::parts::Part;
use crate::connector::file::FileOptions;
use crate::connector::file::path::is_hidden;
use crate::connector::output::Delivery;
use crate::error::Error;
use crate::format::FileKind;
use crate::setting::Setting;

const PREFIX: &str = "part-";
pub(super) const UNFINISHED: &str = ".unfinished";
/// The owner in the names of files that no checkpoint will ever ask for.
pub(in crate::connector) const NO_OWNER: &str = "flow";

pub(in crate::connector) struct PartNames {
    kind: FileKind,
    /// The id of the state directory, in a run that has one.
    owner: Option<String>,
    /// The checkpoint that the run started from.
    committed: u64,
    partition_by: Vec<String>,
}

impl PartNames {
    pub(in crate::connector) fn new(kind: FileKind, delivery: &Delivery, options: &FileOptions) -> Self {
        let (owner, committed) = match delivery {
            Delivery::Durable { owner, checkpoint } => (Some(owner.clone()), *checkpoint),
            _ => (None, 0),
        };
        Self { kind, owner, committed, partition_by: options.partition_by.clone() }
    }

    pub(super) fn is_partitioned(&self) -> bool {
        !self.partition_by.is_empty()
    }

    /// The part's path below the output. In each directory, names sort in the order of writing.
    pub(in crate::connector) fn path<File>(&self, number: u64, part: &Part<File>) -> String {
        let owner = self.owner.as_ref().map(|owner| format!("-{owner}")).unwrap_or_default();
        let sequence = if part.sequence == 0 { String::new() } else { format!("_{:06}", part.sequence) };
        format!("{}{PREFIX}{number:010}{owner}{sequence}.{}", part.directory, self.kind.extension())
    }

    /// Refuses a file below `output` whose rows this run does not continue. `path` has slashes on every system.
    pub(in crate::connector) fn check_existing(&self, output: impl Display, path: &str) -> Result<(), Error> {
        let mut directories: Vec<_> = path.split('/').collect();
        let name = directories.pop().unwrap_or_default();
        let keys = directories.iter().map(|directory| Some(partition_key(directory)?.to_owned()));
        let Some(keys) = keys.collect::<Option<Vec<_>>>() else { return Ok(()) };
        // Below an output with no partitions, directories are its consumers' own, who may sort its parts into them.
        if !self.is_partitioned() && !keys.is_empty() {
            return Ok(());
        }
        let whose = match self.number_of(name) {
            Some(number) if number > self.committed => {
                "which is newer than the state directory's last checkpoint"
            }
            Some(_) if keys != self.partition_by => "which is not partitioned as this run's files would be",
            Some(_) => return Ok(()),
            None if is_hidden(name.as_ref()) || FileKind::of_path(name.as_ref()).is_none() => return Ok(()),
            None => "which this run did not write",
        };
        Err(Error::Usage(format!(
            "the output directory {output} already holds {path}, {whose}: empty the directory, or choose another"
        )))
    }

    /// The checkpoint that published the file, if it is this pipeline's.
    fn number_of(&self, name: &str) -> Option<u64> {
        let (number, rest) = name.strip_prefix(PREFIX)?.split_once('-')?;
        rest.strip_prefix(self.owner.as_deref()?)?.strip_prefix(['.', '_'])?;
        number.parse().ok()
    }
}

/// The key of a directory that is a partition, and so a part of the output around it.
pub(super) fn partition_key(directory: &str) -> Option<&str> {
    directory.split_once('=').filter(|_| !is_hidden(directory.as_ref())).map(|(key, _)| key)
}

/// A name such as those that the parts in a directory get.
pub(in crate::connector) fn sample_part_name(kind: FileKind) -> String {
    format!("{PREFIX}{:010}.{}", 1, kind.extension())
}

/// The name of a state's export, in a directory.
pub(in crate::connector) fn export_name(state: &str, kind: FileKind) -> String {
    format!("{}.{}", state.trim_start_matches(['/', '.', '_']).replace(['/', '\\'], "-"), kind.extension())
}

/// A new name for a file that is not yet published.
pub(in crate::connector) fn unfinished_name(owner: &str) -> String {
    // A process id would not do, since containers that share a volume often have the same one.
    format!(".{owner}.{:016x}{UNFINISHED}", RandomState::new().hash_one(()))
}

pub(in crate::connector) fn is_unfinished(name: &str, owner: &str) -> bool {
    name.starts_with(&format!(".{owner}.")) && name.ends_with(UNFINISHED)
}

/// Refuses one file as the place of an output that is written as many.
pub(in crate::connector) fn check_one_file(
    name: &str,
    path: &Path,
    forced: Option<FileKind>,
    delivery: &Delivery,
    options: &FileOptions,
) -> Result<(), Error> {
    let cause = match delivery {
        _ if !options.partition_by.is_empty() => "with partitions".to_owned(),
        Delivery::Once | Delivery::Replace => return Ok(()),
        Delivery::Rolling => format!("with {}", Setting::Follow),
        Delivery::Durable { .. } => format!("with {}", Setting::State),
    };
    let kind = forced.or_else(|| FileKind::of_path(path)).unwrap_or(FileKind::PARQUET);
    Err(Error::Usage(format!(
        "{cause}, `{name}` is written as a series of files, so {} must be a directory: write {}:{}/",
        path.display(),
        kind.extension(),
        path.with_extension("").display(),
    )))
}

/// Refuses to partition an output whose `place` has no directories.
pub(in crate::connector) fn refuse_partitions(
    name: &str,
    place: &str,
    options: &FileOptions,
) -> Result<(), Error> {
    if options.partition_by.is_empty() {
        return Ok(());
    }
    Err(Error::Usage(format!(
        "cannot partition `{name}` in {place}: partitions need a directory, such as out/ or s3://bucket/out/"
    )))
}

pub(in crate::connector) fn glob_as_output(place: impl Display) -> Error {
    Error::Usage(format!("{place} is a glob, and an output is one file or a directory, such as csv:out/"))
}
