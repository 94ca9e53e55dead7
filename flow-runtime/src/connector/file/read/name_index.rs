//! Finds files by the names that they may have had before rotation, so that matching takes linear time.

use std::collections::{BTreeSet, HashMap};
use std::hash::BuildHasher;
use std::path::{Path, PathBuf};

use foldhash::quality::FixedState;

use super::listing::ListedFile;
use super::rotation::{EarlierName, earlier_names, is_partition_directory, name_of, without_compression};
use crate::connector::file::path::directory_of;

/// A file that has a given name, or is named after it.
#[derive(Clone, Copy)]
pub(super) struct RelatedFile {
    pub file: usize,
    pub is_renamed: bool,
    pub is_renumbered: bool,
}

#[derive(Default)]
pub(super) struct NameIndex {
    /// Each entry is a hash of an earlier place and name, whether the file was renumbered since, and the file.
    entries: BTreeSet<(u64, bool, usize)>,
    /// One directory can be spelled in many ways.
    real_directories: HashMap<PathBuf, PathBuf>,
}

/// Where a file stood before rotation.
#[derive(Hash)]
enum EarlierPlace<'a> {
    In(&'a Path),
    InAnyChildOf(&'a Path),
}

impl NameIndex {
    pub(super) fn add(&mut self, file: usize, path: &Path) {
        let directory = self.real_directory(path).to_owned();
        let parent = directory.parent().filter(|_| !is_partition_directory(&directory));
        for (at, EarlierName { name, is_renumbered }) in earlier_names(name_of(path)).into_iter().enumerate()
        {
            // Rotation may move a file to a directory for old files, but then it always adds a suffix. Where the
            // original is at hand, as with one directory for each host, the file has not come from elsewhere.
            let parent =
                parent.filter(|_| at > 0 && !directory.join(&*String::from_utf8_lossy(&name)).exists());
            let moved_from =
                parent.into_iter().flat_map(|it| [EarlierPlace::In(it), EarlierPlace::InAnyChildOf(it)]);
            let places = moved_from.chain([EarlierPlace::In(&directory)]);
            self.entries.extend(places.map(|place| (hash(place, &name), is_renumbered, file)));
        }
    }

    /// Returns the files that may have been called `name` in the directory of `path`.
    pub(super) fn relatives(&mut self, path: &Path, name: &[u8], files: &[ListedFile]) -> Vec<RelatedFile> {
        let directory = self.real_directory(path);
        let parent = directory.parent().filter(|_| !is_partition_directory(directory));
        let places = [Some(EarlierPlace::In(directory)), parent.map(EarlierPlace::InAnyChildOf)];
        let keys = places.map(|place| place.map(|place| hash(place, without_compression(name))));
        let entries = keys
            .into_iter()
            .flatten()
            .flat_map(|key| self.entries.range((key, false, 0)..=(key, true, usize::MAX)));
        let relative = |&(_, is_renumbered, file): &(u64, bool, usize)| RelatedFile {
            file,
            is_renamed: name_of(&files[file].path) != name,
            is_renumbered,
        };
        entries.map(relative).collect()
    }

    fn real_directory(&mut self, path: &Path) -> &Path {
        let directory = directory_of(path);
        let real = || directory.canonicalize().unwrap_or_else(|_| directory.to_owned());
        self.real_directories.entry(directory.to_owned()).or_insert_with(real)
    }
}

fn hash(place: EarlierPlace<'_>, name: &[u8]) -> u64 {
    FixedState::default().hash_one((place, name))
}
