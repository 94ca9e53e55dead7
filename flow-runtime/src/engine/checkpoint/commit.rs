//! The part of a checkpoint that waits for the disk, on a thread of its own.

use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use super::directory::Directory;
use super::log::Append;
use super::manifest::{Manifest, StoredOutput};
use crate::connector::sink::Staged;
use crate::engine::pool::{Bell, guarded};
use crate::error::Error;

/// What a checkpoint adds to the state directory, and takes from it.
pub(in crate::engine) struct Record {
    pub manifest: Manifest,
    directory: Arc<Directory>,
    pub(super) appends: Vec<Append>,
    pub(super) dropped: Vec<u32>,
}

impl Record {
    pub(in crate::engine) fn new(directory: Arc<Directory>, manifest: Manifest) -> Self {
        Self { manifest, directory, appends: Vec::new(), dropped: Vec::new() }
    }
}

pub(in crate::engine) struct Commit {
    /// `None` in a run that only publishes.
    pub record: Option<Record>,
    pub staged: Vec<(StoredOutput, Box<dyn Staged>)>,
}

impl Commit {
    fn run(mut self) -> Result<Option<Manifest>, Error> {
        if let Some(record) = &mut self.record {
            record.directory.append(&std::mem::take(&mut record.appends))?;
            for (output, staged) in &mut self.staged {
                record.manifest.staged.push(StoredOutput { receipt: staged.sync()?, ..output.clone() });
            }
            record.directory.commit(&record.manifest)?;
        }
        self.staged.into_iter().try_for_each(|(_, staged)| staged.publish())?;
        let Some(Record { manifest, directory, dropped, .. }) = self.record else { return Ok(None) };
        directory.remove_segments(dropped)?;
        Ok(Some(manifest))
    }
}

/// A commit that is under way. Dropping it waits, so that the directory is not let go while it is written.
pub(in crate::engine) struct Committer {
    outcome: mpsc::Receiver<Result<Option<Manifest>, Error>>,
    thread: Option<JoinHandle<()>>,
}

impl Committer {
    pub(in crate::engine) fn start(commit: Commit, bell: Arc<Bell>, inline: bool) -> Result<Self, Error> {
        let (sender, outcome) = mpsc::sync_channel(1);
        let run = move || {
            drop(sender.send(guarded(|| commit.run())));
            bell.ring();
        };
        if inline {
            run();
            return Ok(Self { outcome, thread: None });
        }
        let thread = thread::Builder::new().name("commit".to_owned()).spawn(run);
        Ok(Self {
            outcome,
            thread: Some(thread.map_err(|error| Error::Failed(format!("cannot start a thread: {error}")))?),
        })
    }

    /// `None` while it is under way. The manifest is the one that was committed.
    pub(in crate::engine) fn outcome(&self) -> Option<Result<Option<Manifest>, Error>> {
        self.outcome.try_recv().ok()
    }
}

impl Drop for Committer {
    fn drop(&mut self) {
        self.thread.take().into_iter().for_each(|thread| drop(thread.join()));
    }
}
