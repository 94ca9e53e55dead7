//! Writing to standard output, a named pipe or a device, in a way that a stopping run can give up.
//!
//! The system offers no way to cancel a blocked `open` or `write`, so a thread of the pipe's own makes those calls.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use crate::error::Error;

/// How long a stopping run waits for a reader that takes nothing.
const STOP_TIMEOUT: Duration = Duration::from_secs(2);
/// A reader that takes this much within that time is slow, and not blocked.
const PIECE_BYTES: usize = 16 << 10;

pub(super) struct OutputPipe {
    requests: Sender<Vec<u8>>,
    answers: Receiver<io::Result<()>>,
    /// How many pieces the reader has taken.
    pieces: Arc<AtomicU64>,
    /// Once it is set, a write to a pipe whose reader takes nothing fails after a while.
    stopping: Arc<AtomicBool>,
    is_blocked: bool,
}

impl OutputPipe {
    /// Standard output has no path. A named pipe waits here for its reader.
    pub(super) fn open(path: Option<PathBuf>, stopping: Arc<AtomicBool>) -> io::Result<Self> {
        let ((requests, requested), (answer, answers)) = (mpsc::channel::<Vec<u8>>(), mpsc::channel());
        let mut pipe = Self { requests, answers, pieces: Arc::default(), stopping, is_blocked: false };
        let pieces = pipe.pieces.clone();
        thread::Builder::new().name("flow-pipe".to_owned()).spawn(move || {
            let mut out: Box<dyn Write> = match path.map(|path| OpenOptions::new().append(true).open(path)) {
                None => Box::new(io::stdout()),
                Some(Ok(file)) => Box::new(file),
                Some(Err(error)) => return drop(answer.send(Err(error))),
            };
            drop(answer.send(Ok(())));
            for bytes in requested {
                let written = bytes.chunks(PIECE_BYTES).try_for_each(|piece| {
                    pieces.fetch_add(1, Ordering::Relaxed);
                    out.write_all(piece)
                });
                drop(answer.send(written.and_then(|()| out.flush())));
            }
        })?;
        pipe.wait().map(|()| pipe)
    }

    fn wait(&mut self) -> io::Result<()> {
        while !self.is_blocked {
            let (was_stopping, pieces) =
                (self.stopping.load(Ordering::Relaxed), self.pieces.load(Ordering::Relaxed));
            match self.answers.recv_timeout(if was_stopping { STOP_TIMEOUT } else { STOP_TIMEOUT / 10 }) {
                Ok(answer) => return answer,
                Err(RecvTimeoutError::Disconnected) => return Err(io::ErrorKind::BrokenPipe.into()),
                Err(RecvTimeoutError::Timeout) => {
                    self.is_blocked = was_stopping && self.pieces.load(Ordering::Relaxed) == pieces;
                }
            }
        }
        Err(io::Error::other("nothing reads from it, and the run was told to stop"))
    }
}

impl Write for OutputPipe {
    /// The bytes have reached the system when it returns, so there is nothing to flush.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !self.is_blocked {
            // If the thread is gone, waiting says so.
            drop(self.requests.send(bytes.to_vec()));
        }
        self.wait().map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Why writing to `path`, or else to standard output, failed.
pub(super) fn failure(path: Option<&Path>, error: io::Error) -> Error {
    match path {
        Some(path) => Error::io("write", path)(error),
        None if error.kind() == io::ErrorKind::BrokenPipe => Error::OutputClosed,
        None => Error::io("write", "standard output".as_ref())(error),
    }
}
