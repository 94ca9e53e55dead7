//! The names in an output directory, and whose they are.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use crate::connector::format::Kind;
use crate::connector::place::is_hidden;
use crate::connector::sink::Delivery;
use crate::error::Error;

const PREFIX: &str = "part-";

pub(super) struct Directory {
    pub path: PathBuf,
    kind: Kind,
    /// Only with checkpoints.
    owner: Option<String>,
}

/// Names sort in the order of their numbers.
pub(super) fn file_name(number: u64, owner: Option<&str>, kind: Kind) -> String {
    let owner = owner.map(|owner| format!("-{owner}")).unwrap_or_default();
    format!("{PREFIX}{number:010}{owner}.{}", kind.extension())
}

impl Directory {
    /// Refuses one that holds rows which this run does not continue.
    pub(super) fn open(path: &Path, kind: Kind, delivery: &Delivery) -> Result<Self, Error> {
        let (owner, committed) = match delivery {
            Delivery::Durable { owner, checkpoint } => (Some(owner.clone()), *checkpoint),
            _ => (None, 0),
        };
        let directory = Self { path: path.to_owned(), kind, owner };
        for name in directory.names()? {
            let whose = match directory.number_of(&name) {
                Some(number) if number <= committed => continue,
                Some(_) => "which is newer than the state directory's last checkpoint",
                None if is_hidden(name.as_ref()) || Kind::of_path(name.as_ref()).is_none() => continue,
                None => "which this run did not write",
            };
            return Err(Error::Usage(format!(
                "the output directory {} already holds {name}, {whose}: empty the directory, or choose another",
                path.display()
            )));
        }
        Ok(directory)
    }

    pub(super) fn final_path(&self, number: u64) -> PathBuf {
        self.path.join(file_name(number, self.owner.as_deref(), self.kind))
    }

    /// The checkpoint that published the file, if it is this pipeline's.
    fn number_of(&self, name: &str) -> Option<u64> {
        let (number, rest) = name.strip_prefix(PREFIX)?.split_once('-')?;
        rest.strip_prefix(self.owner.as_deref()?)?.strip_prefix('.')?;
        number.parse().ok()
    }

    pub(super) fn names(&self) -> Result<Vec<String>, Error> {
        let names = fs::read_dir(&self.path).and_then(|entries| {
            entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
        });
        match names {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            names => names.map_err(Error::io("list", &self.path)),
        }
    }
}
