//! Which file is which: the one rule that matches the files that were read with the files that exist.
//!
//! A file goes on from a known position if it has the bytes that were consumed, and
//!
//! 1. the same inode, or else
//! 2. the same path, or else
//! 3. the known file's name with a rotation suffix, in the same directory or one below or beside it.
//!
//! A file with such a name that only repeats the start of its original, while that still exists, is a copy and is
//! not read. Every other file is new.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::io;
use std::path::PathBuf;
use std::time::Instant;

use encoding_rs::Encoding;

use super::contents::{FileContents, Overlap};
use super::cursor::{Checksums, FileCursor};
use super::handle::{FileId, FileStat, is_displaced, siblings};
use super::listing::ListedFile;
use super::name_index::{NameIndex, RelatedFile};
use super::rotation::{earlier_names, is_backup, is_numbered, name_of, without_compression};
use crate::connector::file::path::{directory_of, readable_entries};
use crate::error::Error;
use crate::format::Format;

/// A file that has a position.
pub(super) struct KnownFile<'a> {
    /// Where it was last seen.
    pub path: PathBuf,
    pub first_name: &'a OsStr,
    pub format: Format,
    pub stat: FileStat,
    pub seen: Checksums,
    /// Whether it had no rows beyond `seen`.
    pub is_finished: bool,
    /// Whether this run has seen it before, and so witnesses what happens to it.
    pub is_watched: bool,
    pub was_listed: bool,
    /// Whether its bytes must be compared even though it is watched and has not shrunk.
    pub is_suspect: bool,
}

/// What has become of a known file. The numbers are indices into the list of files.
pub(super) enum FileMatch {
    Found(usize),
    /// Found, with exactly the bytes that were consumed.
    Complete(usize),
    /// Only a copy is left, which was made before the last rows were written and ends at this cursor.
    ShortCopy(usize, Box<FileCursor>),
    Removed,
    /// Its inode holds other rows now.
    Overwritten,
    /// The part that was read has been edited.
    Changed,
}

impl FileMatch {
    fn file(&self) -> Option<usize> {
        match *self {
            Self::Found(file) | Self::Complete(file) | Self::ShortCopy(file, _) => Some(file),
            Self::Removed | Self::Overwritten | Self::Changed => None,
        }
    }
}

#[derive(Default)]
pub(super) struct Matches {
    /// There is one outcome for each known file.
    pub outcomes: Vec<FileMatch>,
    pub new: Vec<usize>,
    /// Each copy, and the file that it repeats.
    pub copies: Vec<(usize, usize)>,
    /// The known files whose outcome may be wrong if the directory changed while it was being looked at.
    pub unsure: Vec<usize>,
    /// Whether a file vanished while it was being compared.
    pub is_outdated: bool,
}

/// Each copy with its original, and since when it has been as it is.
pub(super) type KnownCopies = HashMap<(FileStat, FileId), Instant>;

/// Files outside the input that lie beside a missing one are appended to `files`. `known_copies` spares comparing
/// a copy with its original again while it stays as it is.
///
/// A run that `is_one_off` neither resumes nor follows, so it takes `a-2.csv` beside `a.csv` for the next of a series.
pub(super) fn identify(
    known: &[KnownFile<'_>],
    files: &mut Vec<ListedFile>,
    known_copies: &KnownCopies,
    encoding: Option<&'static Encoding>,
    is_one_off: bool,
) -> Result<Matches, Error> {
    let mut by_identity = HashMap::with_capacity(files.len());
    for (number, file) in files.iter().enumerate() {
        by_identity.entry(file.stat.identity).or_insert(number);
    }
    let matcher = Matcher {
        known,
        files,
        encoding,
        is_one_off,
        by_identity,
        adopted: HashSet::new(),
        claimed: HashSet::new(),
        searched: HashSet::new(),
        names: NameIndex::default(),
        matches: Matches {
            outcomes: known.iter().map(|_| FileMatch::Removed).collect(),
            ..Matches::default()
        },
    };
    matcher.run(known_copies)
}

struct Matcher<'a> {
    known: &'a [KnownFile<'a>],
    files: &'a mut Vec<ListedFile>,
    encoding: Option<&'static Encoding>,
    /// A file with several names counts under the first.
    by_identity: HashMap<FileId, usize>,
    claimed: HashSet<usize>,
    /// These files are not listed, but were inputs for a while between two scans.
    adopted: HashSet<usize>,
    is_one_off: bool,
    searched: HashSet<PathBuf>,
    names: NameIndex,
    matches: Matches,
}

impl Matcher<'_> {
    fn run(mut self, known_copies: &KnownCopies) -> Result<Matches, Error> {
        // Two files may start alike, so the one of which more was read is matched first.
        let mut missing: Vec<_> = (0..self.known.len()).collect();
        missing.sort_by_key(|&number| Reverse(self.known[number].seen.length));
        self.find(&mut missing, Self::same_inode)?;
        let rotated: Vec<_> = (0..self.known.len()).filter(|&number| self.may_have_rotated(number)).collect();
        rotated.iter().for_each(|&number| self.search_beside(number));
        self.search_below(&rotated);
        for &file in self.by_identity.values().filter(|file| !self.claimed.contains(file)) {
            self.names.add(file, &self.files[file].path);
        }
        self.find(&mut missing, Self::same_path)?;
        // A file of which no byte was seen can be matched only by name, so it is matched after all others.
        let is_seen = |&number: &usize| {
            self.known[number].seen.length > 0 || self.known[number].seen.first_line.is_some()
        };
        let (mut missing, mut unseen): (Vec<_>, Vec<_>) = missing.into_iter().partition(is_seen);
        self.find(&mut missing, |it, number| it.rotated(number, false))?;
        self.find(&mut missing, |it, number| it.rotated(number, true))?;
        (0..self.known.len()).try_for_each(|number| self.check_replacement(number))?;
        rotated.iter().for_each(|&number| self.adopt_successors(number));
        self.set_copies_aside(known_copies)?;
        self.find(&mut unseen, Self::rotated_unseen)?;
        self.matches.unsure.extend(missing.into_iter().chain(unseen));
        self.matches.new = self.unclaimed_inputs();
        Ok(self.matches)
    }

    /// Applies one part of the rule to all files, so that stronger evidence always goes first.
    fn find(
        &mut self,
        missing: &mut Vec<usize>,
        rule: fn(&mut Self, usize) -> Result<Option<FileMatch>, Error>,
    ) -> Result<(), Error> {
        for number in std::mem::take(missing) {
            let Some(outcome) = rule(self, number)? else {
                missing.push(number);
                continue;
            };
            self.claimed.extend(outcome.file());
            self.matches.outcomes[number] = outcome;
        }
        Ok(())
    }

    fn same_inode(&mut self, number: usize) -> Result<Option<FileMatch>, Error> {
        let known = &self.known[number];
        if !self.by_identity.contains_key(&known.stat.identity) {
            match FileStat::at(&known.path).filter(|stat| stat.identity == known.stat.identity) {
                Some(stat) => self.add_unlisted(known.path.clone(), stat, known.format),
                None => self.search_beside(number),
            }
        }
        let Some(&file) = self.by_identity.get(&known.stat.identity) else { return Ok(None) };
        if self.claimed.contains(&file) {
            return Ok(None);
        }
        let is_trusted =
            known.is_watched && !known.is_suspect && self.files[file].stat.size >= known.stat.size;
        if is_trusted { Ok(Some(FileMatch::Found(file))) } else { self.goes_on(number, file) }
    }

    fn same_path(&mut self, number: usize) -> Result<Option<FileMatch>, Error> {
        self.at_path_of(number).map_or(Ok(None), |file| self.goes_on(number, file))
    }

    /// Whether a file in the known one's place has what was consumed. Its other rows may have been corrected.
    fn goes_on(&mut self, number: usize, file: usize) -> Result<Option<FileMatch>, Error> {
        let known = &self.known[number];
        if !known.is_finished && self.files[file].stat.size == 0 {
            return Ok(None);
        }
        Ok(match self.compare(file, known.format, |contents| contents.overlap(&known.seen, known.stat))? {
            Overlap::Exact => Some(FileMatch::Complete(file)),
            Overlap::All => Some(FileMatch::Found(file)),
            Overlap::Start | Overlap::None => None,
        })
    }

    fn rotated(&mut self, number: usize, may_be_short: bool) -> Result<Option<FileMatch>, Error> {
        let known = &self.known[number];
        let was_plain = without_compression(name_of(&known.path)) == name_of(&known.path);
        let mut longest = None;
        for RelatedFile { file, is_renumbered, is_renamed } in self.relatives(number) {
            if self.claimed.contains(&file) || (is_renumbered && !was_plain) {
                continue;
            }
            let may_be_short =
                may_be_short && is_renamed && self.files[file].path.file_name() != Some(known.first_name);
            let judge = |contents: FileContents| match contents.overlap(&known.seen, known.stat)? {
                Overlap::Exact if known.is_finished => Ok(Some(FileMatch::Complete(file))),
                Overlap::Exact | Overlap::All
                    if known.is_finished || contents.can_hold(known.stat.size)? =>
                {
                    Ok(Some(FileMatch::Found(file)))
                }
                Overlap::Exact | Overlap::All | Overlap::Start if may_be_short && known.seen.length > 0 => {
                    Ok(Some(FileMatch::ShortCopy(file, Box::new(contents.end(&known.seen)?))))
                }
                _ => Ok(None),
            };
            match self.compare(file, known.format, judge)? {
                Some(FileMatch::ShortCopy(_, end))
                    if longest.as_ref().is_none_or(|(most, _)| end.offset > *most) =>
                {
                    longest = Some((end.offset, FileMatch::ShortCopy(file, end)));
                }
                Some(found @ (FileMatch::Found(_) | FileMatch::Complete(_))) => return Ok(Some(found)),
                _ => {}
            }
        }
        Ok(longest.map(|(_, outcome)| outcome))
    }

    /// A file with no rows has none to be found. One with unread rows may be any later file that can hold them.
    fn rotated_unseen(&mut self, number: usize) -> Result<Option<FileMatch>, Error> {
        let KnownFile { stat, format, is_finished, .. } = self.known[number];
        for RelatedFile { file, .. } in self.relatives(number) {
            let is_later = self.files[file].stat.modified() >= stat.modified();
            let is_free = !is_finished && is_later && !self.claimed.contains(&file);
            if is_free && self.compare(file, format, |contents| contents.can_hold(stat.size))? {
                return Ok(Some(FileMatch::Found(file)));
            }
        }
        Ok(None)
    }

    /// Tells an edit from a new file, where a known file has left its place to another.
    fn check_replacement(&mut self, number: usize) -> Result<(), Error> {
        let known = &self.known[number];
        let is_missing = match self.matches.outcomes[number] {
            FileMatch::Found(file) | FileMatch::Complete(file)
                if !is_backup(name_of(&self.files[file].path), name_of(&known.path)) =>
            {
                return Ok(());
            }
            FileMatch::Removed => true,
            _ => false,
        };
        if is_missing && self.by_identity.contains_key(&known.stat.identity) {
            self.matches.outcomes[number] = FileMatch::Overwritten;
        }
        let replacement = self.at_path_of(number).filter(|&file| self.files[file].selection.is_some());
        let Some(file) = replacement.filter(|_| known.seen.length > 0) else { return Ok(()) };
        let is_rewritten = is_missing && self.files[file].stat.identity == known.stat.identity;
        let is_edited = |contents: FileContents| {
            let is_unexplained = is_rewritten && !known.is_watched && !contents.was_truncated()?;
            Ok(is_unexplained || contents.has_row_of(&known.seen)?)
        };
        if self.compare(file, known.format, is_edited)? {
            self.matches.outcomes[number] = FileMatch::Changed;
        }
        Ok(())
    }

    /// Whether a file has left its place or, having had no rows, may have been filled and emptied again.
    fn may_have_rotated(&self, number: usize) -> bool {
        let known = &self.known[number];
        self.matches.outcomes[number].file().map(|file| &self.files[file]).is_none_or(|now| {
            // An open reader may have followed a rename already.
            let has_left = known.is_watched && known.was_listed && now.selection.is_none();
            has_left || now.path != known.path || (known.seen.length == 0 && now.stat != known.stat)
        })
    }

    /// A log may be rotated more than once between two scans, to names that the input does not cover. The files that
    /// were written under its name in that time are those that are named after it and are newer.
    fn adopt_successors(&mut self, number: usize) {
        let known = &self.known[number];
        for RelatedFile { file, is_renumbered, .. } in self.relatives(number) {
            let ListedFile { path, stat, .. } = &self.files[file];
            let is_rotated =
                !is_renumbered && is_numbered(name_of(path), known.first_name.as_encoded_bytes());
            self.adopted.extend(
                (known.was_listed && is_rotated && stat.modified() > known.stat.modified()).then_some(file),
            );
        }
    }

    fn is_input(&self, file: usize) -> bool {
        self.files[file].selection.is_some() || self.adopted.contains(&file)
    }

    fn set_copies_aside(&mut self, known_copies: &KnownCopies) -> Result<(), Error> {
        let new = self.unclaimed_inputs();
        if new.is_empty() {
            return Ok(());
        }
        for (number, known) in self.known.iter().enumerate() {
            let Some(original) = self.matches.outcomes[number].file() else { continue };
            let path = &self.files[original].path;
            let of_present_name = self.names.relatives(path, name_of(path), self.files);
            for (at, &relative) in of_present_name.iter().chain(&self.relatives(number)).enumerate() {
                let pair = (self.files[relative.file].stat, self.files[original].stat.identity);
                let is_known = known.seen.length > 0 && known_copies.contains_key(&pair);
                let is_new =
                    self.set_aside_if_copy(relative, original, known.format, is_known)? == Some(false);
                // It may be the copy after all, if the original has just been truncated and written again.
                self.matches
                    .unsure
                    .extend((is_new && known.is_watched && at < of_present_name.len()).then_some(number));
            }
        }
        for original in new {
            let ListedFile { path, format, .. } = self.files[original].clone();
            for relative in self.names.relatives(&path, name_of(&path), self.files) {
                // Of `a.csv` and `a.csv.gz`, each is named after the other, and only one may be set aside.
                let name = name_of(&self.files[relative.file].path);
                let is_next_of_series =
                    self.is_one_off && !name.starts_with(without_compression(name_of(&path)));
                if !is_next_of_series && (name.len(), name) > (name_of(&path).len(), name_of(&path)) {
                    self.set_aside_if_copy(relative, original, format, false)?;
                }
            }
        }
        Ok(())
    }

    /// Says whether it is a copy, or nothing if it cannot be one.
    fn set_aside_if_copy(
        &mut self,
        RelatedFile { file, is_renamed, is_renumbered }: RelatedFile,
        original: usize,
        format: Format,
        is_known: bool,
    ) -> Result<Option<bool>, Error> {
        if !is_renamed || is_renumbered || !self.is_input(file) || self.claimed.contains(&file) {
            return Ok(None);
        }
        let of_original =
            FileContents { file: &self.files[original].clone(), format, encoding: self.encoding };
        let is_copy = is_known || self.compare(file, format, |copy| copy.is_start_of(&of_original))?;
        if is_copy {
            self.claimed.insert(file);
            self.matches.copies.push((file, original));
        }
        Ok(Some(is_copy))
    }

    /// A file that is damaged, has vanished, or is no input and cannot be read has nothing in common with any other.
    fn compare<T: Default>(
        &mut self,
        file: usize,
        format: Format,
        ask: impl FnOnce(FileContents) -> io::Result<T>,
    ) -> Result<T, Error> {
        let file = &self.files[file];
        ask(FileContents { file, format, encoding: self.encoding }).or_else(|error| {
            self.matches.is_outdated |= is_displaced(&error);
            let is_damaged = error.kind() == io::ErrorKind::InvalidData;
            match is_damaged || is_displaced(&error) || file.selection.is_none() {
                true => Ok(T::default()),
                false => Err(Error::io("read", &file.path)(error)),
            }
        })
    }

    /// The unclaimed file that stands where a known one stood.
    fn at_path_of(&mut self, number: usize) -> Option<usize> {
        let path = &self.known[number].path;
        let relatives = self.names.relatives(path, name_of(path), self.files).into_iter();
        relatives.filter(|it| !it.is_renamed).map(|it| it.file).find(|file| !self.claimed.contains(file))
    }

    /// The files that are named after a known one's last name, and then those named after its first.
    fn relatives(&mut self, number: usize) -> Vec<RelatedFile> {
        let KnownFile { path, first_name, .. } = &self.known[number];
        let mut relatives = self.names.relatives(path, name_of(path), self.files);
        if path.file_name() != Some(first_name) {
            relatives.extend(self.names.relatives(path, first_name.as_encoded_bytes(), self.files));
        }
        relatives
    }

    /// Returns the listed files that match no known one, in the order of the listing.
    fn unclaimed_inputs(&self) -> Vec<usize> {
        let is_free = |&number: &usize| {
            self.is_input(number)
                && self.by_identity[&self.files[number].stat.identity] == number
                && !self.claimed.contains(&number)
        };
        (0..self.files.len()).filter(is_free).collect()
    }

    /// Rotation may take a file out of the input, and seldom takes it out of its directory.
    fn search_beside(&mut self, number: usize) {
        let KnownFile { path, format, .. } = &self.known[number];
        if self.searched.insert(path.with_file_name("")) {
            siblings(path).for_each(|(path, stat)| self.add_unlisted(path, stat, *format));
        }
    }

    /// Looks for the rotated forms of these files in the directories for old files that stand beside them.
    fn search_below(&mut self, rotated: &[usize]) {
        let known = || rotated.iter().map(|&number| &self.known[number]);
        let names: HashSet<_> =
            known().flat_map(|it| [name_of(&it.path), it.first_name.as_encoded_bytes()]).collect();
        let directories: HashMap<_, _> = known().map(|it| (directory_of(&it.path), it.format)).collect();
        let mut found = Vec::new();
        for (directory, format) in directories {
            let below = readable_entries(directory).filter(|it| it.file_type().is_ok_and(|it| it.is_dir()));
            for path in below.flat_map(|it| readable_entries(&it.path())).map(|it| it.path()) {
                if earlier_names(name_of(&path)).iter().skip(1).any(|earlier| names.contains(&*earlier.name))
                {
                    found.extend(FileStat::at(&path).map(|stat| (path, stat, format)));
                }
            }
        }
        found.into_iter().for_each(|(path, stat, format)| self.add_unlisted(path, stat, format));
    }

    fn add_unlisted(&mut self, path: PathBuf, stat: FileStat, format: Format) {
        self.by_identity.entry(stat.identity).or_insert_with(|| {
            self.files.push(ListedFile { path, stat, format, selection: None });
            self.files.len() - 1
        });
    }
}
