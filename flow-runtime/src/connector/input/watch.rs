//! Learns of changes to followed files: at once from the system, and by a slow poll in case it stays silent,
//! as network file systems do.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::thread;
use std::time::Duration;

use notify::event::{EventKind, ModifyKind};
use notify::{Event, RecommendedWatcher, RecursiveMode, Watcher as _};

use super::lock;
use crate::error::Error;

/// What may have changed.
#[derive(Default)]
pub(super) struct News {
    /// Names came or went, or it is time to look anyway.
    pub rescan: bool,
    pub written: HashSet<PathBuf>,
    /// The ids of the pipes that have data.
    pub flowing: HashSet<String>,
}

/// Where news waits for the source.
pub(super) struct Inbox {
    news: Mutex<News>,
    pub waker: Waker,
}

impl Inbox {
    pub(super) fn new(waker: Waker) -> Arc<Self> {
        Arc::new(Self { news: Mutex::default(), waker })
    }

    pub(super) fn ask_for_rescan(&self) {
        lock(&self.news).rescan = true;
        self.waker.wake_by_ref();
    }

    pub(super) fn tell_of_pipe(&self, id: &str) {
        lock(&self.news).flowing.insert(id.to_owned());
        self.waker.wake_by_ref();
    }

    pub(super) fn take(&self) -> News {
        std::mem::take(&mut lock(&self.news))
    }

    fn receive(&self, event: notify::Result<Event>) {
        match event {
            Ok(Event { kind: EventKind::Access(_), .. }) => {}
            Ok(Event { kind: EventKind::Modify(ModifyKind::Data(_)), paths, .. }) => {
                lock(&self.news).written.extend(paths);
                self.waker.wake_by_ref();
            }
            _ => self.ask_for_rescan(),
        }
    }
}

pub(super) struct Watcher {
    system: Option<RecommendedWatcher>,
    watched: HashSet<PathBuf>,
    /// Whether some directory has only the poll to rely on.
    deaf: bool,
    /// Sets the time to the next poll. Dropping it ends the thread.
    delays: mpsc::Sender<Duration>,
}

impl Watcher {
    pub(super) fn start(inbox: &Arc<Inbox>) -> Result<Self, Error> {
        let (delays, next_delay) = mpsc::channel();
        let polled = Arc::clone(inbox);
        let poll = move || {
            let mut delay = Duration::MAX;
            loop {
                match next_delay.recv_timeout(delay) {
                    Ok(next) => delay = next,
                    Err(RecvTimeoutError::Timeout) => polled.ask_for_rescan(),
                    Err(RecvTimeoutError::Disconnected) => return,
                }
            }
        };
        thread::Builder::new()
            .name("flow-poll".to_owned())
            .spawn(poll)
            .map_err(|error| Error::Failed(format!("cannot start a thread: {error}")))?;
        let told = Arc::clone(inbox);
        let system = notify::recommended_watcher(move |event| told.receive(event)).ok();
        Ok(Self { system, watched: HashSet::new(), deaf: false, delays })
    }

    /// Watches these directories, and says whether any is new, in which case its listing may be stale.
    pub(super) fn watch(&mut self, directories: HashSet<PathBuf>) -> bool {
        self.watched.retain(|directory| directories.contains(directory));
        self.deaf = directories.is_empty();
        let known = self.watched.len();
        for directory in directories {
            if self.watched.contains(&directory) {
                continue;
            }
            match self.system.as_mut().map(|system| system.watch(&directory, RecursiveMode::NonRecursive)) {
                Some(Ok(())) => drop(self.watched.insert(directory)),
                _ => self.deaf = true,
            }
        }
        self.watched.len() > known
    }

    /// Schedules a poll, so far off that scans which take `scan` use a small share of a core.
    pub(super) fn poll_later(&self, scan: Duration) {
        let delay = match self.deaf {
            true => (scan * 50).max(Duration::from_millis(10)),
            false => (scan * 500).max(Duration::from_millis(500)),
        };
        // The thread lives as long as this sender.
        let _ = self.delays.send(delay);
    }
}
