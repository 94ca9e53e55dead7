//! Keeps the set of partitions in step with the files that exist.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use flow_core::schema::Schema;

use super::cursor::FilePosition;
use super::file::{InputFile, Presence, SourceSettings, changed_after_reading, gone_unread, left_unread};
use super::handle::{FileHandle, FileId, FileStat};
use super::identity::{FileMatch, KnownCopies, Matches, identify};
use super::listing::{ListedFile, Listing, Selection, warn_of_unknown};
use super::pipe::InputPipe;
use super::reader::FilePartition;
use super::watch::{FileChangeQueue, Watcher};
use crate::connector::file::FileOptions;
use crate::connector::file::path::{directory_of, unknown_format};
use crate::connector::input::{Change, InputConnector, InputContext, Mode};
use crate::connector::location::Location;
use crate::error::Error;
use crate::format::{FileKind, ReadRequest};
use crate::system::lock;

/// A directory may change while it is listed, so a surprising listing is checked by another, up to this many.
const MOST_LISTINGS: usize = 5;
/// Under rotation a copy stands beside its original for a moment only, which needs no warning.
const COPY_WARNING: Duration = Duration::from_secs(3);

pub(in crate::connector) struct FileSource {
    name: String,
    settings: Arc<SourceSettings>,
    /// The pipes that have not yet been announced as partitions.
    pipes: Vec<InputPipe>,
    has_scanned: bool,
    files: Vec<Arc<InputFile>>,
    /// Places in `files`, while they are followed.
    by_identity: HashMap<FileId, usize>,
    /// These files are gone, but the engine may still be reading them, so their ids are not free.
    removed: Vec<Arc<InputFile>>,
    /// The files that are taken for copies so far. One that grows may turn out to be new.
    passed_over: HashSet<FileId>,
    copies: KnownCopies,
    /// What has been named in a warning, so that each scan does not name it again.
    skipped: HashSet<PathBuf>,
    watcher: Option<Watcher>,
}

impl FileSource {
    pub(in crate::connector) fn open(
        locations: &[Location],
        options: &FileOptions,
        context: InputContext,
    ) -> Result<Self, Error> {
        let InputContext { name, schema, mode, keep_going, durable, resumed, waker, .. } = context;
        let (mut selections, mut streams) = (Vec::new(), Vec::new());
        for location in locations {
            match location {
                Location::Standard(kind) => streams.push((None, kind.format)),
                Location::Files(files) if files.is_stream() => {
                    streams.push((Some(files.path.clone()), files.kind_of_file()?.format));
                }
                Location::Files(files) => selections.push(Selection::new(files)?),
                Location::Kafka(_) | Location::Postgres(_) | Location::S3(_) | Location::Custom(_) => {}
            }
        }
        let wanted = Arc::new(ReadRequest::new(schema, options.text.clone(), keep_going));
        let settings = Arc::new(SourceSettings {
            wanted,
            options: options.clone(),
            selections,
            mode,
            durable,
            queue: FileChangeQueue::new(waker),
        });
        let mut files = Vec::with_capacity(resumed.len());
        for (id, position) in resumed {
            let position = FilePosition::parse(&position.into())?;
            // A pipe's position has no format, and means nothing to a later run.
            if let Some(FileKind { format, .. }) = position.cursor.format.as_deref().and_then(FileKind::named)
            {
                files.push(Arc::new(InputFile::resume(id, position, format, &settings)));
            }
        }
        let pipes = streams.into_iter().map(|(path, format)| InputPipe::new(path, format, &settings));
        Ok(Self {
            name,
            pipes: pipes.collect(),
            settings,
            has_scanned: false,
            files,
            by_identity: HashMap::new(),
            removed: Vec::new(),
            passed_over: HashSet::new(),
            copies: HashMap::new(),
            skipped: HashSet::new(),
            watcher: None,
        })
    }

    /// The same at the start of a run and at any later time, in every mode.
    pub(in crate::connector) fn scan(&mut self, changes: &mut Vec<Change>) -> Result<(), Error> {
        let (listing, matches, listing_time) = self.list_and_match()?;
        let Matches { outcomes, new, copies, .. } = matches;
        for (file, outcome) in std::mem::take(&mut self.files).into_iter().zip(outcomes) {
            self.apply(file, outcome, &listing.files, changes)?;
        }
        self.add_partitions(&new.iter().map(|&file| &listing.files[file]).collect::<Vec<_>>(), changes);
        let pairs = copies
            .iter()
            .map(|&(copy, original)| (listing.files[copy].stat, listing.files[original].stat.identity));
        self.copies =
            pairs.map(|pair| (pair, self.copies.get(&pair).copied().unwrap_or_else(Instant::now))).collect();
        self.passed_over = self.copies.keys().map(|(copy, _)| copy.identity).collect();
        self.report_skipped(&listing, &copies);

        if self.may_grow() {
            let identities = self.files.iter().map(|file| lock(&file.state).stat.identity);
            self.by_identity = identities.zip(0..).collect();
            self.files.iter().for_each(|file| file.warn_if_stuck());
            let watcher = self.watcher.take().map_or_else(|| Watcher::start(&self.settings.queue), Ok)?;
            if self.watcher.insert(watcher).watch(listing.directories, listing_time) {
                self.settings.queue.post(|it| it.rescan = true);
            }
        }
        self.has_scanned = true;
        Ok(())
    }

    /// Lists the files and matches them with the known ones. Also returns how long one listing took.
    fn list_and_match(&self) -> Result<(Listing, Matches, Duration), Error> {
        let (mut unsure, mut listings) = (HashSet::new(), 0);
        loop {
            let started = Instant::now();
            let mut listing = self.list(!self.has_scanned && listings == 0)?;
            let listing_time = started.elapsed();
            let known = self.files.iter().enumerate();
            let known: Vec<_> =
                known.map(|(at, file)| file.as_known(self.has_scanned, unsure.contains(&at))).collect();
            let encoding = self.settings.wanted.options.encoding;
            let is_one_off = self.settings.mode == Mode::Finite && !self.settings.durable;
            let matches = identify(&known, &mut listing.files, &self.copies, encoding, is_one_off)?;
            let before = unsure.len();
            unsure.extend(matches.unsure.iter().copied());
            listings += 1;
            if (unsure.len() == before && !matches.is_outdated) || listings == MOST_LISTINGS {
                return Ok((listing, matches, listing_time));
            }
        }
    }

    fn list(&self, is_first: bool) -> Result<Listing, Error> {
        let mut listing = Listing::default();
        for (index, selection) in self.settings.selections.iter().enumerate() {
            let (files, unknown) = (listing.files.len(), listing.unknown.len());
            selection.list(index, &mut listing)?;
            let is_empty = listing.files.len() == files && listing.dangling.is_empty();
            if is_first && is_empty && self.files.is_empty() {
                self.check_empty_location(selection, listing.unknown.get(unknown))?;
            }
        }
        match listing.dangling.first() {
            Some(link) if self.settings.mode != Mode::Follow => Err(Error::Failed(format!(
                "cannot read {}: it is a link that leads nowhere; mend or remove it",
                link.display()
            ))),
            _ => Ok(listing),
        }
    }

    /// Decides whether a location with no files is a mistake.
    fn check_empty_location(&self, selection: &Selection, unknown: Option<&PathBuf>) -> Result<(), Error> {
        let (path, mode) = (&selection.location.path, self.settings.mode);
        let may_come = mode == Mode::Follow && directory_of(&selection.root).exists();
        match (unknown, crate::disk::or_current(&selection.root).metadata()) {
            (Some(unknown), _) if mode != Mode::Follow => Err(unknown_format(unknown, path)),
            (_, Err(error)) if !may_come => Err(Error::io("read", path)(error)),
            _ if mode == Mode::Finite && selection.is_glob() => {
                Err(Error::Failed(format!("no file matches {}", path.display())))
            }
            _ => {
                tracing::warn!("input `{}`: there is no file at {} yet", self.name, path.display());
                Ok(())
            }
        }
    }

    /// Moves a known file to where it is now, forgets it, or refuses to go on.
    fn apply(
        &mut self,
        file: Arc<InputFile>,
        outcome: FileMatch,
        files: &[ListedFile],
        changes: &mut Vec<Change>,
    ) -> Result<(), Error> {
        let known = file.as_known(self.has_scanned, false);
        let (path, is_finished, is_unread) = (known.path, known.is_finished, known.seen.length == 0);
        let (found, copy_end) = match outcome {
            FileMatch::Found(found) => (&files[found], None),
            FileMatch::Complete(found) => {
                if is_finished {
                    lock(&file.state).stay_finished(files[found].stat);
                }
                (&files[found], None)
            }
            FileMatch::ShortCopy(copy, end) => {
                if !is_finished {
                    self.give_up_rows(&path)?;
                } else {
                    let (copy, path) = (files[copy].path.display(), path.display());
                    tracing::warn!(
                        "not reading {copy}, as it starts as {path} did and ends before its last row"
                    );
                }
                (&files[copy], Some(end))
            }
            FileMatch::Changed => return Err(changed_after_reading(&path)),
            // A volume may be unmounted, or a directory moved away, and come back.
            FileMatch::Removed
                if is_finished && self.settings.selections.iter().any(|it| it.is_absent_for(&path)) =>
            {
                let mut state = lock(&file.state);
                let was_waiting = std::mem::take(&mut state.is_suspect);
                state.presence = Presence::Unlisted;
                drop(state);
                changes.extend(
                    (!self.has_scanned).then(|| Change::Added(Arc::new(FilePartition(file.clone())))),
                );
                changes.extend(was_waiting.then(|| Change::Grew(file.id.to_string())));
                self.files.push(file);
                return Ok(());
            }
            FileMatch::Removed | FileMatch::Overwritten => {
                if self.has_scanned {
                    // The reader knows whether it can still get the rest.
                    let mut state = lock(&file.state);
                    let is_removed = matches!(outcome, FileMatch::Removed);
                    state.presence = if is_removed { Presence::Removed } else { Presence::Overwritten };
                    state.is_suspect = false;
                } else if !is_finished {
                    self.give_up_rows(&path)?;
                }
                changes.push(Change::Gone(file.id.to_string()));
                self.removed.push(file);
                return Ok(());
            }
        };
        let mut state = lock(&file.state);
        let presence = match (found.selection, state.presence) {
            (Some(_), _) => Presence::Listed,
            (None, Presence::Unlisted) => Presence::Unlisted,
            (None, Presence::Listed) if !self.has_scanned && found.path == path => Presence::Unlisted,
            (None, _) => Presence::RotatedOut,
        };
        if presence == Presence::Unlisted && !self.has_scanned && !is_finished {
            if !is_unread && !self.is_given_up(&path) {
                return Err(left_unread(&path));
            }
            changes.push(Change::Gone(file.id.to_string()));
            return Ok(());
        }
        // What is added to a file that is no input does not count as unread.
        let stat = if presence == Presence::Unlisted { state.stat } else { found.stat };
        if stat.identity != state.handle.identity || copy_end.is_some() {
            state.handle = FileHandle::new(found.path.clone(), stat.identity);
        } else if found.path != path {
            state.handle.renamed(found.path.clone());
        }
        copy_end.into_iter().for_each(|end| state.cut_short(end));
        let was_waiting = std::mem::take(&mut state.is_suspect) || state.presence != presence;
        let has_changed = state.observe(stat, self.has_scanned) || found.path != path || was_waiting;
        (state.presence, state.selection) = (presence, found.selection.or(state.selection));
        drop(state);
        changes.extend((!self.has_scanned).then(|| Change::Added(Arc::new(FilePartition(file.clone())))));
        changes.extend(has_changed.then(|| Change::Grew(file.id.to_string())));
        self.files.push(file);
        Ok(())
    }

    fn is_given_up(&self, path: &Path) -> bool {
        self.settings.options.given_up.iter().any(|name| *name == path.to_string_lossy())
    }

    /// Rotation by copy and truncation loses what is written in between, and nothing can bring that back. So a run
    /// that sees it happen goes on, where one that finds rows missing as it starts lets the user look for them.
    fn give_up_rows(&self, path: &Path) -> Result<(), Error> {
        if !self.has_scanned && !self.is_given_up(path) {
            return Err(gone_unread(path));
        }
        tracing::warn!(
            "{} was longer than any copy that is left of it, so its last rows may be lost",
            path.display()
        );
        Ok(())
    }

    fn add_partitions(&mut self, new: &[&ListedFile], changes: &mut Vec<Change>) {
        self.removed.retain(|file| Arc::strong_count(file) > 1 || !self.has_scanned);
        if new.is_empty() {
            return;
        }
        let mut ids: HashSet<_> =
            self.files.iter().chain(&self.removed).map(|file| file.id.clone()).collect();
        for file in new {
            let path = file.path.display();
            let numbered = (2..).map(|generation| format!("{path}#{generation}"));
            let mut candidates = std::iter::once(path.to_string()).chain(numbered);
            let id = candidates.find(|id| ids.insert(id.as_str().into())).expect("some number is free");
            let file = Arc::new(InputFile::new(id, file, &self.settings));
            changes.push(Change::Added(Arc::new(FilePartition(file.clone()))));
            self.files.push(file);
        }
    }

    fn report_skipped(&mut self, listing: &Listing, copies: &[(usize, usize)]) {
        let before = std::mem::take(&mut self.skipped);
        let mut is_new = |path: &&PathBuf| self.skipped.insert((*path).clone()) && !before.contains(*path);
        warn_of_unknown(listing.unknown.iter().filter(&mut is_new).map(|path| path.display()));
        for link in listing.dangling.iter().filter(&mut is_new) {
            tracing::warn!("skipping {} for now, as it is a link that leads nowhere", link.display());
        }
        for &(copy, original) in copies {
            let ListedFile { path, stat, .. } = &listing.files[copy];
            let since = self.copies[&(*stat, listing.files[original].stat.identity)];
            if stat.size == 0 || (self.has_scanned && since.elapsed() < COPY_WARNING) || !is_new(&path) {
                continue;
            }
            tracing::warn!(
                "skipping {}, as it is a copy of {}; if its rows are its own, give it a name that starts otherwise",
                listing.files[copy].path.display(),
                listing.files[original].path.display()
            );
        }
    }
}

impl InputConnector for FileSource {
    fn changes(&mut self) -> Result<Vec<Change>, Error> {
        let mut changes: Vec<_> = self.pipes.drain(..).map(|pipe| Change::Added(Arc::new(pipe))).collect();
        let mut pending = self.settings.queue.take();
        if self.settings.mode == Mode::Follow {
            changes.extend(pending.readable_pipes.drain().map(Change::Grew));
        }
        let may_scan = || self.watcher.as_ref().is_some_and(Watcher::may_scan);
        // A scan must see how each file looked before, so writes are noted only when none follows.
        if pending.displaced || (pending.rescan && may_scan()) {
            (pending.displaced, pending.written) = (true, HashSet::new());
        }
        for stat in pending.written.iter().filter_map(|path| FileStat::at(path)) {
            let Some(file) = self.by_identity.get(&stat.identity).map(|&at| &self.files[at]) else {
                pending.rescan |= self.passed_over.contains(&stat.identity);
                continue;
            };
            let mut state = lock(&file.state);
            if stat.size < state.stat.size {
                pending.displaced = true;
            } else if state.observe(stat, true) {
                changes.push(Change::Grew(file.id.to_string()));
            }
        }
        if !self.has_scanned || pending.displaced || (pending.rescan && may_scan()) {
            self.scan(&mut changes)?;
        }
        Ok(changes)
    }

    fn may_grow(&self) -> bool {
        self.settings.mode == Mode::Follow && !self.settings.selections.is_empty()
    }

    fn columns(&self) -> Option<Schema> {
        self.settings.wanted.found_columns()
    }
}
