//! The file that says what a checkpoint consists of: a frame of JSON, and a frame for each receipt.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use flow_core::schema::Schema;
use flow_core::state::CollectionKind;
use flow_core::window::OPEN_WINDOWS;
use serde::{Deserialize, Serialize};

use super::frame::{self, Frame, FrameReader, damaged};
use super::log::{Segment, StoredWaitingRows};
use crate::connector::input::{Position, StoredPosition};
use crate::connector::output::Receipt;
use crate::engine::report::Pusher;
use crate::engine::state_table::StateForm;
use crate::error::Error;
use crate::system::since_epoch;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(in crate::engine) struct Manifest {
    /// Drawn at random when the directory is made. It marks the output files that belong to it.
    pub owner: String,
    pub checkpoint: u64,
    pub committed_at: u64,
    /// When the first run on this directory started.
    pub started_at: u64,
    /// How many steps have ended.
    pub steps: u64,
    /// If the next step has begun, how many rows each stream has had in it. Message ids go on from there.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub step_rows: BTreeMap<String, u32>,
    pub finished: bool,
    pub next_segment: u32,
    pub watermarks: BTreeMap<String, u64>,
    pub computations: Vec<StoredComputation>,
    /// Output that is part of this checkpoint, and may not have been published.
    pub staged: Vec<StoredOutput>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(in crate::engine) struct StoredComputation {
    pub id: String,
    #[serde(with = "columns")]
    pub key: Schema,
    pub(super) states: Vec<StoredState>,
    pub timers: Vec<String>,
    /// Its window, as a spec names it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<String>,
    /// How many messages it has been given.
    pub messages: u64,
    /// When each visitor sweeps next, or `None` once it has ended.
    pub sweeps: BTreeMap<String, Option<u64>>,
    pub(super) segments: Vec<Segment>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) waiting: Option<StoredWaitingRows>,
    pub source: Option<StoredSource>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct StoredState {
    pub name: String,
    #[serde(with = "columns")]
    pub schema: Schema,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub collection: Option<CollectionKind>,
    /// In seconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ttl: Option<u64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(in crate::engine) struct StoredSource {
    /// Whether its watermark has passed every time.
    pub ended: bool,
    /// The latest event time taken.
    pub latest: u64,
    /// The row that had it.
    #[serde(default)]
    pub pushed_by: Option<Pusher>,
    pub next_ordinal: u64,
    /// These and `removed` take the place of what `segment` says of the same ordinals.
    pub partitions: Vec<StoredPartition>,
    #[serde(default)]
    pub removed: Vec<u64>,
    #[serde(default)]
    pub segment: Option<Segment>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub open_step: Option<OpenStep>,
}

/// A step that was cut, with what it has taken so far.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(in crate::engine) struct OpenStep {
    /// The ordinal of its partition.
    pub partition: u64,
    pub records: usize,
    pub bytes: usize,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct StoredPartition {
    pub id: String,
    pub name: String,
    /// Its number in message ids.
    pub ordinal: u64,
    pub records: u64,
    pub latest: u64,
    pub weight: u64,
    pub read_to_end: bool,
    /// Whether it ends in something that could not be read yet.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_unfinished: bool,
    pub position: Option<StoredPosition>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(in crate::engine) struct StoredOutput {
    pub name: String,
    /// Its position among the outputs of that name.
    pub index: usize,
    pub place: String,
    #[serde(skip)]
    pub receipt: Receipt,
}

impl StoredComputation {
    /// Whether the state of this name is the one that holds its windows.
    pub(super) fn keeps_windows_in(&self, name: &str) -> bool {
        self.window.is_some() && name == OPEN_WINDOWS
    }

    pub(super) fn form_of(&self, state: &StoredState) -> StateForm {
        StateForm::new(self.keeps_windows_in(&state.name), state.collection, state.ttl.is_some())
    }

    /// Those of its keys, that of its waiting rows, and that of its partitions.
    pub(super) fn all_segments(&self) -> impl Iterator<Item = &Segment> {
        let waiting = self.waiting.iter().map(|waiting| &waiting.segment);
        self.segments.iter().chain(waiting).chain(self.source.iter().flat_map(|source| &source.segment))
    }
}

impl StoredSource {
    /// Of the partitions that the manifest itself lists.
    pub(in crate::engine) fn positions(&self) -> Vec<(String, Position)> {
        self.partitions.iter().filter_map(|it| Some((it.id.clone(), it.position.clone()?.into()))).collect()
    }
}

impl Manifest {
    /// That of a directory in which nothing has happened yet.
    pub(in crate::engine) fn new(now: u64) -> Self {
        let owner = RandomState::new().hash_one((since_epoch(), std::process::id()));
        Self { owner: format!("{owner:016x}"), started_at: now, ..Self::default() }
    }

    pub(in crate::engine) fn computation(&self, id: &str) -> Option<&StoredComputation> {
        self.computations.iter().find(|computation| computation.id == id)
    }

    pub(super) fn all_segments(&self) -> impl Iterator<Item = &Segment> {
        self.computations.iter().flat_map(StoredComputation::all_segments)
    }

    /// A receipt may hold all the rows of a checkpoint, so it is not copied on its way.
    pub(super) fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let (json, mut out) = ([serde_json::to_vec(self)?.into()], BufWriter::with_capacity(64 << 10, out));
        out.write_all(&frame::header(frame::MANIFEST))?;
        for parts in std::iter::once(&json[..]).chain(self.staged.iter().map(|output| &output.receipt[..])) {
            out.write_all(&frame::prefix(parts))?;
            parts.iter().try_for_each(|part| out.write_all(part))?;
        }
        out.into_inner().map(drop).map_err(|error| error.into_parts().0)
    }

    pub(super) fn decode(bytes: &[u8], path: &Path) -> Result<Self, Error> {
        let mut frames = FrameReader::new(bytes, path, frame::MANIFEST, bytes.len() as u64)?;
        let mut payload = || {
            frames.next()?.ok_or("it is cut short").and_then(Frame::verify).map_err(|it| damaged(path, it))
        };
        let mut manifest: Self = serde_json::from_slice(&payload()?).map_err(|error| damaged(path, error))?;
        for output in &mut manifest.staged {
            output.receipt = vec![payload()?];
        }
        if frames.next()?.is_some() {
            return Err(damaged(path, "it goes on after its end"));
        }
        Ok(manifest)
    }
}

/// A schema as the hexadecimal bytes of an empty Arrow IPC stream, which keeps the marks of nested columns too.
mod columns {
    use arrow::array::RecordBatch;
    use flow_core::schema::Schema;
    use serde::{Deserialize, Deserializer, Serializer, de, ser};

    use crate::engine::batch::{read_arrow, write_arrow};

    pub(super) fn serialize<S: Serializer>(schema: &Schema, serializer: S) -> Result<S::Ok, S::Error> {
        let mut bytes = Vec::new();
        write_arrow(&mut bytes, &RecordBatch::new_empty(schema.to_stored_arrow()))
            .map_err(ser::Error::custom)?;
        serializer.serialize_str(&bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>())
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Schema, D::Error> {
        let text = String::deserialize(deserializer)?;
        let byte = |digits: &[u8]| u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
        let bytes: Option<Vec<_>> = text.as_bytes().chunks(2).map(byte).collect();
        let rows = read_arrow(bytes.ok_or_else(|| de::Error::custom("a schema is not hexadecimal"))?.into());
        Schema::from_arrow(rows.map_err(de::Error::custom)?.schema_ref()).map_err(de::Error::custom)
    }
}
