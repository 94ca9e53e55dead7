//! Reading a state directory without the pipeline's code, even while a run is writing to it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray};
use arrow::compute::filter_record_batch;
use flow_core::schema::{Absent, Schema, conform};

use flow_core::order::WAITING_ROWS;
use flow_core::state::{CollectionKind, EXPIRY};
use flow_core::window::OPEN_WINDOWS;

use super::block;
use super::directory::{OpenSegments, SegmentFrame, existing_manifest};
use super::frame::damaged;
use super::manifest::{Manifest, StoredComputation, StoredPartition, StoredState};
use super::partitions::PartitionLog;
use super::patches::PatchedKeys;
use super::waiting;
use crate::disk::Disk;
use crate::engine::batch::beside;
use crate::engine::job::OpenSink;
use crate::engine::sink::{Emit, Sorter, write_table};
use crate::engine::state_table::{StateForm, StateTable};
use crate::engine::store::{Block, KeyCodec, KeyTable, Keys};
use crate::error::Error;

/// The last checkpoint of a directory.
pub(crate) struct StoredCheckpoint {
    manifest: Manifest,
    /// There is one for each computation of the manifest.
    files: Vec<ComputationFiles>,
}

struct ComputationFiles {
    segments: OpenSegments,
    waiting: OpenSegments,
    partitions: Vec<StoredPartition>,
}

pub(crate) struct DirectoryContents {
    pub checkpoint: u64,
    pub committed_at: u64,
    pub finished: bool,
    pub bytes: u64,
    pub watermarks: Vec<(String, u64)>,
    pub computations: Vec<ComputationContents>,
}

pub(crate) struct ComputationContents {
    pub id: String,
    pub keys: u64,
    /// These and `timers` leave out what its windows and its expiry are built on.
    pub states: Vec<StateContents>,
    pub windows: Option<WindowContents>,
    /// How many rows of each stream wait for their turn.
    pub waiting_rows: BTreeMap<String, u64>,
    pub timers: Vec<TimerContents>,
    pub partitions: Vec<StoredPartition>,
}

pub(crate) struct StateContents {
    pub name: String,
    /// The columns of a value, or of an entry.
    pub schema: Schema,
    pub keys: u64,
    /// For a collection, its kind and how many entries all keys have.
    pub entries: Option<(CollectionKind, u64)>,
    /// In seconds.
    pub ttl: Option<u64>,
}

pub(crate) struct WindowContents {
    pub shape: String,
    /// A sliding window counts as its panes.
    pub open: u64,
    /// The columns of the accumulator.
    pub fields: Schema,
    /// No window closes before the watermark reaches this.
    pub earliest: Option<u64>,
}

pub(crate) struct TimerContents {
    pub stream: String,
    pub count: u64,
    pub earliest: Option<u64>,
}

impl StoredCheckpoint {
    pub(crate) fn open(directory: &Path) -> Result<Self, Error> {
        let numbers = |it: &Manifest| it.all_segments().map(|it| it.number).collect::<Vec<_>>();
        let open = |it: &StoredComputation| {
            let log = it.source.as_ref().map(|source| PartitionLog::read(directory, source)).transpose()?;
            let segments = OpenSegments::open(directory, &it.segments)?;
            let partitions = log.map(|(_, all)| all).unwrap_or_default();
            Ok(ComputationFiles { segments, waiting: waiting::open(directory, it)?, partitions })
        };
        let mut manifest = existing_manifest(directory)?;
        loop {
            match manifest.computations.iter().map(open).collect::<Result<_, Error>>() {
                Ok(files) => return Ok(Self { manifest, files }),
                // A run may have dropped a segment since the manifest was read.
                Err(error) => {
                    let newer = existing_manifest(directory)?;
                    manifest = Some(newer).filter(|it| numbers(it) != numbers(&manifest)).ok_or(error)?
                }
            }
        }
    }

    /// Each state, after its computation.
    pub(crate) fn states(&self) -> Vec<(String, String)> {
        let of = |it: &StoredComputation| {
            it.states.iter().map(|state| (it.id.clone(), state.name.clone())).collect::<Vec<_>>()
        };
        self.manifest.computations.iter().flat_map(of).collect()
    }

    pub(crate) fn contents(&self) -> Result<DirectoryContents, Error> {
        let Manifest { checkpoint, committed_at, finished, watermarks, computations, .. } = &self.manifest;
        let computations =
            computations.iter().zip(&self.files).map(|(stored, files)| describe(stored, files));
        Ok(DirectoryContents {
            checkpoint: *checkpoint,
            committed_at: *committed_at,
            finished: *finished,
            bytes: self.manifest.all_segments().map(|segment| segment.bytes).sum(),
            watermarks: watermarks.clone().into_iter().collect(),
            computations: computations.collect::<Result<_, _>>()?,
        })
    }

    /// Writes a state as a table, and returns how many rows it has.
    pub(crate) fn export(
        &self,
        computation: &str,
        name: &str,
        open: OpenSink,
        disk: Arc<dyn Disk>,
    ) -> Result<u64, Error> {
        let (stored, _, state) = self.find(computation, name)?;
        let table = StateTable::new(&stored.key, &state.schema, stored.form_of(state))?;
        write_table(name, table.schema.clone(), open, disk, |emit| {
            self.read_state(computation, name, &mut |rows| emit(table.rows(rows)?))
        })
    }

    fn find(&self, id: &str, name: &str) -> Result<(&StoredComputation, &OpenSegments, &StoredState), Error> {
        let mut all = self.manifest.computations.iter().zip(&self.files).filter(|(it, _)| it.id == id);
        all.find_map(|(it, files)| {
            Some((it, &files.segments, it.states.iter().find(|state| state.name == name)?))
        })
        .ok_or_else(|| Error::Usage(format!("`{id}` has stored no state `{name}`")))
    }

    /// Gives `emit` a state's rows, in key order.
    pub(in crate::engine) fn read_state(
        &self,
        computation: &str,
        name: &str,
        emit: Emit<'_>,
    ) -> Result<(), Error> {
        let (stored, segments, state) = self.find(computation, name)?;
        let failure = |error: &dyn std::fmt::Display| {
            Error::Failed(format!("cannot read the stored `{name}`: {error}"))
        };
        let codec = KeyCodec::new(&stored.key).map_err(|error| failure(&error))?;
        let mut sorter = Sorter::new(stored.key.columns.len());
        scan(segments, |block, is_current| {
            let Some(found) = block.states.iter().find(|it| it.name == name) else { return Ok(()) };
            let mask: Vec<_> = found.keys.iter().map(|&key| is_current[key as usize]).collect();
            let current = found.keys.iter().filter(|&&key| is_current[key as usize]);
            let keys = current.map(|&key| block.keys.get(key as usize));
            let keys = codec.decode(keys.collect()).map_err(|error| failure(&error))?;
            let values = filter_record_batch(&found.rows, &BooleanArray::from(mask))
                .map_err(|error| failure(&error))?;
            let values = conform(&values, &state.schema, Absent::Null).map_err(|error| failure(&error))?;
            sorter.push(&beside(&keys, &values)?)
        })?;
        sorter.finish(emit)
    }
}

fn describe(stored: &StoredComputation, files: &ComputationFiles) -> Result<ComputationContents, Error> {
    let counts = StoredCounts::take(&files.segments)?;
    let waiting_rows = waiting::count(stored, &files.waiting)?;
    let windows = stored.window.as_ref().zip(stored.states.iter().find(|state| state.name == OPEN_WINDOWS));
    let windows = windows.map(|(shape, state)| {
        Ok::<_, Error>(WindowContents {
            shape: shape.clone(),
            open: counts.items(OPEN_WINDOWS),
            fields: StateForm::Windows.columns(&state.schema)?,
            earliest: counts.timers.get(OPEN_WINDOWS).map(|&(_, earliest)| earliest),
        })
    });
    let states = stored.states.iter().filter(|state| !stored.keeps_windows_in(&state.name)).map(|state| {
        Ok(StateContents {
            name: state.name.clone(),
            schema: stored.form_of(state).columns(&state.schema)?,
            keys: counts.states.get(&state.name).copied().unwrap_or(0),
            entries: state.collection.map(|kind| (kind, counts.items(&state.name))),
            ttl: state.ttl,
        })
    });
    let is_own = |stream: &str| !stored.keeps_windows_in(stream) && ![WAITING_ROWS, EXPIRY].contains(&stream);
    let timers = stored.timers.iter().filter(|stream| is_own(stream)).map(|stream| {
        let (count, earliest) = counts.timers.get(stream).copied().unzip();
        TimerContents { stream: stream.clone(), count: count.unwrap_or(0), earliest }
    });
    Ok(ComputationContents {
        id: stored.id.clone(),
        keys: counts.keys,
        states: states.collect::<Result<_, Error>>()?,
        windows: windows.transpose()?,
        waiting_rows,
        timers: timers.collect(),
        partitions: files.partitions.clone(),
    })
}

/// How much a computation has stored.
#[derive(Default)]
pub(super) struct StoredCounts {
    pub keys: u64,
    /// For each state whose first field is a list, as that of windows or of a collection is, how many items those have.
    items: BTreeMap<String, u64>,
    /// How many keys have each state.
    pub states: BTreeMap<String, u64>,
    /// How many keys have a value in each column of each state.
    pub values: BTreeMap<(String, String), u64>,
    /// How many timers each stream has, and their earliest trigger.
    pub timers: BTreeMap<String, (u64, u64)>,
}

impl StoredCounts {
    pub(super) fn items(&self, state: &str) -> u64 {
        self.items.get(state).copied().unwrap_or(0)
    }

    pub(super) fn take(segments: &OpenSegments) -> Result<Self, Error> {
        let mut counts = Self::default();
        scan(segments, |block, is_current| {
            let mut is_used = vec![false; is_current.len()];
            for state in &block.states {
                let rows: Vec<_> =
                    (0..state.keys.len()).filter(|&row| is_current[state.keys[row] as usize]).collect();
                rows.iter().for_each(|&row| is_used[state.keys[row] as usize] = true);
                *counts.states.entry(state.name.clone()).or_default() += rows.len() as u64;
                if let Some(lists) = state.rows.columns().first().and_then(|it| it.as_list_opt::<i32>()) {
                    let items = rows.iter().map(|&row| lists.value_length(row) as u64);
                    *counts.items.entry(state.name.clone()).or_default() += items.sum::<u64>();
                }
                for (field, column) in state.rows.schema_ref().fields().iter().zip(state.rows.columns()) {
                    let values = rows.iter().filter(|&&row| column.is_valid(row)).count();
                    *counts.values.entry((state.name.clone(), field.name().clone())).or_default() +=
                        values as u64;
                }
            }
            for stream in &block.timers {
                let current = || stream.timers.iter().filter(|&&(key, ..)| is_current[key as usize]);
                current().for_each(|&(key, ..)| is_used[key as usize] = true);
                if let Some(first) = current().map(|&(_, trigger, _)| trigger).min() {
                    let (count, earliest) = counts.timers.entry(stream.stream.clone()).or_insert((0, first));
                    (*count, *earliest) = (*count + current().count() as u64, first.min(*earliest));
                }
            }
            counts.keys += is_used.iter().filter(|&&is_used| is_used).count() as u64;
            Ok(())
        })?;
        Ok(counts)
    }
}

/// Visits every block, and says for each of its keys whether no later block has it. The keys that have large collections
/// come last, each in a block of its own.
fn scan(
    segments: &OpenSegments,
    mut visit: impl FnMut(&Block<Keys>, &[bool]) -> Result<(), Error>,
) -> Result<(), Error> {
    let (mut table, mut last_block, mut slots) = (KeyTable::default(), Vec::new(), Vec::new());
    let mut patched = PatchedKeys::default();
    for is_second_pass in [false, true] {
        let mut number = 0_u32;
        segments.read(|SegmentFrame { segment, path, frame }| {
            let block = block::decode(frame).map_err(|reason| damaged(&path, reason))?;
            table.resolve(&block.keys, &(0..block.keys.len() as u32).collect::<Vec<_>>(), &mut slots);
            last_block.resize(table.slots(), 0);
            number += 1;
            if !is_second_pass {
                slots.iter().for_each(|&slot| last_block[slot as usize] = number);
            } else if let Some(block) = patched.read(block, segment)? {
                let is_current = slots.iter().map(|&slot| last_block[slot as usize] == number);
                visit(&block, &is_current.collect::<Vec<_>>())?;
            }
            Ok(())
        })?;
    }
    patched.finish().try_for_each(|key| visit(&key.assemble()?, &[true]))
}
