//! Keeps the set of partitions in step with the files that exist.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use flow_core::schema::Schema;

use super::file::{FilePartition, InputFile, Presence, Settings, State, gone_unread};
use super::handle::{Handle, Identity, Stamp};
use super::listing::{Listed, Listing, Selection};
use super::lock;
use super::mark::{Mark, WINDOW};
use super::pipe::Pipe;
use super::reunion::{Candidate, Outcome, Reunion, Sought, is_named_after, read_start};
use super::watch::{Inbox, Watcher};
use crate::connector::FileOptions;
use crate::connector::format::{FORMAT_NAMES, Format, Kind, Wanted};
use crate::connector::place::{Files, directory_of};
use crate::connector::source::{Change, Mode, Position, Source, SourceContext};
use crate::error::Error;

/// How long a new file that looks like a copy of a followed one may stay unchanged before it counts as new.
/// Rotation truncates or removes the original well within that time.
const COPY_PATIENCE: Duration = Duration::from_secs(2);

pub(in crate::connector) struct FileSource {
    name: String,
    settings: Arc<Settings>,
    selections: Vec<Selection>,
    pipes: Vec<Pipe>,
    /// Until the first listing.
    resumed: Option<Vec<(String, Position)>>,
    files: HashMap<Identity, Arc<InputFile>>,
    /// Gone from the disk, but not yet read to their end.
    leaving: Vec<Arc<InputFile>>,
    /// Listed, but empty or perhaps a copy; with their size and since when they have had it.
    waiting: HashMap<Identity, (u64, Instant)>,
    ids: HashSet<String>,
    skipped: HashSet<PathBuf>,
    watcher: Option<Watcher>,
}

impl FileSource {
    pub(in crate::connector) fn new(options: &FileOptions, context: SourceContext) -> Self {
        let SourceContext { name, schema, mode, keep_going, durable, resumed, waker } = context;
        let wanted = Arc::new(Wanted::new(schema, options.clone(), keep_going));
        Self {
            name,
            settings: Arc::new(Settings { wanted, mode, durable, inbox: Inbox::new(waker) }),
            selections: Vec::new(),
            pipes: Vec::new(),
            ids: HashSet::new(),
            resumed: Some(resumed),
            files: HashMap::new(),
            leaving: Vec::new(),
            waiting: HashMap::new(),
            skipped: HashSet::new(),
            watcher: None,
        }
    }

    pub(in crate::connector) fn add_standard_input(&mut self, kind: Kind) {
        self.pipes.push(Pipe::new(None, kind.format, &self.settings));
    }

    pub(in crate::connector) fn add_files(&mut self, place: &Files) -> Result<(), Error> {
        if place.is_stream() {
            self.pipes.push(Pipe::new(
                Some(place.path.clone()),
                place.kind_of_file()?.format,
                &self.settings,
            ));
        } else {
            self.selections.push(Selection::new(place)?);
        }
        Ok(())
    }

    fn start(&mut self, resumed: &[(String, Position)]) -> Result<Vec<Change>, Error> {
        let mut changes: Vec<_> = self.pipes.drain(..).map(|pipe| Change::Added(Arc::new(pipe))).collect();
        let mut listing = Listing::default();
        for index in 0..self.selections.len() {
            let (files, unknown) = (listing.files.len(), listing.unknown.len());
            self.selections[index].list(index, &mut listing)?;
            if listing.files.len() == files {
                self.explain_nothing(
                    &self.selections[index],
                    listing.unknown.get(unknown),
                    !resumed.is_empty(),
                )?;
            }
        }
        self.resume(resumed, &listing.files, &mut changes)?;
        for file in &listing.files {
            if !self.files.contains_key(&file.stamp.identity) {
                changes.push(self.admit(file, None));
            }
        }
        self.report_skipped(listing.unknown);
        if self.settings.mode == Mode::Follow && !self.selections.is_empty() {
            self.watcher = Some(Watcher::start(&self.settings.inbox)?);
            self.settings.inbox.ask_for_rescan();
        }
        Ok(changes)
    }

    /// Decides whether a place with no files is a mistake.
    fn explain_nothing(
        &self,
        selection: &Selection,
        unknown: Option<&PathBuf>,
        resumed: bool,
    ) -> Result<(), Error> {
        let (path, mode) = (&selection.place.path, self.settings.mode);
        let may_come = mode == Mode::Follow && directory_of(&selection.root).exists();
        match (unknown, crate::disk::or_current(&selection.root).metadata()) {
            _ if resumed => Ok(()),
            (Some(unknown), _) if mode != Mode::Follow => Err(Error::Usage(format!(
                "cannot tell the format of {} from its name: put the format first, as in csv:{} ({FORMAT_NAMES})",
                unknown.display(),
                path.display()
            ))),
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

    fn resume(
        &mut self,
        resumed: &[(String, Position)],
        listed: &[Listed],
        changes: &mut Vec<Change>,
    ) -> Result<(), Error> {
        let (mut ids, mut sought) = (Vec::new(), Vec::new());
        for (id, position) in resumed {
            self.ids.insert(id.clone());
            let mark = Mark::from_position(position)?;
            if let Some(format) = mark.format.as_deref().and_then(Kind::named).map(|kind| kind.format) {
                ids.push(id);
                sought.push(Sought { mark, format });
            }
        }
        if sought.is_empty() {
            return Ok(());
        }
        let mut reunion = Reunion::new(listed, HashSet::new(), self.settings.wanted.options.encoding);
        let outcomes = reunion.find(&sought)?;
        let listed: HashMap<_, _> = listed.iter().map(|file| (file.stamp.identity, file)).collect();
        for ((id, sought), outcome) in ids.into_iter().zip(sought).zip(outcomes) {
            self.refuse_if_edited(&reunion, &sought, &outcome, false)?;
            let Sought { mark, format } = sought;
            let (Candidate { path, stamp }, presence) = match outcome {
                Outcome::Found(candidate) => (candidate, Presence::Here),
                Outcome::ShortCopy(candidate) => (candidate, Presence::Spent),
                Outcome::Missing if mark.done => {
                    changes.push(Change::Gone(id.clone()));
                    continue;
                }
                Outcome::Missing => return Err(gone_unread(&mark.path)),
            };
            let known = listed.get(&stamp.identity);
            if known.is_none() && path == mark.path() {
                // It stayed where it was, and the command line changed. Its position is kept for its return.
                if mark.done {
                    continue;
                }
                return Err(Error::Failed(format!(
                    "{} was read only in part, and is no longer an input: name it again",
                    mark.path
                )));
            }
            let file = Listed { path, stamp, format, selection: known.map_or(0, |file| file.selection) };
            changes.push(self.admit(&file, Some((id.clone(), mark))));
            lock(&self.files[&stamp.identity].state).presence = presence;
        }
        Ok(())
    }

    /// A different file under a known name is a new one only if it may be the work of log rotation.
    fn refuse_if_edited(
        &self,
        reunion: &Reunion,
        sought: &Sought,
        outcome: &Outcome,
        live: bool,
    ) -> Result<(), Error> {
        let mark = &sought.mark;
        let Some(usurper) = reunion.usurper(mark) else { return Ok(()) };
        let rewritten = usurper.stamp.identity == mark.stamp.unwrap_or_default().identity;
        let edited = match outcome {
            _ if self.settings.mode == Mode::Finite => true,
            Outcome::Found(_) => false,
            Outcome::ShortCopy(_) => reunion.resembles(sought, usurper),
            Outcome::Missing => (rewritten && !live) || reunion.resembles(sought, usurper),
        };
        if edited {
            return Err(Error::Failed(format!(
                "{} has changed in the part that was already read: restore it, or give it a new name if all its \
                 rows are new, or start again with a new state directory",
                mark.path
            )));
        }
        Ok(())
    }

    fn admit(&mut self, file: &Listed, resumed: Option<(String, Mark)>) -> Change {
        let (id, mark) =
            resumed.map_or_else(|| (self.new_id(&file.path), None), |(id, mark)| (id, Some(mark)));
        let shared = &self.settings.wanted;
        let selection = self.selections.get(file.selection);
        let constants = selection.map(|selection| selection.constants(&file.path, shared.schema.is_some()));
        let wanted = match constants.filter(|constants| !constants.is_empty()) {
            Some(constants) => Arc::new(Wanted { constants, ..Wanted::clone(shared) }),
            None => Arc::clone(shared),
        };
        let state = Mutex::new(State {
            handle: Handle::new(file.path.clone(), file.stamp.identity),
            stamp: file.stamp,
            presence: Presence::Here,
            mark,
            suspect: false,
            ended: false,
            table_sums: None,
        });
        let settings = Arc::clone(&self.settings);
        let input = Arc::new(InputFile { id, format: file.format, wanted, settings, state });
        self.files.insert(file.stamp.identity, Arc::clone(&input));
        Change::Added(Arc::new(FilePartition(input)))
    }

    /// The first name that a file had, numbered if rotation has used it before.
    fn new_id(&mut self, path: &Path) -> String {
        let mut id = path.display().to_string();
        for generation in 2.. {
            if self.ids.insert(id.clone()) {
                break;
            }
            id = format!("{}#{generation}", path.display());
        }
        id
    }

    fn report_skipped(&mut self, unknown: Vec<PathBuf>) {
        let new: Vec<_> = unknown.iter().filter(|path| !self.skipped.contains(*path)).collect();
        if let Some(first) = new.first() {
            let others = if new.len() > 1 { format!(" and {} more", new.len() - 1) } else { String::new() };
            tracing::warn!(
                "skipping {}{others}, for want of a known extension; a prefix such as csv: reads every file",
                first.display()
            );
        }
        self.skipped = unknown.into_iter().collect();
    }

    fn rescan(&mut self, changes: &mut Vec<Change>) -> Result<(), Error> {
        let started = Instant::now();
        let mut listing = Listing::default();
        for (index, selection) in self.selections.iter().enumerate() {
            selection.list(index, &mut listing)?;
        }
        let listed: HashMap<_, _> = listing.files.iter().map(|file| (file.stamp.identity, file)).collect();
        let mut lost = Vec::new();
        for (identity, file) in &self.files {
            let mut state = lock(&file.state);
            if let Some(listed) = listed.get(identity) {
                state.handle.renamed(listed.path.clone());
            }
            let stamp =
                listed.get(identity).map(|file| file.stamp).or_else(|| Stamp::at(&state.handle.path()));
            match stamp.filter(|stamp| stamp.identity == *identity && stamp.size >= state.stamp.size) {
                Some(stamp) if !state.suspect => note_stamp(file, &mut state, stamp, changes),
                _ => lost.push(*identity),
            }
        }
        let scan = started.elapsed();
        if !lost.is_empty() {
            self.look_for(&lost, &listing.files, changes)?;
        }
        let was_waiting = std::mem::take(&mut self.waiting);
        for file in &listing.files {
            let (identity, size) = (file.stamp.identity, file.stamp.size);
            if self.files.contains_key(&identity) {
                continue;
            }
            let since =
                was_waiting.get(&identity).filter(|(then, _)| *then == size).map_or(started, |&(_, at)| at);
            if size == 0 || (since.elapsed() < COPY_PATIENCE && self.may_be_copy(file)) {
                self.waiting.insert(identity, (size, since));
            } else {
                changes.push(self.admit(file, None));
            }
        }
        let ended = self.leaving.extract_if(.., |file| lock(&file.state).ended);
        changes.extend(ended.map(|file| Change::Gone(file.id.clone())));
        self.report_skipped(listing.unknown);
        if let Some(watcher) = &mut self.watcher {
            if watcher.watch(listing.directories.into_iter().collect()) {
                self.settings.inbox.ask_for_rescan();
            }
            watcher.poll_later(scan);
        }
        Ok(())
    }

    /// Follows files that were renamed, truncated, replaced or removed.
    fn look_for(
        &mut self,
        lost: &[Identity],
        listed: &[Listed],
        changes: &mut Vec<Change>,
    ) -> Result<(), Error> {
        let files: Vec<_> = lost.iter().filter_map(|identity| self.files.remove(identity)).collect();
        let sought = files.iter().map(|file| {
            let state = lock(&file.state);
            let path = state.handle.path().display().to_string();
            let mut mark = Mark { path, ..state.mark.clone().unwrap_or_default() };
            mark.stamp =
                mark.stamp.filter(|stamp| stamp.identity == state.stamp.identity).or(Some(state.stamp));
            Sought { mark, format: file.format }
        });
        let sought: Vec<_> = sought.collect();
        let claimed = self.files.keys().copied().collect();
        let mut reunion = Reunion::new(listed, claimed, self.settings.wanted.options.encoding);
        let outcomes = reunion.find(&sought)?;
        for ((file, sought), outcome) in files.into_iter().zip(sought).zip(outcomes) {
            self.refuse_if_edited(&reunion, &sought, &outcome, true)?;
            changes.push(Change::Grew(file.id.clone()));
            let mut state = lock(&file.state);
            state.suspect = false;
            let (Candidate { path, stamp }, presence) = match outcome {
                Outcome::Found(candidate) => (candidate, Presence::Here),
                Outcome::ShortCopy(candidate) => (candidate, Presence::Spent),
                Outcome::Missing => {
                    state.presence = Presence::Gone;
                    self.leaving.push(Arc::clone(&file));
                    continue;
                }
            };
            if stamp.identity == state.handle.identity {
                state.handle.renamed(path);
            } else {
                state.handle = Handle::new(path, stamp.identity);
            }
            (state.stamp, state.presence) = (stamp, presence);
            self.files.insert(stamp.identity, Arc::clone(&file));
        }
        Ok(())
    }

    /// Whether a new file starts as a followed one of a like name does.
    fn may_be_copy(&self, new: &Listed) -> bool {
        let Format::Text(format) = new.format else { return false };
        let start = |path: PathBuf, stamp| {
            read_start(&Candidate { path, stamp }, format, self.settings.wanted.options.encoding, WINDOW).ok()
        };
        let Some(copy) = start(new.path.clone(), new.stamp) else { return false };
        self.files.values().any(|file| {
            let state = lock(&file.state);
            let Some(head) = state.mark.as_ref().map(|mark| mark.seen.head).filter(|head| head.length > 0)
            else {
                return false;
            };
            let path = state.handle.path();
            // A copy that is still being made is too short to compare by checksum.
            is_named_after(&new.path, &path)
                && (head.starts(&copy)
                    || (copy.len() < head.length
                        && start(path, state.stamp).is_some_and(|original| original.starts_with(&copy))))
        })
    }
}

fn note_stamp(file: &InputFile, state: &mut State, stamp: Stamp, changes: &mut Vec<Change>) {
    if std::mem::replace(&mut state.stamp, stamp) != stamp {
        changes.push(Change::Grew(file.id.clone()));
    }
}

impl Source for FileSource {
    fn columns(&self) -> Option<Schema> {
        self.settings.wanted.found_columns()
    }

    fn changes(&mut self) -> Result<Vec<Change>, Error> {
        if let Some(resumed) = self.resumed.take() {
            return self.start(&resumed);
        }
        if self.settings.mode != Mode::Follow {
            return Ok(Vec::new());
        }
        let mut news = self.settings.inbox.take();
        let mut changes: Vec<_> = news.flowing.drain().map(Change::Grew).collect();
        for stamp in news.written.iter().filter_map(|path| Stamp::at(path)) {
            match self.files.get(&stamp.identity) {
                Some(file) => match lock(&file.state) {
                    state if stamp.size < state.stamp.size => news.rescan = true,
                    mut state => note_stamp(file, &mut state, stamp, &mut changes),
                },
                None => news.rescan |= self.waiting.contains_key(&stamp.identity),
            }
        }
        if news.rescan {
            self.rescan(&mut changes)?;
        }
        Ok(changes)
    }
}
