//! The form that every stored file has: a header, and then frames with checksums.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::error::Error;

pub(super) const VERSION: u32 = 2;
pub(super) const HEADER_BYTES: u64 = 12;
/// The payload's length in 8 bytes, and its CRC-32 in 4.
const PREFIX_BYTES: usize = 12;

pub(super) const MANIFEST: &[u8; 8] = b"FLOWMANI";
pub(super) const SEGMENT: &[u8; 8] = b"FLOWSEGM";

pub(super) fn header(magic: &[u8; 8]) -> Vec<u8> {
    [&magic[..], &VERSION.to_le_bytes()].concat()
}

/// What stands before the payload in a frame.
pub(super) fn prefix(parts: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let (mut length, mut checksum) = (0, crc32fast::Hasher::new());
    for part in parts.iter().map(AsRef::as_ref) {
        length += part.len() as u64;
        checksum.update(part);
    }
    [&length.to_le_bytes()[..], &checksum.finalize().to_le_bytes()].concat()
}

pub(super) struct Frame(Vec<u8>);

impl Frame {
    /// `write` appends the payload.
    pub(super) fn build(
        capacity: usize,
        write: impl FnOnce(&mut Vec<u8>) -> Result<(), Error>,
    ) -> Result<Self, Error> {
        let mut bytes = Vec::with_capacity(PREFIX_BYTES + capacity);
        bytes.resize(PREFIX_BYTES, 0);
        write(&mut bytes)?;
        let (start, payload) = bytes.split_at_mut(PREFIX_BYTES);
        start.copy_from_slice(&prefix(&[payload]));
        Ok(Self(bytes))
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// Takes this frame into the checksum of those before it.
    pub(super) fn chain(&self, checksum: u32) -> u32 {
        let mut hasher = crc32fast::Hasher::new_with_initial(checksum);
        hasher.update(&self.0[..PREFIX_BYTES]);
        hasher.finalize()
    }

    /// The payload, if it is what was written.
    pub(super) fn verify(self) -> Result<bytes::Bytes, &'static str> {
        let (prefix, payload) = self.0.split_at(PREFIX_BYTES);
        if prefix[8..] != crc32fast::hash(payload).to_le_bytes() {
            return Err("a checksum does not match");
        }
        Ok(bytes::Bytes::from(self.0).slice(PREFIX_BYTES..))
    }
}

/// Reads the frames in the first bytes of a file.
pub(super) struct FrameReader<R> {
    input: R,
    path: PathBuf,
    left: u64,
}

impl<R: Read> FrameReader<R> {
    /// The file has at least `length` bytes.
    pub(super) fn new(input: R, path: &Path, magic: &[u8; 8], length: u64) -> Result<Self, Error> {
        let mut frames = Self { input, path: path.to_owned(), left: length };
        let mut header = Vec::new();
        frames.read(&mut header, HEADER_BYTES)?;
        let (found, version) = header.split_at(magic.len());
        let version = u32::from_le_bytes(version.try_into().expect("a version has four bytes"));
        match version {
            _ if found != magic => Err(damaged(path, "it does not start as such a file does")),
            // Version 2 only adds to version 1, so one reader serves both.
            1..=VERSION => Ok(frames),
            _ => Err(Error::Failed(format!(
                "{} has format version {version}, and this program reads up to version {VERSION}; use the newer program \
                 that wrote it. Nothing was changed",
                path.display()
            ))),
        }
    }

    pub(super) fn next(&mut self) -> Result<Option<Frame>, Error> {
        if self.left == 0 {
            return Ok(None);
        }
        let mut bytes = Vec::new();
        self.read(&mut bytes, PREFIX_BYTES as u64)?;
        let length = u64::from_le_bytes(*bytes.first_chunk().expect("a prefix starts with a length"));
        self.read(&mut bytes, length)?;
        Ok(Some(Frame(bytes)))
    }

    fn read(&mut self, bytes: &mut Vec<u8>, length: u64) -> Result<(), Error> {
        self.left = self.left.checked_sub(length).ok_or_else(|| damaged(&self.path, "it is cut short"))?;
        bytes.reserve_exact(length as usize);
        let read = self.input.by_ref().take(length).read_to_end(bytes);
        let whole = read.and_then(|read| {
            if read as u64 == length { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
        });
        whole.map_err(Error::io("read", &self.path))
    }
}

pub(super) fn damaged(path: &Path, reason: impl std::fmt::Display) -> Error {
    Error::Failed(format!(
        "{} is damaged: {reason}; restore the state directory from a copy, or start again with a new one. Nothing \
         was changed",
        path.display()
    ))
}
