//! The keys of the rows that a computation is given, in the cheapest form that their type allows.

use arrow::array::{Array, RecordBatch};
use arrow::buffer::ScalarBuffer;

use super::key_codec::{CELL, KeyCodec, KeyList, Keys, hash};
use crate::prefetch::prefetch;

pub(crate) enum RowKeys {
    /// The key has no columns, so these many rows all have the same.
    Same(usize),
    Words(WordKeys),
    Encoded(Keys),
}

/// The commonest key, one 64-bit number. It is left in its column, since a cell and a hash take five times the memory,
/// and are made faster than they are fetched from another core.
pub(crate) struct WordKeys(ScalarBuffer<u64>);

impl KeyList for WordKeys {
    fn len(&self) -> usize {
        self.0.len()
    }

    #[inline(always)]
    fn key(&self, row: usize) -> impl AsRef<[u8]> {
        let mut cell = [0; CELL];
        cell[..CELL / 2].copy_from_slice(&(u128::from(self.0[row].to_le()) << 8 | 1).to_le_bytes());
        cell
    }

    #[inline(always)]
    fn hash(&self, row: usize) -> u64 {
        hash(self.key(row).as_ref())
    }

    #[inline(always)]
    fn word(&self, row: usize) -> Option<u64> {
        Some(self.0[row].to_le())
    }

    #[inline(always)]
    fn prefetch(&self, rows: &[u32]) {
        rows.iter().for_each(|&row| prefetch(&self.0[row as usize]));
    }
}

impl RowKeys {
    pub(crate) fn new(codec: &KeyCodec, batch: &RecordBatch) -> Self {
        let column = match &codec.fields()[..] {
            [] => return Self::Same(batch.num_rows()),
            [only] => batch.column_by_name(only.name()),
            _ => None,
        };
        match column.filter(|it| it.data_type().primitive_width() == Some(8) && it.null_count() == 0) {
            Some(column) => {
                let data = column.to_data();
                Self::Words(WordKeys(ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())))
            }
            None => Self::Encoded(codec.encode(batch)),
        }
    }

    #[inline(always)]
    pub(crate) fn hash(&self, row: usize) -> u64 {
        match self {
            Self::Same(_) => hash(&[0; CELL]),
            Self::Words(keys) => keys.hash(row),
            Self::Encoded(keys) => keys.hash(row),
        }
    }

    /// The rows that each shard owns.
    pub(crate) fn split(&self, shards: usize) -> Vec<Vec<u32>> {
        match self {
            Self::Same(rows) => {
                let all = |owned: Vec<u32>| (0..(owned.len() * rows) as u32).collect();
                Keys::collect([&[][..]]).split(shards).into_iter().map(all).collect()
            }
            Self::Words(keys) => keys.split(shards),
            Self::Encoded(keys) => keys.split(shards),
        }
    }
}
