//! Reads a file in order, and notices when it is truncated meanwhile.

use std::io;
use std::sync::Arc;

use super::handle::{FileHandle, displaced};
use crate::format::{ByteRanges, ByteStream, FETCHED_AHEAD, HOLE, StreamState};

pub(super) struct FileStream {
    handle: Arc<FileHandle>,
    offset: u64,
    /// The bytes before `offset`. Finding them there after each read shows that the file was not truncated.
    recent: Vec<u8>,
    /// How many bytes this stream has read, and up to where it has had the file fetched.
    read: u64,
    fetched: u64,
}

impl FileStream {
    /// It leaves out most of a hole at the start, which may be gigabytes long.
    pub(super) fn new(handle: Arc<FileHandle>) -> Box<Self> {
        let offset = handle.start_of_data().unwrap_or(0).saturating_sub(HOLE.len() as u64);
        Box::new(Self { offset, ..*Self::with_hole(handle) })
    }

    pub(super) fn with_hole(handle: Arc<FileHandle>) -> Box<Self> {
        Box::new(Self { handle, offset: 0, recent: Vec::new(), read: 0, fetched: 0 })
    }
}

impl ByteStream for FileStream {
    fn pull(&mut self, out: &mut Vec<u8>, want: usize, _last: bool) -> io::Result<StreamState> {
        const RECENT: usize = 256;
        let start = out.len();
        // A small file gets little room. One byte more shows its end.
        let left = self.handle.stat()?.size.saturating_sub(self.offset);
        let want = want.min(usize::try_from(left + 1).unwrap_or(want));
        // A reader that only peeks fetches nothing.
        let ahead = self.offset + left.min(self.read).min(FETCHED_AHEAD);
        if ahead > self.fetched.max(self.offset) + FETCHED_AHEAD / 32 {
            self.handle.fetch(self.fetched.max(self.offset)..ahead);
            self.fetched = ahead;
        }
        self.handle.append_at(out, self.offset, want)?;
        let count = out.len() - start;
        if self.handle.bytes_at(self.offset - self.recent.len() as u64, self.recent.len())? != self.recent {
            return Err(displaced());
        }
        (self.offset, self.read) = (self.offset + count as u64, self.read + count as u64);
        self.recent.extend_from_slice(&out[out.len() - count.min(RECENT)..]);
        self.recent.drain(..self.recent.len().saturating_sub(RECENT));
        Ok(if count < want { StreamState::EndOfFile } else { StreamState::Data })
    }

    fn jump(&mut self, count: u64) -> bool {
        self.offset += count;
        self.recent.clear();
        true
    }

    fn progress(&self) -> u64 {
        self.offset
    }
}
