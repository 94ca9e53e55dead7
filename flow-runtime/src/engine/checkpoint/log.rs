//! One computation's segments: which to drop, and which to append to.
//!
//! Segments are only ever dropped oldest first. So a removed key needs a record of its removal just as long as the
//! segment with its last form is kept.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::frame::{Frame, HEADER_BYTES};

/// Garbage below this size is not worth collecting.
const SLACK_BYTES: u64 = 64 << 10;
const SMALLEST_FULL_SEGMENT: u64 = 1 << 20;

#[derive(Clone, Default)]
pub(in crate::engine) struct Log {
    /// Oldest first.
    pub(super) segments: Vec<Segment>,
    /// Whether the segments have another layout than the code, so that none may be kept.
    pub(in crate::engine) is_outdated: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Segment {
    pub number: u32,
    /// How much of the file is committed.
    pub bytes: u64,
    /// Of the prefixes of its frames.
    pub checksum: u32,
}

/// Frames for the end of a segment.
pub(super) struct Append {
    pub segment: u32,
    /// 0 for a new file.
    pub at: u64,
    pub frames: Vec<Frame>,
}

impl Log {
    pub(in crate::engine) fn bytes(&self) -> u64 {
        self.segments.iter().map(|segment| segment.bytes).sum()
    }

    /// Drops old segments until at most half of the rest is garbage, and returns their numbers. What is live in them
    /// must be written again; to keep pauses short, that is spread over checkpoints unless garbage piles up.
    pub(super) fn drop_garbage(&mut self, live: &BTreeMap<u32, u64>) -> Vec<u32> {
        let all_live: u64 = live.values().sum();
        let (mut total, mut moved, mut count) = (self.bytes(), 0, 0);
        for segment in &self.segments {
            let live = live.get(&segment.number).copied().unwrap_or(0);
            let factor = if moved > all_live / 8 { 3 } else { 2 };
            if live > 0 && total <= factor * all_live + SLACK_BYTES && !self.is_outdated {
                break;
            }
            (total, moved, count) =
                (total - segment.bytes + live.min(segment.bytes), moved + live, count + 1);
        }
        self.is_outdated = false;
        self.segments.drain(..count).map(|segment| segment.number).collect()
    }

    /// The segment that the next frames go to, given the number of a new one.
    pub(super) fn target(&self, unused: u32) -> u32 {
        let full = SMALLEST_FULL_SEGMENT.max(self.bytes() / 8);
        self.segments.last().filter(|last| last.bytes < full).map_or(unused, |last| last.number)
    }

    pub(super) fn append(&mut self, number: u32, frames: Vec<Frame>) -> Append {
        let known = self.segments.pop_if(|last| last.number == number);
        let mut segment = known.unwrap_or(Segment { number, bytes: HEADER_BYTES, checksum: 0 });
        for frame in &frames {
            segment.bytes += frame.bytes().len() as u64;
            segment.checksum = frame.chain(segment.checksum);
        }
        self.segments.push(segment);
        Append { segment: number, at: known.map_or(0, |known| known.bytes), frames }
    }
}
