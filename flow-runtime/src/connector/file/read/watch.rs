//! Learns of changes to followed files: at once from the system, and by a slow poll in case it stays silent,
//! as network file systems do.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::{Duration, Instant};

use notify::event::{EventKind, ModifyKind};
use notify::{Event, RecommendedWatcher, RecursiveMode, Watcher as _};

use super::handle::{FileId, FileStat};
use crate::error::Error;
use crate::system::{lock, spawn};

/// What may have changed.
#[derive(Default)]
pub(super) struct FileChanges {
    /// Names came or went, or it is time to look anyway.
    pub rescan: bool,
    /// A file is not as it was, and its reader cannot go on before a scan.
    pub displaced: bool,
    pub written: HashSet<PathBuf>,
    /// The ids of the pipes that have data.
    pub readable_pipes: HashSet<String>,
}

/// Collects changes until the source takes them.
pub(super) struct FileChangeQueue {
    pending: Mutex<FileChanges>,
    waker: Waker,
}

impl FileChangeQueue {
    pub(super) fn new(waker: Waker) -> Arc<Self> {
        Arc::new(Self { pending: Mutex::default(), waker })
    }

    /// Records a change, and wakes the source.
    pub(super) fn post(&self, change: impl FnOnce(&mut FileChanges)) {
        change(&mut lock(&self.pending));
        self.waker.wake_by_ref();
    }

    pub(super) fn take(&self) -> FileChanges {
        std::mem::take(&mut lock(&self.pending))
    }

    fn receive(&self, event: notify::Result<Event>) {
        match event {
            Ok(Event { kind: EventKind::Access(_), .. }) => {}
            Ok(Event { kind: EventKind::Modify(ModifyKind::Data(_)), paths, .. }) => {
                self.post(|it| it.written.extend(paths));
            }
            _ => self.post(|it| it.rescan = true),
        }
    }
}

pub(super) struct Watcher {
    system: Option<RecommendedWatcher>,
    /// A directory that is removed and made again needs a new watch, so each is known by its identity too.
    watched: HashSet<(PathBuf, Option<FileId>)>,
    /// When the last scan ended, and how long listing took.
    last_scan: (Instant, Duration),
    /// Sets the time to the next poll. Dropping it ends the thread.
    delays: mpsc::Sender<Duration>,
}

impl Watcher {
    pub(super) fn start(queue: &Arc<FileChangeQueue>) -> Result<Self, Error> {
        let (delays, next_delay) = mpsc::channel();
        let polled = Arc::clone(queue);
        let poll = move || {
            let mut delay = Duration::MAX;
            loop {
                match next_delay.recv_timeout(delay) {
                    Ok(next) => delay = next,
                    Err(RecvTimeoutError::Timeout) => polled.post(|it| it.rescan = true),
                    Err(RecvTimeoutError::Disconnected) => return,
                }
            }
        };
        spawn("flow-poll", poll)?;
        let told = Arc::clone(queue);
        let system = notify::recommended_watcher(move |event| told.receive(event)).ok();
        Ok(Self { system, watched: HashSet::new(), last_scan: (Instant::now(), Duration::ZERO), delays })
    }

    /// Watches these directories, and says whether any is new, in which case its listing may be stale.
    /// `listing_time` is that of the scan which has just found them.
    pub(super) fn watch(&mut self, directories: Vec<PathBuf>, listing_time: Duration) -> bool {
        self.last_scan = (Instant::now(), listing_time);
        let identity = |path: &PathBuf| Some(FileStat::of(path, &path.metadata().ok()?).ok()?.identity);
        let directories: HashSet<_> =
            directories.into_iter().map(|path| (path.clone(), identity(&path))).collect();
        self.watched.retain(|directory| directories.contains(directory));
        // Whether some directory has only the poll to rely on.
        let mut is_poll_only = directories.is_empty();
        let known = self.watched.len();
        for directory in directories {
            if self.watched.contains(&directory) {
                continue;
            }
            match self.system.as_mut().map(|system| system.watch(&directory.0, RecursiveMode::NonRecursive)) {
                Some(Ok(())) => drop(self.watched.insert(directory)),
                _ => is_poll_only = true,
            }
        }
        // Polls are so far apart that they use a small share of a core.
        self.poll_in(match is_poll_only {
            true => (listing_time * 50).max(Duration::from_millis(10)),
            false => (listing_time * 500).clamp(Duration::from_millis(500), Duration::from_secs(60)),
        });
        self.watched.len() > known
    }

    /// Says whether a scan may start now, and else asks for one later. A scan for each new file would take quadratic
    /// time, so scans of a large directory keep their distance.
    pub(super) fn may_scan(&self) -> bool {
        let (ended, listing_time) = self.last_scan;
        let wait = (listing_time * 20).saturating_sub(ended.elapsed());
        if !wait.is_zero() {
            self.poll_in(wait);
        }
        wait.is_zero()
    }

    fn poll_in(&self, delay: Duration) {
        // The thread lives as long as this sender.
        let _ = self.delays.send(delay);
    }
}
