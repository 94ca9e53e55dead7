//! The end of a segment, as shards extend it and as the commit's thread writes it.
//!
//! Frames are written while later ones are being made. So a checkpoint is whole in memory only if the disk is slow,
//! and no worker waits for the disk.

use std::io::{self, Write};
use std::sync::mpsc::{Receiver, Sender};

use super::directory::{StateDirectory, segment_path};
use super::frame::{self, Frame, HEADER_BYTES};
use super::log::Segment;
use crate::disk::WriteBack;
use crate::error::Error;

pub(super) struct Append {
    /// The segment as it was before this frame. One with no bytes is a new file.
    segment: Segment,
    frame: Frame,
}

pub(super) struct SegmentAppender {
    /// The segment with all that was appended.
    pub segment: Segment,
    pub appends: Sender<Append>,
}

impl SegmentAppender {
    pub(super) fn append(&mut self, frame: Frame) {
        let segment = self.segment;
        self.segment.bytes = segment.bytes.max(HEADER_BYTES) + frame.bytes().len() as u64;
        self.segment.checksum = frame.chain(segment.checksum);
        // If nobody listens, writing has failed, and the commit will say so.
        drop(self.appends.send(Append { segment, frame }));
    }
}

/// Writes frames until no more can come, and then makes them durable. One segment's frames come together.
pub(super) fn write_all(directory: &StateDirectory, appends: Receiver<Append>) -> Result<(), Error> {
    let failed = |segment: &Segment, error: io::Error| {
        Error::io("write", &segment_path(&directory.path, segment.number))(error)
    };
    let (mut appends, mut files) = (appends.into_iter().peekable(), Vec::new());
    while let Some(&Append { segment, .. }) = appends.peek() {
        let written = directory.open_segment(&segment).and_then(|mut file| {
            if segment.bytes == 0 {
                file.write_all(&frame::header(frame::SEGMENT))?;
            }
            while let Some(append) = appends.next_if(|it| it.segment.number == segment.number) {
                WriteBack::at(&mut *file, append.segment.bytes).write_all(append.frame.bytes())?;
            }
            Ok(file)
        });
        files.push((segment, written.map_err(|error| failed(&segment, error))?));
    }
    files.iter_mut().try_for_each(|(segment, file)| file.sync().map_err(|error| failed(segment, error)))?;
    if files.iter().any(|(segment, _)| segment.bytes == 0) { directory.sync() } else { Ok(()) }
}
