//! Refuses the directories of table formats whose log says which of the files count.
//!
//! Such a directory also holds the files that updates and compactions have replaced, so reading all of them would
//! give rows twice, and rows that were deleted.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::connector::file::path::readable_entries;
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

/// Checks the key of an object that a listing of `root` has found. `bucket` is the address that keys follow.
#[cfg(feature = "s3")]
pub(in crate::connector) fn check_key(bucket: &str, key: &Path, root: &Path) -> Result<(), Error> {
    for (child, path) in key.ancestors().zip(key.ancestors().skip(1).take_while(|&path| path != root)) {
        if let Some(log) = LOGS.iter().find(|log| path.ends_with(log)) {
            let table = format!("{bucket}{}", path.parent().unwrap_or(path).display());
            refuse_log(table.as_ref(), log, || child.file_name().is_some_and(is_iceberg_metadata))?;
        }
    }
    Ok(())
}

fn check_log(directory: &Path, log: &str) -> Result<(), Error> {
    let path = directory.join(log);
    let is_iceberg = || readable_entries(&path).any(|entry| is_iceberg_metadata(&entry.file_name()));
    if path.is_dir() { refuse_log(or_current(directory), log, is_iceberg) } else { Ok(()) }
}

fn refuse_log(directory: &Path, log: &str, is_iceberg: impl Fn() -> bool) -> Result<(), Error> {
    let shown = directory.display();
    let format = match log {
        "_delta_log" => "a Delta Lake",
        ".hoodie" => "a Hudi",
        "metadata" if is_iceberg() => "an Iceberg",
        "_spark_metadata" => {
            // Spark's streaming output only adds files, so it is right unless a task has failed.
            static WARNED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
            if lock(&WARNED).insert(directory.canonicalize().unwrap_or_else(|_| directory.to_owned())) {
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

fn is_iceberg_metadata(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    let is_manifest_list = name.starts_with("snap-") && name.ends_with(".avro");
    is_manifest_list || name.trim_end_matches(".gz").ends_with(".metadata.json")
}

#[cfg(test)]
mod tests {
    use std::fs;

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
