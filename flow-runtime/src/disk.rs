//! Every change that a run makes to a file system, behind a trait so that tests can crash it at any point.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::Path;

pub(crate) trait Disk: Send + Sync {
    /// Opens the file, or creates it, cut to `length` bytes and ready to write there.
    fn open_at(&self, path: &Path, length: u64) -> io::Result<Box<dyn DiskFile>>;
    /// Creates the directory and its parents, durably.
    fn create_dir(&self, path: &Path) -> io::Result<()>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Makes the directory's new, renamed and removed entries durable.
    fn sync_dir(&self, path: &Path) -> io::Result<()>;
}

pub(crate) trait DiskFile: Write + Send {
    fn sync(&mut self) -> io::Result<()>;
    /// Suggests starting to store what was written, and dropping from the page cache what is stored already.
    /// It promises nothing: only [`Self::sync`] makes bytes durable, or reports that storing them failed.
    fn write_back(&mut self) {}
}

pub(crate) struct RealDisk;

impl Disk for RealDisk {
    fn open_at(&self, path: &Path, length: u64) -> io::Result<Box<dyn DiskFile>> {
        let mut file = OpenOptions::new().write(true).create(true).truncate(false).open(path)?;
        // On ext4, truncating even an empty file makes closing it wait for the disk.
        if file.metadata()?.len() != length {
            file.set_len(length)?;
        }
        file.seek(SeekFrom::Start(length))?;
        Ok(Box::new(file))
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        let missing: Vec<_> = path.ancestors().take_while(|dir| !or_current(dir).exists()).collect();
        fs::create_dir_all(path)?;
        missing.iter().filter_map(|dir| dir.parent()).try_for_each(|parent| self.sync_dir(parent))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        // Only Unix can open a directory.
        if cfg!(unix) { File::open(or_current(path))?.sync_all() } else { Ok(()) }
    }
}

impl DiskFile for File {
    fn sync(&mut self) -> io::Result<()> {
        self.sync_data()
    }

    #[cfg(target_os = "linux")]
    fn write_back(&mut self) {
        _ = rustix::fs::fadvise(&*self, 0, None, rustix::fs::Advice::DontNeed);
    }
}

/// The parent of a bare name is the empty path, which the system does not take for `.`.
pub(crate) fn or_current(path: &Path) -> &Path {
    if path.as_os_str().is_empty() { Path::new(".") } else { path }
}
