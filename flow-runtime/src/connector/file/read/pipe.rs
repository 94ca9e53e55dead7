//! Standard input and named pipes, each read by a thread of its own.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::{io, thread};

use super::cursor::FileCursor;
use super::file::SourceSettings;
use super::handle::FileHandle;
use super::table::TableChunker;
use super::text::{TextChunker, TextRead};
use crate::connector::input::{Mode, Partition, Position, Read, Reader};
use crate::error::Error;
use crate::format::{ByteStream, Format, ReadRequest, StreamState};

/// Reads of [`CHUNK`] bytes that may wait for the engine.
const QUEUE: usize = 16;
const CHUNK: usize = 64 << 10;

pub(super) struct InputPipe {
    /// Standard input has none.
    path: Option<PathBuf>,
    name: String,
    format: Format,
    settings: Arc<SourceSettings>,
    opened: AtomicBool,
}

impl InputPipe {
    pub(super) fn new(path: Option<PathBuf>, format: Format, settings: &Arc<SourceSettings>) -> Self {
        let name = path.as_ref().map_or("standard input".to_owned(), |path| path.display().to_string());
        if settings.durable {
            tracing::warn!(
                "{name} cannot be read again: after a crash, what it gave since the last checkpoint is lost"
            );
        }
        Self { path, name, format, settings: Arc::clone(settings), opened: AtomicBool::new(false) }
    }

    /// Runs `work` on the open pipe in a thread, which hands over what `work` sends and then any error.
    fn spawn<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut dyn io::Read, &dyn Fn(T) -> bool) -> io::Result<()> + Send + 'static,
    ) -> Result<Receiver<io::Result<T>>, Error> {
        let (sender, receiver) = mpsc::sync_channel(QUEUE);
        let (path, id, queue) = (self.path.clone(), self.name.clone(), Arc::clone(&self.settings.queue));
        let run = move || {
            let wake = || queue.post(|it| _ = it.readable_pipes.insert(id.clone()));
            let send = |item| {
                let wanted = sender.send(item).is_ok();
                wake();
                wanted
            };
            let hand_over = |item| send(Ok(item));
            // Opening a named pipe waits for its writer.
            let outcome = match path {
                Some(path) => File::open(path).and_then(|mut file| work(&mut file, &hand_over)),
                None => work(&mut io::stdin(), &hand_over),
            };
            if let Err(error) = outcome {
                send(Err(error));
            }
            drop(sender);
            wake();
        };
        let thread = thread::Builder::new().name("flow-pipe".to_owned());
        thread.spawn(run).map_err(Error::io("start reading", self.name.as_ref()))?;
        Ok(receiver)
    }
}

impl Partition for InputPipe {
    fn id(&self) -> &str {
        &self.name
    }

    fn name(&self) -> String {
        self.name.clone()
    }

    /// Each run gets new data, so an earlier run's position means nothing.
    fn open(&self, _from: Option<&Position>) -> Result<Box<dyn Reader>, Error> {
        if self.opened.swap(true, Ordering::Relaxed) {
            return Err(Error::Failed(format!("{} cannot be read twice", self.name)));
        }
        let wanted = Arc::clone(&self.settings.wanted);
        let content = match self.format {
            Format::Text(format) => {
                let raw = Box::new(PipeStream { chunks: self.spawn(forward)?, progress: 0 });
                let chunker = TextChunker::new(raw, format, wanted, FileCursor::default(), false);
                PipeContent::Text(Box::new(chunker))
            }
            format => PipeContent::Arriving(self.spawn(spool)?, format, wanted),
        };
        Ok(Box::new(PipeReader { name: self.name.clone(), mode: self.settings.mode, content }))
    }

    fn is_seekable(&self) -> bool {
        false
    }

    fn weight(&self) -> Option<u64> {
        None
    }
}

fn forward(pipe: &mut dyn io::Read, send: &dyn Fn(Vec<u8>) -> bool) -> io::Result<()> {
    let mut buffer = vec![0; CHUNK];
    loop {
        match pipe.read(&mut buffer) {
            Ok(count) if count == 0 || !send(buffer[..count].to_vec()) => return Ok(()),
            Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
            _ => {}
        }
    }
}

/// A table is read from its end, so it goes to a temporary file first.
fn spool(pipe: &mut dyn io::Read, send: &dyn Fn(File) -> bool) -> io::Result<()> {
    let mut file = tempfile::tempfile()?;
    io::copy(pipe, &mut file)?;
    send(file);
    Ok(())
}

struct PipeStream {
    chunks: Receiver<io::Result<Vec<u8>>>,
    progress: u64,
}

impl ByteStream for PipeStream {
    fn pull(&mut self, out: &mut Vec<u8>, _want: usize, _last: bool) -> io::Result<StreamState> {
        match self.chunks.try_recv() {
            Ok(chunk) => {
                let chunk = chunk?;
                self.progress += chunk.len() as u64;
                out.extend_from_slice(&chunk);
                Ok(StreamState::Data)
            }
            Err(TryRecvError::Empty) => Ok(StreamState::Pending),
            Err(TryRecvError::Disconnected) => Ok(StreamState::Closed),
        }
    }

    fn progress(&self) -> u64 {
        self.progress
    }
}

struct PipeReader {
    name: String,
    mode: Mode,
    content: PipeContent,
}

enum PipeContent {
    Text(Box<TextChunker>),
    Arriving(Receiver<io::Result<File>>, Format, Arc<ReadRequest>),
    Table(Box<TableChunker>),
}

impl Reader for PipeReader {
    fn read(&mut self, bytes: usize) -> Result<Read, Error> {
        let end = if self.mode == Mode::KeepOpen { Read::CaughtUp } else { Read::End };
        // While inputs are followed, a quiet one must not keep the others waiting.
        let quiet = if self.mode == Mode::Follow { Read::CaughtUp } else { Read::Pending };
        match &mut self.content {
            PipeContent::Text(chunker) => Ok(match chunker.step(bytes, true, self.name.clone(), None)? {
                TextRead::Piece(piece) => Read::Piece(piece),
                TextRead::Pending => quiet,
                TextRead::CaughtUp { .. } => end,
            }),
            PipeContent::Table(chunker) => Ok(chunker.step(bytes)?.map_or(end, |piece| Read::Piece(piece))),
            PipeContent::Arriving(spooled, format, wanted) => {
                let file = match spooled.try_recv() {
                    Ok(file) => file.map_err(Error::io("read", self.name.as_ref()))?,
                    Err(TryRecvError::Empty) => return Ok(quiet),
                    Err(TryRecvError::Disconnected) => return Ok(end),
                };
                let handle = FileHandle::pinned(PathBuf::from(&self.name), file);
                let from = FileCursor { path: self.name.clone(), ..FileCursor::default() };
                let Some(chunker) = TableChunker::open(&handle, *format, wanted, from, true)? else {
                    return Ok(end);
                };
                self.content = PipeContent::Table(Box::new(chunker));
                self.read(bytes)
            }
        }
    }
}
