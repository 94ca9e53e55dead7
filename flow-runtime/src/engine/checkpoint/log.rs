//! One computation's segments: which to drop, and which to append to.
//!
//! Segments are only ever dropped oldest first. So a removed key needs a record of its removal just as long as the
//! segment with its last form is kept.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Garbage below this size is not worth collecting.
const SLACK_BYTES: u64 = 64 << 10;
const SMALLEST_FULL_SEGMENT: u64 = 1 << 20;

#[derive(Clone, Default)]
pub(in crate::engine) struct SegmentLog {
    /// The oldest comes first.
    pub(super) segments: Vec<Segment>,
    /// Whether the segments have another layout than the code, so that none may be kept.
    pub(in crate::engine) is_outdated: bool,
    /// Rows that wait in an ordered computation have a segment of their own.
    pub(super) waiting: Option<StoredWaitingRows>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(in crate::engine) struct Segment {
    pub number: u32,
    /// How much of the file is committed.
    pub bytes: u64,
    /// The CRC-32 of its frames' prefixes.
    pub checksum: u32,
}

/// What a manifest says of the segment that holds a computation's waiting rows.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct StoredWaitingRows {
    pub segment: Segment,
    /// How many rows the segment has, delivered ones included.
    pub rows: usize,
    /// Those with an earlier event time have been delivered.
    pub released: u64,
    /// The number of the first message that came after the segment was last written.
    pub next_seq: u64,
}

impl SegmentLog {
    pub(in crate::engine) fn bytes(&self) -> u64 {
        self.key_bytes() + self.waiting.map_or(0, |waiting| waiting.segment.bytes)
    }

    fn key_bytes(&self) -> u64 {
        self.segments.iter().map(|segment| segment.bytes).sum()
    }

    /// Drops old segments until at most half of the rest is garbage, and returns their numbers. What is live in them
    /// must be written again; to keep pauses short, that is spread over checkpoints unless garbage piles up.
    pub(super) fn drop_garbage(&mut self, live: &BTreeMap<u32, u64>) -> Vec<u32> {
        let all_live: u64 = live.values().sum();
        let (mut total, mut moved, mut count) = (self.key_bytes(), 0, 0);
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
    pub(super) fn target(&self, unused: u32) -> Segment {
        let full = SMALLEST_FULL_SEGMENT.max(self.key_bytes() / 8);
        let new = Segment { number: unused, bytes: 0, checksum: 0 };
        self.segments.last().copied().filter(|last| last.bytes < full).unwrap_or(new)
    }

    /// Takes note of the target, after frames were appended to it.
    pub(super) fn extend(&mut self, segment: Segment) {
        self.segments.pop_if(|last| last.number == segment.number);
        self.segments.push(segment);
    }
}
