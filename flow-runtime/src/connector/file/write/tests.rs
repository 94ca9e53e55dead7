//! Publishing while other runs and consumers use the same directory.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch};
use flow_core::schema::{Column, Schema, SimpleType};
use tempfile::TempDir;

use crate::connector::output::{Delivery, OutputConnector, OutputContext, Staged};
use crate::connector::{FileOptions, Location, open_sink};
use crate::disk::RealDisk;
use crate::error::Error;

struct OutputFolder(TempDir);

fn schema() -> Schema {
    Schema::new(vec![Column::new("n", SimpleType::Int64.into())])
}

fn durable(checkpoint: u64) -> Delivery {
    Delivery::Durable { owner: "me".to_owned(), checkpoint }
}

impl OutputFolder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn resume(
        &self,
        name: &str,
        delivery: Delivery,
        receipt: Option<&[u8]>,
    ) -> Result<Box<dyn OutputConnector>, Error> {
        let location = Location::parse(format!("csv:{}/{name}", self.0.path().display()).as_ref())?;
        let context = OutputContext {
            run: Default::default(),
            name: "n".to_owned(),
            schema: schema(),
            delivery,
            disk: Arc::new(RealDisk),
        };
        let mut sink = open_sink(&location, &FileOptions::default(), context)?;
        sink.recover(receipt).map(|()| sink)
    }

    fn open(&self, name: &str, delivery: Delivery) -> Box<dyn OutputConnector> {
        self.resume(name, delivery, None).unwrap()
    }

    /// The sorted files of a directory: those with hidden names, and the contents of the others.
    fn list(&self, name: &str) -> (Vec<PathBuf>, Vec<String>) {
        let mut paths: Vec<_> = fs::read_dir(self.path(name)).unwrap().map(|it| it.unwrap().path()).collect();
        paths.sort();
        let (hidden, visible): (Vec<_>, _) = paths.into_iter().partition(|path| is_hidden(path));
        (hidden, visible.iter().map(|path| fs::read_to_string(path).unwrap()).collect())
    }
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().unwrap().as_encoded_bytes().starts_with(b".")
}

fn stage(sink: &mut dyn OutputConnector, n: i64) -> Box<dyn Staged> {
    let batch = RecordBatch::try_new(schema().to_stored_arrow(), vec![Arc::new(Int64Array::from(vec![n]))]);
    sink.write(sink.encoder().encode(&[batch.unwrap()]).unwrap()).unwrap();
    sink.stage(n as u64).unwrap().unwrap()
}

#[track_caller]
fn refused<T>(outcome: Result<T, Error>, reason: &str) {
    let message = outcome.err().expect("it should fail").to_string();
    assert!(message.contains(reason), "{message}");
}

#[cfg(unix)]
#[test]
fn a_directory_takes_one_run_at_a_time_also_after_it_was_swapped() {
    for first in [Delivery::Once, Delivery::Rolling, durable(0)] {
        for second in [Delivery::Once, Delivery::Rolling, durable(0)] {
            let folder = OutputFolder::new();
            let sink = folder.open("out/", first.clone());
            refused(folder.resume("out/", second.clone(), None), "another process is writing");
            drop(sink);
            folder.open("out/", second);
        }
    }
    let folder = OutputFolder::new();
    let mut sink = folder.open("out/", Delivery::Rolling);
    stage(&mut *sink, 1).publish().unwrap();
    fs::rename(folder.path("out"), folder.path("batch")).unwrap();
    let staged = stage(&mut *sink, 2);
    refused(folder.resume("out/", Delivery::Once, None), "another process is writing");
    staged.publish().unwrap();
    assert_eq!([folder.list("batch").1, folder.list("out").1], [["n\n1\n"], ["n\n2\n"]]);
}

#[test]
fn a_part_never_replaces_a_file() {
    for (delivery, name) in
        [(Delivery::Once, "1.csv"), (Delivery::Rolling, "1.csv"), (durable(0), "1-me.csv")]
    {
        let folder = OutputFolder::new();
        let mut sink = folder.open("out/", delivery);
        fs::write(folder.path(&format!("out/part-000000000{name}")), "theirs").unwrap();
        refused(stage(&mut *sink, 1).publish(), "something else has written");
        assert_eq!(folder.list("out").1, ["theirs"]);
    }
}

#[test]
fn a_staged_file_that_is_removed_or_cut_before_its_commit_is_an_error() {
    let outputs = [Delivery::Once, Delivery::Replace, Delivery::Rolling, durable(0)].map(|it| ("out/", it));
    for (name, delivery) in outputs.into_iter().chain([("out/a.csv", Delivery::Once)]) {
        for fate in ["removed", "changed"] {
            let folder = OutputFolder::new();
            let mut sink = folder.open(name, delivery.clone());
            let staged = stage(&mut *sink, 1);
            let hidden = &folder.list("out").0[0];
            if fate == "removed" { fs::remove_file(hidden) } else { fs::write(hidden, "") }.unwrap();
            refused(staged.publish(), fate);
            assert_eq!(folder.list("out"), (vec![], vec![]));
        }
    }
}

#[cfg(unix)]
#[test]
fn a_part_whose_directory_is_removed_after_its_commit_is_written_again() {
    let folder = OutputFolder::new();
    let mut sink = folder.open("out/", durable(0));
    let mut staged = stage(&mut *sink, 1);
    staged.sync().unwrap();
    fs::remove_dir_all(folder.path("out")).unwrap();
    staged.publish().unwrap();
    sink.committed();
    assert_eq!(folder.list("out"), (vec![], vec!["n\n1\n".to_owned()]));
}

#[test]
fn recovery_refuses_a_committed_part_that_has_vanished_until_it_is_back() {
    let folder = OutputFolder::new();
    let receipt = stage(&mut *folder.open("out/", durable(0)), 1).sync().unwrap().concat();
    let hidden = &folder.list("out").0[0];
    fs::rename(hidden, folder.path("elsewhere")).unwrap();
    refused(folder.resume("out/", durable(1), Some(&receipt)), "move it back");
    fs::rename(folder.path("elsewhere"), hidden).unwrap();
    folder.resume("out/", durable(1), Some(&receipt)).unwrap().committed();
    assert_eq!(folder.list("out"), (vec![], vec!["n\n1\n".to_owned()]));
}

#[test]
fn a_receipt_of_version_1_is_published_or_else_taken_as_consumed() {
    let folder = OutputFolder::new();
    let receipt = br#"{"directory":"/nowhere/out","hidden":".me.0-1.unfinished","name":"part-0000000001-me.csv","size":4}"#;
    fs::create_dir(folder.path("out")).unwrap();
    fs::write(folder.path("out/.me.0-1.unfinished"), "n\n1\n").unwrap();
    fs::write(folder.path("out/.me.0-2.unfinished"), "n\n2\n").unwrap();
    folder.resume("out/", durable(1), Some(receipt)).unwrap();
    assert_eq!(folder.list("out"), (vec![], vec!["n\n1\n".to_owned()]));
    fs::remove_dir_all(folder.path("out")).unwrap();
    folder.resume("out/", durable(1), Some(receipt)).unwrap();
}

#[test]
fn a_killed_runs_files_are_removed_and_a_living_runs_are_not() {
    for (name, delivery) in [("out/b.csv", Delivery::Once), ("out/", Delivery::Rolling), ("out/", durable(0))]
    {
        let folder = OutputFolder::new();
        let mut living = folder.open("out/a.csv", Delivery::Once);
        let leftover = folder.path("out/.flow.0123456789abcdef.unfinished");
        fs::write(&leftover, "n\n").unwrap();
        folder.open(name, delivery);
        assert!(!leftover.exists());
        stage(&mut *living, 1).publish().unwrap();
    }
}

#[cfg(unix)]
#[test]
fn a_replaced_file_keeps_its_mode_and_is_no_more_open_while_it_is_written() {
    use std::os::unix::fs::PermissionsExt;
    let mode_of = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    for (name, delivery) in [("n.csv", Delivery::Once), ("", Delivery::Replace)] {
        for mode in [0o600, 0o666] {
            let folder = OutputFolder::new();
            fs::write(folder.path("n.csv"), "old").unwrap();
            fs::set_permissions(folder.path("n.csv"), fs::Permissions::from_mode(mode)).unwrap();
            let staged = stage(&mut *folder.open(name, delivery.clone()), 1);
            assert_eq!(mode_of(&folder.list("").0[0]) & !mode, 0);
            staged.publish().unwrap();
            assert_eq!(
                (mode_of(&folder.path("n.csv")), folder.list("").1),
                (mode, vec!["n\n1\n".to_owned()])
            );
        }
    }
}

/// A real disk that notes what is synced and renamed, and on which every file is a mount point if so asked.
mod noting {
    use std::io::{self, Write};
    use std::sync::Mutex;

    use super::*;
    use crate::disk::{Disk, DiskFile};

    #[derive(Clone, Default)]
    struct NotingDisk {
        notes: Arc<Mutex<Vec<&'static str>>>,
        is_mounted: bool,
    }

    struct NotingFile(Box<dyn DiskFile>, NotingDisk);

    impl NotingDisk {
        fn note(&self, what: &'static str) {
            self.notes.lock().unwrap().push(what);
        }
    }

    impl Disk for NotingDisk {
        fn open_at(&self, path: &Path, length: u64) -> io::Result<Box<dyn DiskFile>> {
            Ok(Box::new(NotingFile(RealDisk.open_at(path, length)?, self.clone())))
        }

        fn create_new(
            &self,
            path: &Path,
            mode: Option<&fs::Permissions>,
        ) -> io::Result<(Box<dyn DiskFile>, fs::File)> {
            let (file, handle) = RealDisk.create_new(path, mode)?;
            Ok((Box::new(NotingFile(file, self.clone())), handle))
        }

        fn create_dir(&self, path: &Path) -> io::Result<()> {
            RealDisk.create_dir(path)
        }

        fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
            self.note("rename");
            if self.is_mounted { Err(io::ErrorKind::ResourceBusy.into()) } else { RealDisk.rename(from, to) }
        }

        fn rename_new(&self, from: &Path, to: &Path) -> io::Result<()> {
            self.rename(from, to)
        }

        fn remove(&self, path: &Path) -> io::Result<()> {
            RealDisk.remove(path)
        }

        fn sync_dir(&self, _path: &Path) -> io::Result<()> {
            self.note("sync directory");
            Ok(())
        }
    }

    impl Write for NotingFile {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.write(bytes)
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    impl DiskFile for NotingFile {
        fn sync(&mut self) -> io::Result<()> {
            self.1.note("sync");
            Ok(())
        }
    }

    fn publish(disk: &NotingDisk, path: &Path, delivery: Delivery) -> Vec<&'static str> {
        let context = OutputContext {
            run: Default::default(),
            name: "n".to_owned(),
            schema: schema(),
            delivery,
            disk: Arc::new(disk.clone()),
        };
        let location = Location::parse(path.as_os_str()).unwrap();
        stage(&mut *open_sink(&location, &FileOptions::default(), context).unwrap(), 1).publish().unwrap();
        disk.notes.lock().unwrap().clone()
    }

    #[test]
    fn output_without_checkpoints_is_synced_before_and_after_its_rename() {
        let outputs = [Delivery::Once, Delivery::Replace, Delivery::Rolling].map(|delivery| ("", delivery));
        for (name, delivery) in outputs.into_iter().chain([("a.csv", Delivery::Once)]) {
            let notes = publish(&NotingDisk::default(), &OutputFolder::new().path(name), delivery);
            assert_eq!(notes, ["sync", "rename", "sync directory"]);
        }
    }

    #[test]
    fn a_file_that_is_a_mount_point_is_overwritten() {
        let folder = OutputFolder::new();
        fs::write(folder.path("a.csv"), "something longer").unwrap();
        let disk = NotingDisk { is_mounted: true, ..NotingDisk::default() };
        assert_eq!(publish(&disk, &folder.path("a.csv"), Delivery::Once), ["sync", "rename", "sync"]);
        assert_eq!(folder.list(""), (vec![], vec!["n\n1\n".to_owned()]));
    }
}

/// The kernel's own file systems answer EINVAL, as some CIFS and FUSE mounts do.
#[cfg(target_os = "linux")]
#[test]
fn a_directory_that_cannot_be_synced_is_no_failure_but_a_missing_one_is() {
    use crate::disk::Disk;
    RealDisk.sync_dir("/proc".as_ref()).unwrap();
    assert!(RealDisk.sync_dir(&OutputFolder::new().path("missing")).is_err());
}
