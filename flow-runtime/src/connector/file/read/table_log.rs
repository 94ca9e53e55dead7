//! Refuses the directories of table formats whose log says which of the files count.
//!
//! Such a directory also holds the files that updates and compactions have replaced, so reading all of them would
//! give rows twice, and rows that were deleted.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::disk::or_current;
use crate::error::Error;
use crate::system::lock;

/// The directories that hold a log. Iceberg's has a name that anyone might use.
const LOGS: [&str; 4] = ["_delta_log", ".hoodie", "metadata", "_spark_metadata"];

/// Checks a directory that is being listed, given the names in it.
pub(super) fn check_directory(directory: &Path, names: &[OsString]) -> Result<(), Error> {
    let logs = LOGS.iter().filter(|log| names.iter().any(|name| name == **log));
    logs.into_iter().try_for_each(|log| check_log(directory, log))
}

/// Checks above the directory that a listing starts at, which may be one partition of a table.
pub(super) fn check_parents(root: &Path) -> Result<(), Error> {
    // A directory that does not exist is the listing's to report.
    let Ok(root) = or_current(root).canonicalize() else { return Ok(()) };
    for (child, parent) in root.ancestors().zip(root.ancestors().skip(1)) {
        // The log itself may be read like any other files.
        for log in LOGS.iter().filter(|log| child.file_name() != Some(OsStr::new(log))) {
            check_log(parent, log)?;
        }
    }
    Ok(())
}

fn check_log(directory: &Path, log: &str) -> Result<(), Error> {
    let (path, shown) = (directory.join(log), or_current(directory).display());
    let format = match log {
        _ if !path.is_dir() => return Ok(()),
        "_delta_log" => "a Delta Lake",
        ".hoodie" => "a Hudi",
        "metadata" if has_iceberg_metadata(&path) => "an Iceberg",
        "_spark_metadata" => {
            // Spark's streaming output only adds files, so it is right unless a task has failed.
            static WARNED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
            if lock(&WARNED).insert(path.canonicalize().unwrap_or(path)) {
                tracing::warn!(
                    "{shown} is the output of a Spark stream, and its _spark_metadata is not read: files that a \
                     failed task left there give their rows twice"
                );
            }
            return Ok(());
        }
        _ => return Ok(()),
    };
    Err(Error::Usage(format!(
        "{shown} is {format} table: only its log, in {log}, says which files hold its rows, and that is not read; \
         export the table to plain Parquet files, or name its current files one by one"
    )))
}

fn has_iceberg_metadata(directory: &Path) -> bool {
    let is_metadata = |name: &str| name.trim_end_matches(".gz").ends_with(".metadata.json");
    let is_manifest_list = |name: &str| name.starts_with("snap-") && name.ends_with(".avro");
    let mut names = fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.file_name());
    names.any(|name| name.to_str().is_some_and(|name| is_metadata(name) || is_manifest_list(name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_is_refused_by_name_from_its_top_and_from_below() {
        for (file, format) in [
            ("_delta_log/00000000000000000000.json", Some("Delta")),
            ("metadata/00001-a.metadata.json", Some("Iceberg")),
            (".hoodie/hoodie.properties", Some("Hudi")),
            ("metadata/notes.json", None),
            ("_spark_metadata/0", None),
        ] {
            let table = tempfile::tempdir().unwrap();
            let (file, partition) = (table.path().join(file), table.path().join("data/day=1"));
            let log = file.parent().unwrap();
            for directory in [log, &partition] {
                fs::create_dir_all(directory).unwrap();
            }
            fs::write(&file, "{}").unwrap();
            let names = ["data".into(), log.file_name().unwrap().to_owned()];
            for outcome in [check_directory(table.path(), &names), check_parents(&partition)] {
                match format {
                    Some(format) => assert!(outcome.unwrap_err().to_string().contains(format)),
                    None => outcome.unwrap(),
                }
            }
            check_parents(log).unwrap();
        }
    }
}
