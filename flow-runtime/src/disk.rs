//! Every change that a run makes to a file system, behind a trait so that tests can crash it at any point.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::Path;

/// A file goes to the disk in parts of this size. That leaves its sync little to wait for, and lets the system reuse
/// a few pages of cache, where fresh ones are costly in a virtual machine.
const WRITE_BACK_BYTES: u64 = 8 << 20;

pub(crate) trait Disk: Send + Sync {
    /// Opens the file, or creates it, cut to `length` bytes and ready to write there.
    fn open_at(&self, path: &Path, length: u64) -> io::Result<Box<dyn DiskFile>>;
    /// Creates a file that must not exist, with at most these permissions. The second handle is for locking and
    /// reading it.
    fn create_new(
        &self,
        path: &Path,
        permissions: Option<&Permissions>,
    ) -> io::Result<(Box<dyn DiskFile>, File)>;
    /// Creates the directory and its parents, durably.
    fn create_dir(&self, path: &Path) -> io::Result<()>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// As `rename`, but fails with `AlreadyExists` where that would replace a file.
    fn rename_new(&self, from: &Path, to: &Path) -> io::Result<()>;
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

/// Writes to a file, and has it written back after each [`WRITE_BACK_BYTES`].
pub(crate) struct WriteBack<'a> {
    file: &'a mut dyn DiskFile,
    size: u64,
}

impl<'a> WriteBack<'a> {
    /// The file has `size` bytes already.
    pub(crate) fn at(file: &'a mut dyn DiskFile, size: u64) -> Self {
        Self { file, size }
    }
}

impl Write for WriteBack<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (count, parts) = (self.file.write(bytes)?, self.size / WRITE_BACK_BYTES);
        self.size += count as u64;
        if self.size / WRITE_BACK_BYTES > parts {
            self.file.write_back();
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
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

    #[cfg_attr(not(unix), expect(unused_variables, reason = "only Unix has modes"))]
    fn create_new(
        &self,
        path: &Path,
        permissions: Option<&Permissions>,
    ) -> io::Result<(Box<dyn DiskFile>, File)> {
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        if let Some(permissions) = permissions {
            use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
            options.mode(permissions.mode() & 0o777);
        }
        let file = options.read(true).write(true).create_new(true).open(path)?;
        Ok((Box::new(file.try_clone()?), file))
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        let missing: Vec<_> = path.ancestors().take_while(|dir| !or_current(dir).exists()).collect();
        fs::create_dir_all(path)?;
        missing.iter().filter_map(|dir| dir.parent()).try_for_each(|parent| self.sync_dir(parent))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn rename_new(&self, from: &Path, to: &Path) -> io::Result<()> {
        #[cfg(any(target_os = "linux", target_vendor = "apple"))]
        {
            use rustix::fs::{CWD, RenameFlags, renameat_with};
            match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE).map_err(io::Error::from) {
                Err(error) if is_unsupported(&error) => {}
                renamed => return renamed,
            }
        }
        // Without the system's help, as on NFS, there is a moment between looking and renaming.
        if to.symlink_metadata().is_ok() {
            Err(io::ErrorKind::AlreadyExists.into())
        } else {
            fs::rename(from, to)
        }
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        match File::open(or_current(path)) {
            // Windows cannot open a directory, nor can a user who may only write to it.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
            // Some CIFS and FUSE mounts cannot sync one, which leaves nothing more to do.
            opened => {
                opened?.sync_all().or_else(|error| if is_unsupported(&error) { Ok(()) } else { Err(error) })
            }
        }
    }
}

/// Whether the file system lacks the operation, as opposed to failing at it.
fn is_unsupported(error: &io::Error) -> bool {
    // On macOS, ENOTSUP is a code of its own that has no kind.
    #[cfg(unix)]
    if error.raw_os_error() == Some(rustix::io::Errno::NOTSUP.raw_os_error()) {
        return true;
    }
    matches!(error.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported)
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

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{Sender, channel};

    use super::*;

    /// Takes at most 3 MiB at a time, and reports its size whenever it is written back.
    struct Spy(usize, Sender<usize>);

    impl Write for Spy {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            let count = bytes.len().min(3 << 20);
            self.0 += count;
            Ok(count)
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    impl DiskFile for Spy {
        fn sync(&mut self) -> io::Result<()> {
            Ok(())
        }

        fn write_back(&mut self) {
            self.1.send(self.0).unwrap();
        }
    }

    #[test]
    fn a_file_is_written_back_once_for_each_part() {
        let (sender, sizes) = channel();
        let mut spy = Spy(0, sender);
        let mut file = WriteBack::at(&mut spy, 0);
        file.write_all(&vec![0; 23 << 20]).unwrap();
        assert_eq!((file.size, sizes.try_iter().collect::<Vec<_>>()), (23 << 20, vec![9 << 20, 18 << 20]));
    }
}
