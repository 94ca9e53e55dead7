//! Keys as bytes, made and read a column at a time.
//!
//! Each plain key column gives a byte that is 0 for null and 1 otherwise, and then its value: a boolean as one
//! byte, a number in its own width and little-endian, a string as a LEB128 length and its bytes. Computed
//! columns are left out, as they follow from the others. A key under [`CELL`] bytes is padded with zeros to
//! that size, so that it is hashed and compared without a loop; any other is padded to more.

use std::hash::{BuildHasher, Hasher};
use std::sync::{Arc, LazyLock};

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BooleanArray, NullBufferBuilder, RecordBatch, make_array,
};
use arrow::array::{BinaryArray, RecordBatchOptions, StringArray};
use arrow::buffer::{Buffer, MutableBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, SchemaRef};
use arrow::error::ArrowError;
use flow_core::schema::Schema;

pub(crate) const CELL: usize = 32;

/// Seeded anew in each process, so that no input can be made to collide.
static HASHER: LazyLock<foldhash::quality::RandomState> = LazyLock::new(Default::default);

#[inline(always)]
pub(crate) fn hash(key: &[u8]) -> u64 {
    let mut hasher = HASHER.build_hasher();
    match key.as_chunks() {
        ([low, high], []) => {
            hasher.write_u128(u128::from_ne_bytes(*low));
            hasher.write_u128(u128::from_ne_bytes(*high));
        }
        _ => hasher.write(key),
    }
    hasher.finish()
}

/// The keys of a batch's rows.
#[derive(Default)]
pub(crate) struct Keys {
    bytes: Vec<u8>,
    /// One more than there are keys.
    starts: Vec<usize>,
    hashes: Vec<u64>,
}

impl Keys {
    fn new(bytes: Vec<u8>, starts: Vec<usize>) -> Self {
        let hashes = starts.windows(2).map(|ends| hash(&bytes[ends[0]..ends[1]])).collect();
        Self { bytes, starts, hashes }
    }

    /// From keys that are encoded already.
    pub(crate) fn collect<'a>(keys: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let (mut bytes, mut starts) = (Vec::new(), vec![0]);
        for key in keys {
            bytes.extend_from_slice(key);
            // Stored keys have lost their trailing zeros.
            bytes.resize(bytes.len() + CELL.saturating_sub(key.len()), 0);
            starts.push(bytes.len());
        }
        Self::new(bytes, starts)
    }

    pub(crate) fn len(&self) -> usize {
        self.hashes.len()
    }

    #[inline(always)]
    pub(crate) fn get(&self, row: usize) -> &[u8] {
        &self.bytes[self.starts[row]..self.starts[row + 1]]
    }

    #[inline(always)]
    pub(crate) fn hash(&self, row: usize) -> u64 {
        self.hashes[row]
    }

    /// The rows that each shard owns. The key table uses the other half of the hash.
    pub(crate) fn split(&self, shards: usize) -> Vec<Vec<u32>> {
        let mut picks: Vec<_> =
            (0..shards).map(|_| Vec::with_capacity(self.len() * 9 / 8 / shards + 8)).collect();
        for (row, hash) in self.hashes.iter().enumerate() {
            picks[(((hash >> 32) * shards as u64) >> 32) as usize].push(row as u32);
        }
        picks
    }
}

/// A key without the padding that [`Keys::collect`] puts back.
pub(crate) fn trimmed(key: &[u8]) -> &[u8] {
    if key.len() > CELL {
        return key;
    }
    &key[..key.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Layout {
    Bool,
    Fixed(usize),
    Variable,
}

impl Layout {
    fn of(ty: &DataType) -> Option<Self> {
        match ty {
            DataType::Boolean => Some(Self::Bool),
            DataType::Utf8 | DataType::Binary => Some(Self::Variable),
            DataType::FixedSizeBinary(width) => Some(Self::Fixed(*width as usize)),
            other => other.primitive_width().map(Self::Fixed),
        }
    }
}

/// Converts between the plain columns of a key and its bytes.
#[derive(Clone)]
pub(crate) struct KeyCodec {
    schema: SchemaRef,
    layouts: Vec<Layout>,
}

impl KeyCodec {
    pub(crate) fn new(plain: &Schema) -> Result<Self, String> {
        let schema = plain.to_stored_arrow();
        let layouts = (plain.columns.iter().zip(schema.fields()))
            .map(|(column, field)| {
                Layout::of(field.data_type()).ok_or_else(|| {
                    format!(
                        "the key column `{}` is a {}, and only simple types can be keys here",
                        column.name, column.ty
                    )
                })
            })
            .collect::<Result<_, _>>()?;
        Ok(Self { schema, layouts })
    }

    /// Whether equal keys have equal bytes in both.
    pub(crate) fn agrees_with(&self, other: &Self) -> bool {
        self.layouts == other.layouts
    }

    /// The first key column that `batch` lacks, or has in another form.
    pub(crate) fn misfit(&self, batch: &arrow::datatypes::Schema) -> Option<&str> {
        let fits = |name: &str, layout| {
            batch.field_with_name(name).is_ok_and(|it| Layout::of(it.data_type()) == Some(layout))
        };
        let names = self.schema.fields().iter().map(|field| field.name().as_str());
        names.zip(&self.layouts).find(|&(name, &layout)| !fits(name, layout)).map(|(name, _)| name)
    }

    /// A column that the batch lacks counts as null.
    pub(crate) fn encode(&self, batch: &RecordBatch) -> Keys {
        let rows = batch.num_rows();
        let columns: Vec<_> =
            self.schema.fields().iter().map(|field| batch.column_by_name(field.name())).collect();
        let mut cursors = vec![columns.len(); rows];
        for (column, &layout) in columns.iter().zip(&self.layouts) {
            if let Some(column) = column {
                measure(column, layout, &mut cursors);
            }
        }
        let mut starts = Vec::with_capacity(rows + 1);
        let mut end = 0;
        for cursor in &mut cursors {
            let size = if *cursor < CELL { CELL } else { (*cursor).max(CELL + 1) };
            starts.push(end);
            *cursor = end;
            end += size;
        }
        starts.push(end);
        let mut bytes = vec![0; end];
        for (column, &layout) in columns.iter().zip(&self.layouts) {
            match column {
                Some(column) => write(column, layout, &mut bytes, &mut cursors),
                None => cursors.iter_mut().for_each(|cursor| *cursor += 1),
            }
        }
        Keys::new(bytes, starts)
    }

    /// Fails only for bytes that [`encode`](Self::encode) did not make.
    pub(crate) fn decode(&self, mut keys: Vec<&[u8]>) -> Result<RecordBatch, ArrowError> {
        let columns = (self.schema.fields().iter().zip(&self.layouts))
            .map(|(field, &layout)| read(field.data_type(), layout, &mut keys))
            .collect::<Result<_, _>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(keys.len()));
        RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)
    }
}

fn strings(column: &ArrayRef) -> (&[i32], &[u8]) {
    match column.as_string_opt::<i32>() {
        Some(text) => (text.value_offsets(), text.value_data()),
        None => (column.as_binary::<i32>().value_offsets(), column.as_binary::<i32>().value_data()),
    }
}

fn measure(column: &ArrayRef, layout: Layout, sizes: &mut [usize]) {
    let nulls = column.nulls();
    let present =
        sizes.iter_mut().enumerate().filter(|(row, _)| nulls.is_none_or(|nulls| nulls.is_valid(*row)));
    match layout {
        Layout::Bool => present.for_each(|(_, size)| *size += 1),
        Layout::Fixed(width) => present.for_each(|(_, size)| *size += width),
        Layout::Variable => {
            let (offsets, _) = strings(column);
            for (row, size) in present {
                let length = (offsets[row + 1] - offsets[row]) as usize;
                *size += length + (length | 1).ilog2() as usize / 7 + 1;
            }
        }
    }
}

fn write(column: &ArrayRef, layout: Layout, bytes: &mut [u8], cursors: &mut [usize]) {
    /// `put` writes a row's value at the start of the slice and says how much it wrote.
    #[inline(always)]
    fn each(
        column: &ArrayRef,
        bytes: &mut [u8],
        cursors: &mut [usize],
        put: impl Fn(usize, &mut [u8]) -> usize,
    ) {
        let nulls = column.nulls();
        for (row, cursor) in cursors.iter_mut().enumerate() {
            *cursor += 1;
            if nulls.is_none_or(|nulls| nulls.is_valid(row)) {
                bytes[*cursor - 1] = 1;
                *cursor += put(row, &mut bytes[*cursor..]);
            }
        }
    }
    match layout {
        Layout::Bool => {
            let values = column.as_boolean();
            each(column, bytes, cursors, |row, out| copy(&[u8::from(values.value(row))], out));
        }
        Layout::Fixed(width) => {
            let data = column.to_data();
            let values = &data.buffers()[0][data.offset() * width..];
            each(column, bytes, cursors, |row, out| copy(&values[row * width..][..width], out));
        }
        Layout::Variable => {
            let (offsets, values) = strings(column);
            each(column, bytes, cursors, |row, out| {
                let value = &values[offsets[row] as usize..offsets[row + 1] as usize];
                let (mut length, mut at) = (value.len(), 0);
                while length >= 0x80 {
                    out[at] = length as u8 | 0x80;
                    (length, at) = (length >> 7, at + 1);
                }
                out[at] = length as u8;
                at + 1 + copy(value, &mut out[at + 1..])
            });
        }
    }
}

/// Most key values are short, and two overlapping words copy those faster than a call would.
#[inline(always)]
fn copy(value: &[u8], out: &mut [u8]) -> usize {
    let (length, out) = (value.len(), &mut out[..value.len()]);
    if (8..=16).contains(&length) {
        out[..8].copy_from_slice(&value[..8]);
        out[length - 8..].copy_from_slice(&value[length - 8..]);
    } else {
        out.copy_from_slice(value);
    }
    length
}

/// Takes one column off the front of every key.
fn read(ty: &DataType, layout: Layout, keys: &mut [&[u8]]) -> Result<ArrayRef, ArrowError> {
    let broken = || ArrowError::InvalidArgumentError("a key is cut short or too long".to_owned());
    let mut nulls = NullBufferBuilder::new(keys.len());
    let mut offsets = Vec::with_capacity(keys.len() + 1);
    offsets.push(0);
    let mut values =
        MutableBuffer::new(keys.len() * if let Layout::Fixed(width) = layout { width } else { CELL });
    for key in keys.iter_mut() {
        let present = *key.split_off_first().ok_or_else(broken)? != 0;
        nulls.append(present);
        let length = match layout {
            Layout::Bool => 1,
            Layout::Fixed(width) => width,
            Layout::Variable if present => read_length(key).ok_or_else(broken)?,
            Layout::Variable => 0,
        };
        let start = values.len();
        match key.first_chunk::<16>() {
            _ if !present => values.extend_zeros(length),
            Some(word) if length <= 16 => {
                values.extend_from_slice(word);
                values.truncate(start + length);
                *key = &key[length..];
            }
            _ => values.extend_from_slice(key.split_off(..length).ok_or_else(broken)?),
        }
        offsets.push(i32::try_from(values.len()).map_err(|_| broken())?);
    }
    let (nulls, values) = (nulls.finish(), Buffer::from(values));
    Ok(match (layout, ty) {
        (Layout::Bool, _) => Arc::new(BooleanArray::new(values.iter().map(|&it| it != 0).collect(), nulls)),
        (Layout::Fixed(_), _) => make_array(
            ArrayData::builder(ty.clone()).len(keys.len()).nulls(nulls).add_buffer(values).build()?,
        ),
        (_, DataType::Utf8) => {
            Arc::new(StringArray::try_new(OffsetBuffer::new(offsets.into()), values, nulls)?)
        }
        _ => Arc::new(BinaryArray::try_new(OffsetBuffer::new(offsets.into()), values, nulls)?),
    })
}

#[inline(always)]
fn read_length(key: &mut &[u8]) -> Option<usize> {
    let mut length = 0;
    for shift in (0..35).step_by(7) {
        let byte = *key.split_off_first()?;
        length |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(length);
        }
    }
    None
}
