//! Putting large collections together again from their patches, so that readers of a log see only whole values.
//!
//! This works on Arrow arrays, so it needs no code of the pipeline.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, RecordBatch, StructArray, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{concat, take};
use arrow::error::ArrowError;
use arrow::row::{RowConverter, SortField};
use flow_core::state::WRITTEN_AT;
use foldhash::HashMap;

use crate::engine::store::{Block, Keys, Mark, StateBlock, TimerBlock};
use crate::error::Error;

/// The keys whose latest form so far has large collections.
#[derive(Default)]
pub(super) struct PatchedKeys(HashMap<Vec<u8>, PatchedKey>);

pub(super) struct PatchedKey {
    /// The segment that has the first of the forms that it is made of.
    pub segment: u32,
    /// The block with its latest form, and its position there.
    block: Arc<Block<Keys>>,
    position: u32,
    /// Each collection, with its items as they were first written, and then with those of each patch.
    collections: Vec<(Mark, Vec<ArrayRef>)>,
}

impl PatchedKeys {
    /// Takes the next block of a log. It gives the block back if that has only whole values.
    pub(super) fn read(&mut self, block: Block<Keys>, segment: u32) -> Result<Option<Block<Keys>>, Error> {
        if block.marks.is_empty() {
            if !self.0.is_empty() {
                (0..block.keys.len()).for_each(|key| drop(self.0.remove(block.keys.get(key))));
            }
            return Ok(Some(block));
        }
        let block = Arc::new(block);
        'keys: for marks in block.marks.chunk_by(|left, right| left.key == right.key) {
            let (position, key) = (marks[0].key, block.keys.get(marks[0].key as usize));
            let former = self.0.remove(key);
            let is_patch = marks.iter().any(|mark| mark.from.is_some());
            let segment = former.as_ref().filter(|_| is_patch).map_or(segment, |former| former.segment);
            let mut former: HashMap<_, _> = (former.into_iter().flat_map(|former| former.collections))
                .map(|(mark, pieces)| ((mark.state, mark.path), pieces))
                .collect();
            let mut collections = Vec::new();
            for mark in marks {
                let earlier = mark.from.clone().map(|from| former.remove(&(mark.state.clone(), from)));
                // The segment with the key's first form was dropped, so it has been written again or removed since.
                let Some(mut pieces) = earlier.unwrap_or(Some(Vec::new())) else { continue 'keys };
                let state = block.states.iter().find(|state| state.name == mark.state);
                let items = state.and_then(|state| items_at(row_of(state, position)?, &mark.path));
                pieces.push(items.ok_or_else(|| unreadable(&mark.state, "a mark names no collection"))?);
                collections.push((mark.clone(), pieces));
            }
            self.0.insert(key.to_vec(), PatchedKey { segment, block: block.clone(), position, collections });
        }
        Ok(None)
    }

    /// What is left after the last block. It replaces whatever the blocks that were given back say of these keys.
    pub(super) fn finish(self) -> impl Iterator<Item = PatchedKey> {
        self.0.into_values()
    }
}

impl PatchedKey {
    /// A block of this key alone, with its collections whole.
    pub(super) fn assemble(self) -> Result<Block<Keys>, Error> {
        let Self { block, position, collections, .. } = self;
        let mut states = Vec::new();
        for state in &block.states {
            let Some(row) = row_of(state, position) else { continue };
            let patched =
                collections.iter().filter(|(mark, pieces)| mark.state == state.name && pieces.len() > 1);
            let whole = patched.map(|(mark, pieces)| Ok((&mark.path[..], apply(pieces, mark.is_map)?)));
            let row = whole.collect::<Result<_, _>>().and_then(|whole| replace(row, whole));
            let row = row.map_err(|error| unreadable(&state.name, error))?;
            let rows = RecordBatch::from(row.as_struct());
            states.push(StateBlock { name: state.name.clone(), keys: vec![0], rows });
        }
        let timers = block.timers.iter().map(|TimerBlock { stream, timers }| {
            let first = timers.partition_point(|it| it.0 < position);
            let own = timers[first..].iter().take_while(|it| it.0 == position);
            let timers = own.map(|&(_, trigger, timer)| (0, trigger, timer)).collect();
            TimerBlock { stream: stream.clone(), timers }
        });
        Ok(Block {
            keys: Keys::collect([block.keys.get(position as usize)]),
            states,
            timers: timers.collect(),
            marks: collections.into_iter().map(|(mark, _)| Mark { key: 0, from: None, ..mark }).collect(),
        })
    }
}

fn unreadable(state: &str, reason: impl std::fmt::Display) -> Error {
    Error::Failed(format!("cannot put the stored `{state}` together: {reason}. Nothing was changed"))
}

/// A key's value of a state, as a struct array of one row.
fn row_of(state: &StateBlock, key: u32) -> Option<ArrayRef> {
    Some(Arc::new(StructArray::from(state.rows.slice(state.keys.binary_search(&key).ok()?, 1))))
}

/// The items of the list at a path of an array that has one row.
fn items_at(row: ArrayRef, path: &[String]) -> Option<ArrayRef> {
    let items = row.as_list_opt::<i32>().map(|list| list.value(0));
    let [step, rest @ ..] = path else { return items };
    let inner = match items {
        Some(items) => items.slice(step.parse().ok().filter(|&at: &usize| at < items.len())?, 1),
        None => row.as_struct_opt()?.column_by_name(step)?.clone(),
    };
    items_at(inner, rest)
}

/// An array of one row, with other items in the lists at these paths, each of which [`items_at`] has found.
fn replace(row: ArrayRef, lists: Vec<(&[String], ArrayRef)>) -> Result<ArrayRef, ArrowError> {
    if lists.is_empty() {
        return Ok(row);
    }
    let under = |step: &str| {
        let found = lists.iter().filter(|(path, _)| path[0] == step);
        found.map(|(path, items)| (&path[1..], items.clone())).collect()
    };
    if let Some(members) = row.as_struct_opt() {
        let columns = members.fields().iter().zip(members.columns());
        let columns = columns.map(|(field, column)| replace(column.clone(), under(field.name())));
        let columns = columns.collect::<Result<_, _>>()?;
        return Ok(Arc::new(StructArray::try_new(members.fields().clone(), columns, None)?));
    }
    let (field, ..) = row.as_list::<i32>().clone().into_parts();
    let items = match &lists[..] {
        [([], items)] => items.clone(),
        _ => {
            let items = row.as_list::<i32>().value(0);
            let items = (0..items.len()).map(|at| replace(items.slice(at, 1), under(&at.to_string())));
            joined(&items.collect::<Result<Vec<_>, _>>()?)?
        }
    };
    Ok(Arc::new(ListArray::try_new(field, OffsetBuffer::from_lengths([items.len()]), items, None)?))
}

/// The items that a collection has after all its patches, in the order of their keys.
fn apply(pieces: &[ArrayRef], is_map: bool) -> Result<ArrayRef, ArrowError> {
    let items = joined(pieces)?;
    let member = |name| items.as_struct_opt().filter(|_| is_map)?.column_by_name(name);
    let (keys, times) = (member("key").unwrap_or(&items), member(WRITTEN_AT));
    let keys = RowConverter::new(vec![SortField::new(keys.data_type().clone())])?
        .convert_columns(std::slice::from_ref(keys))?;
    let key = |&item: &u32| keys.row(item as usize);
    let mut order: Vec<u32> = (0..items.len() as u32).collect();
    order.sort_by_key(key);
    let latest =
        order.chunk_by(|left, right| key(left) == key(right)).filter_map(|equal| equal.last().copied());
    let kept = latest.filter(|&item| times.is_none_or(|times| times.is_valid(item as usize)));
    take(&items, &UInt32Array::from_iter_values(kept), None)
}

fn joined(arrays: &[ArrayRef]) -> Result<ArrayRef, ArrowError> {
    concat(&arrays.iter().map(|array| &**array).collect::<Vec<_>>())
}
