//! A disk that dies at a chosen operation, and can then lose what was not synced.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use fastrand::Rng;

use crate::disk::{Disk, DiskFile, RealDisk};

/// Changes go to the real file system too, so that the engine can read them.
#[derive(Clone, Default)]
pub(super) struct FragileDisk(Arc<Mutex<Model>>);

#[derive(Default)]
struct Model {
    files: Vec<File>,
    names: BTreeMap<PathBuf, usize>,
    synced_names: BTreeMap<PathBuf, usize>,
    /// Each is one atomic change of a directory that has not been synced.
    unsynced: Vec<Vec<(PathBuf, Option<usize>)>>,
    /// How many more operations succeed.
    lifetime: Option<usize>,
    has_died: bool,
    removed_segments: usize,
}

#[derive(Default)]
struct File {
    bytes: Vec<u8>,
    synced: Vec<u8>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Loss {
    /// Only the process died.
    Nothing,
    AllUnsynced,
    SomeUnsynced,
}

impl FragileDisk {
    pub(super) fn die_after(&self, operations: Option<usize>) {
        let mut model = self.0.lock().unwrap();
        (model.lifetime, model.has_died) = (operations, false);
    }

    pub(super) fn has_died(&self) -> bool {
        self.0.lock().unwrap().has_died
    }

    pub(super) fn removed_segments(&self) -> usize {
        self.0.lock().unwrap().removed_segments
    }

    pub(super) fn lose(&self, loss: Loss, rng: &mut Rng) {
        let mut survives = || match loss {
            Loss::Nothing => true,
            Loss::AllUnsynced => false,
            Loss::SomeUnsynced => rng.bool(),
        };
        let model = &mut *self.0.lock().unwrap();
        if matches!(loss, Loss::Nothing) {
            return;
        }
        model.names.keys().for_each(|path| fs::remove_file(path).unwrap());
        std::mem::take(&mut model.unsynced)
            .iter()
            .filter(|_| survives())
            .for_each(|it| apply(&mut model.synced_names, it));
        model.names = model.synced_names.clone();
        for (path, &number) in &model.names {
            let file = &mut model.files[number];
            if survives() && file.bytes.starts_with(&file.synced) {
                file.synced = file.bytes[..file.bytes.len().midpoint(file.synced.len())].to_vec();
            }
            file.bytes = file.synced.clone();
            fs::write(path, &file.bytes).unwrap();
        }
    }

    /// Moves a file durably, as another process would, whether or not this disk has died.
    pub(super) fn take_away(&self, from: &Path, to: &Path) {
        let model = &mut *self.0.lock().unwrap();
        fs::create_dir_all(to.parent().unwrap()).unwrap();
        fs::rename(from, to).unwrap();
        // A durable move makes the earlier changes to that name durable too.
        let earlier = model.unsynced.extract_if(.., |change| change.iter().any(|(path, _)| path == from));
        earlier.for_each(|change| apply(&mut model.synced_names, &change));
        let change = [(from.to_owned(), None), (to.to_owned(), Some(model.names[from]))];
        apply(&mut model.names, &change);
        apply(&mut model.synced_names, &change);
    }

    /// Creates a file durably, as a user or an earlier program would.
    pub(super) fn put(&self, path: &Path, bytes: &[u8]) {
        let model = &mut *self.0.lock().unwrap();
        fs::write(path, bytes).unwrap();
        let number = model.add(path);
        model.files[number] = File { bytes: bytes.to_vec(), synced: bytes.to_vec() };
        apply(&mut model.synced_names, &model.unsynced.pop().unwrap());
    }

    fn operate(&self) -> io::Result<MutexGuard<'_, Model>> {
        let mut model = self.0.lock().unwrap();
        model.has_died |= model.lifetime == Some(0);
        model.lifetime = model.lifetime.map(|operations| operations.saturating_sub(1));
        if model.has_died { Err(io::ErrorKind::StorageFull.into()) } else { Ok(model) }
    }
}

fn apply(names: &mut BTreeMap<PathBuf, usize>, change: &[(PathBuf, Option<usize>)]) {
    for (path, file) in change {
        match file {
            Some(file) => names.insert(path.clone(), *file),
            None => names.remove(path),
        };
    }
}

impl Model {
    fn add(&mut self, path: &Path) -> usize {
        let number = self.files.len();
        self.files.push(File::default());
        self.change(vec![(path.to_owned(), Some(number))]);
        number
    }

    fn change(&mut self, change: Vec<(PathBuf, Option<usize>)>) {
        apply(&mut self.names, &change);
        self.unsynced.push(change);
    }
}

impl Disk for FragileDisk {
    fn open_at(&self, path: &Path, length: u64) -> io::Result<Box<dyn DiskFile>> {
        let mut model = self.operate()?;
        let real = RealDisk.open_at(path, length)?;
        if !model.names.contains_key(path) {
            model.add(path);
        }
        let number = model.names[path];
        model.files[number].bytes.resize(length as usize, 0);
        Ok(Box::new(Handle { disk: self.clone(), number, real }))
    }

    fn create_new(
        &self,
        path: &Path,
        permissions: Option<&fs::Permissions>,
    ) -> io::Result<(Box<dyn DiskFile>, fs::File)> {
        let mut model = self.operate()?;
        let (real, handle) = RealDisk.create_new(path, permissions)?;
        let number = model.add(path);
        Ok((Box::new(Handle { disk: self.clone(), number, real }), handle))
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.operate().and_then(|_| fs::create_dir_all(path))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut model = self.operate()?;
        fs::rename(from, to)?;
        let file = model.names[from];
        model.change(vec![(from.to_owned(), None), (to.to_owned(), Some(file))]);
        Ok(())
    }

    fn rename_new(&self, from: &Path, to: &Path) -> io::Result<()> {
        assert!(!to.exists(), "{} is published twice", to.display());
        self.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let mut model = self.operate()?;
        fs::remove_file(path)?;
        model.removed_segments += usize::from(path.to_string_lossy().contains("segment-"));
        model.change(vec![(path.to_owned(), None)]);
        Ok(())
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        let model = &mut *self.operate()?;
        let synced = model.unsynced.extract_if(.., |change| change[0].0.parent() == Some(path));
        synced.for_each(|change| apply(&mut model.synced_names, &change));
        Ok(())
    }
}

struct Handle {
    disk: FragileDisk,
    number: usize,
    real: Box<dyn DiskFile>,
}

impl Write for Handle {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.disk.operate()?.files[self.number].bytes.extend_from_slice(bytes);
        self.real.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl DiskFile for Handle {
    fn sync(&mut self) -> io::Result<()> {
        let file = &mut self.disk.operate()?.files[self.number];
        file.synced = file.bytes.clone();
        Ok(())
    }
}
