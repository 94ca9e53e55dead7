//! Keys as bytes, made and read a column at a time.
//!
//! Each plain key column gives a byte that is 0 for null and 1 otherwise, and then its value: a boolean as one
//! byte, a number in its own width and little-endian, a string as a LEB128 length and its bytes. Computed
//! columns are left out, as they follow from the others. A key under [`CELL`] bytes is padded with zeros to
//! that size, so that it is hashed and compared without a loop; any other is padded to more.

use std::hash::{BuildHasher, Hasher};
use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, BooleanArray, RecordBatch, make_array};
use arrow::array::{BinaryArray, StringArray};
use arrow::buffer::{Buffer, MutableBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Fields, SchemaRef};
use arrow::error::ArrowError;
use flow_core::batch::batch_in;
use flow_core::schema::Schema;

use crate::prefetch::prefetch;
use crate::row::describe_row;

/// The size of a key that the key table holds in place.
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

/// The number in a key whose codec [`is_word`](KeyCodec::is_word), unless it is null.
#[inline(always)]
pub(super) fn word_of(key: &[u8]) -> Option<u64> {
    let [marker, word @ ..]: [u8; 9] = *key.first_chunk()?;
    (marker != 0).then_some(u64::from_le_bytes(word))
}

/// A key for each row.
pub(crate) trait KeyList {
    fn len(&self) -> usize;

    fn key(&self, row: usize) -> impl AsRef<[u8]>;

    fn hash(&self, row: usize) -> u64;

    /// As [`word_of`].
    #[inline(always)]
    fn word(&self, row: usize) -> Option<u64> {
        word_of(self.key(row).as_ref())
    }

    /// Loads these keys into the cache, or the start of each that is long. Another core has often made them.
    fn prefetch(&self, rows: &[u32]);

    /// The rows that each shard owns. The key index uses lower bits of the hash.
    fn split(&self, shards: usize) -> Vec<Vec<u32>> {
        if shards == 1 {
            return vec![(0..self.len() as u32).collect()];
        }
        // Hashing has a loop of its own, where no row waits to learn where the one before it goes.
        let owner = |row| (((self.hash(row) >> 32) * shards as u64) >> 32) as u16;
        let owners: Vec<_> = (0..self.len()).map(owner).collect();
        let mut picks: Vec<_> =
            (0..shards).map(|_| Vec::with_capacity(self.len() * 9 / 8 / shards + 8)).collect();
        (0..).zip(owners).for_each(|(row, owner)| picks[usize::from(owner)].push(row));
        picks
    }
}

/// Keys as bytes.
#[derive(Default)]
pub(crate) struct Keys {
    bytes: Vec<u8>,
    /// Where each key starts, and where the last ends. It is empty if every key is one cell.
    starts: Vec<usize>,
    hashes: Vec<u64>,
}

impl Keys {
    fn new(bytes: Vec<u8>, starts: Vec<usize>) -> Self {
        let hashes = match starts.is_empty() {
            true => bytes.as_chunks::<CELL>().0.iter().map(|key| hash(key)).collect(),
            false => starts.windows(2).map(|ends| hash(&bytes[ends[0]..ends[1]])).collect(),
        };
        Self { bytes, starts, hashes }
    }

    /// Gathers keys that are encoded already.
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
        match self.starts.is_empty() {
            true => &self.bytes.as_chunks::<CELL>().0[row],
            false => &self.bytes[self.starts[row]..self.starts[row + 1]],
        }
    }
}

impl KeyList for Keys {
    fn len(&self) -> usize {
        self.hashes.len()
    }

    #[inline(always)]
    fn key(&self, row: usize) -> impl AsRef<[u8]> {
        self.get(row)
    }

    #[inline(always)]
    fn hash(&self, row: usize) -> u64 {
        self.hashes[row]
    }

    #[inline(always)]
    fn prefetch(&self, rows: &[u32]) {
        rows.iter().for_each(|&row| prefetch(&self.get(row as usize)[0]));
    }
}

/// A key without the padding that [`Keys::collect`] puts back.
pub(crate) fn trimmed(key: &[u8]) -> &[u8] {
    if key.len() > CELL {
        return key;
    }
    let padding = |half: &[u8; 16]| u128::from_le_bytes(*half).leading_zeros() as usize / 8;
    let ([low, high], _) = key.as_chunks() else { return key };
    &key[..if padding(high) < 16 { CELL - padding(high) } else { 16 - padding(low) }]
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ColumnLayout {
    Bool,
    Fixed(usize),
    Variable,
}

impl ColumnLayout {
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
    layouts: Vec<ColumnLayout>,
}

impl KeyCodec {
    pub(crate) fn new(plain: &Schema) -> Result<Self, String> {
        let schema = plain.to_stored_arrow();
        let layouts = (plain.columns.iter().zip(schema.fields()))
            .map(|(column, field)| {
                ColumnLayout::of(field.data_type()).ok_or_else(|| {
                    format!(
                        "the key column `{}` is a {}, and only simple types can be keys here",
                        column.name, column.ty
                    )
                })
            })
            .collect::<Result<_, _>>()?;
        Ok(Self { schema, layouts })
    }

    pub(super) fn fields(&self) -> &Fields {
        self.schema.fields()
    }

    /// Whether a key is one value of 64 bits.
    pub(super) fn is_word(&self) -> bool {
        self.layouts == [ColumnLayout::Fixed(8)]
    }

    /// Whether equal keys have equal bytes in both.
    pub(crate) fn agrees_with(&self, other: &Self) -> bool {
        self.layouts == other.layouts
    }

    /// The first key column that `batch` lacks, or has in another form.
    pub(crate) fn misfit(&self, batch: &arrow::datatypes::Schema) -> Option<&str> {
        let fits = |name: &str, layout| {
            batch.field_with_name(name).is_ok_and(|it| ColumnLayout::of(it.data_type()) == Some(layout))
        };
        let names = self.schema.fields().iter().map(|field| field.name().as_str());
        names.zip(&self.layouts).find(|&(name, &layout)| !fits(name, layout)).map(|(name, _)| name)
    }

    /// A column that the batch lacks counts as null.
    pub(crate) fn encode(&self, batch: &RecordBatch) -> Keys {
        let rows = batch.num_rows();
        let columns: Vec<_> =
            self.schema.fields().iter().map(|field| batch.column_by_name(field.name())).collect();
        let present =
            || columns.iter().zip(&self.layouts).filter_map(|(column, &layout)| Some(((*column)?, layout)));
        let widest = columns.len() + present().map(|(column, layout)| widest(column, layout)).sum::<usize>();
        let (starts, mut cursors) = if widest < CELL {
            (Vec::new(), (0..rows).map(|row| row * CELL).collect())
        } else {
            let mut sizes = vec![columns.len(); rows];
            present().for_each(|(column, layout)| measure(column, layout, &mut sizes));
            let starts = starts_of(&sizes);
            sizes.copy_from_slice(&starts[..rows]);
            (starts, sizes)
        };
        let mut bytes = vec![0; starts.last().copied().unwrap_or(rows * CELL)];
        for (column, &layout) in columns.iter().zip(&self.layouts) {
            match column {
                Some(column) => write(column, layout, &mut bytes, &mut cursors),
                None => cursors.iter_mut().for_each(|cursor| *cursor += 1),
            }
        }
        Keys::new(bytes, starts)
    }

    /// Why a table that has this key a second time is refused.
    pub(crate) fn repeated_key(&self, table: &str, key: &[u8]) -> String {
        let key = self.decode(vec![key]).map_or_else(|_| String::new(), |key| describe_row(&key, 0));
        format!("`{table}` has the key {key} twice; a table has one row for each key")
    }

    /// Fails only for bytes that [`encode`](Self::encode) did not make.
    pub(crate) fn decode(&self, mut keys: Vec<&[u8]>) -> Result<RecordBatch, ArrowError> {
        let columns = (self.schema.fields().iter().zip(&self.layouts))
            .map(|(field, &layout)| read(field.data_type(), layout, &mut keys))
            .collect::<Result<_, _>>()?;
        batch_in(self.schema.clone(), columns, keys.len())
    }
}

fn strings(column: &ArrayRef) -> (&[i32], &[u8]) {
    match column.as_string_opt::<i32>() {
        Some(text) => (text.value_offsets(), text.value_data()),
        None => (column.as_binary::<i32>().value_offsets(), column.as_binary::<i32>().value_data()),
    }
}

#[inline(always)]
fn with_length(length: usize) -> usize {
    length + (length | 1).ilog2() as usize / 7 + 1
}

/// No value of the column takes more bytes.
fn widest(column: &ArrayRef, layout: ColumnLayout) -> usize {
    match layout {
        ColumnLayout::Bool => 1,
        ColumnLayout::Fixed(width) => width,
        ColumnLayout::Variable => {
            let (offsets, _) = strings(column);
            let lengths = offsets.iter().zip(&offsets[1..]).map(|(start, end)| end - start);
            with_length(lengths.max().unwrap_or(0) as usize)
        }
    }
}

/// Where each key starts once it is padded, and where the last ends.
fn starts_of(sizes: &[usize]) -> Vec<usize> {
    let mut end = 0;
    let ends = sizes.iter().map(|&size| {
        end += if size < CELL { CELL } else { size.max(CELL + 1) };
        end
    });
    std::iter::once(0).chain(ends).collect()
}

fn measure(column: &ArrayRef, layout: ColumnLayout, sizes: &mut [usize]) {
    let nulls = column.nulls();
    let present =
        sizes.iter_mut().enumerate().filter(|(row, _)| nulls.is_none_or(|nulls| nulls.is_valid(*row)));
    match layout {
        ColumnLayout::Bool => present.for_each(|(_, size)| *size += 1),
        ColumnLayout::Fixed(width) => present.for_each(|(_, size)| *size += width),
        ColumnLayout::Variable => {
            let (offsets, _) = strings(column);
            present.for_each(|(row, size)| *size += with_length((offsets[row + 1] - offsets[row]) as usize));
        }
    }
}

fn write(column: &ArrayRef, layout: ColumnLayout, bytes: &mut [u8], cursors: &mut [usize]) {
    /// `put` writes a row's value at the start of the slice and says how much it wrote.
    #[inline(never)]
    fn each(
        column: &ArrayRef,
        bytes: &mut [u8],
        cursors: &mut [usize],
        put: impl Fn(usize, &mut [u8]) -> usize,
    ) {
        let nulls = column.nulls();
        for (row, cursor) in cursors.iter_mut().enumerate() {
            let (marker, out) = bytes[*cursor..].split_first_mut().expect("the key was measured");
            let is_present = nulls.is_none_or(|nulls| nulls.is_valid(row));
            *marker = is_present.into();
            *cursor += 1 + if is_present { put(row, out) } else { 0 };
        }
    }
    match layout {
        ColumnLayout::Bool => {
            let values = column.as_boolean();
            each(column, bytes, cursors, |row, out| copy(&[u8::from(values.value(row))], out));
        }
        ColumnLayout::Fixed(width) => {
            let data = column.to_data();
            let values = &data.buffers()[0][data.offset() * width..];
            if width == 8 {
                let words = values.as_chunks::<8>().0;
                each(column, bytes, cursors, move |row, out| copy(&words[row], out));
            } else {
                each(column, bytes, cursors, move |row, out| copy(&values[row * width..][..width], out));
            }
        }
        ColumnLayout::Variable => {
            let (offsets, values) = strings(column);
            each(column, bytes, cursors, move |row, out| {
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
    #[inline(always)]
    fn ends<const N: usize>(value: &[u8], out: &mut [u8]) -> Option<()> {
        *out.first_chunk_mut::<N>()? = *value.first_chunk()?;
        *out.last_chunk_mut::<N>()? = *value.last_chunk()?;
        Some(())
    }
    let out = &mut out[..value.len()];
    match value.len() {
        8..=16 => _ = ends::<8>(value, out),
        4..8 => _ = ends::<4>(value, out),
        _ => out.copy_from_slice(value),
    }
    value.len()
}

/// Takes one column off the front of every key.
fn read(ty: &DataType, layout: ColumnLayout, keys: &mut [&[u8]]) -> Result<ArrayRef, ArrowError> {
    /// A value that is no longer is copied with whatever follows it, which the next value overwrites.
    const WORD: usize = 16;
    let broken = || ArrowError::InvalidArgumentError("a key is cut short or too long".to_owned());
    let (mut offsets, mut end, mut absent) = (vec![0; keys.len() + 1], 0, Vec::new());
    let width = match layout {
        ColumnLayout::Bool => Some(1),
        ColumnLayout::Fixed(width) => Some(width),
        ColumnLayout::Variable => None,
    };
    let most = width.map_or_else(|| keys.iter().map(|key| key.len()).sum(), |width| width * keys.len());
    let mut buffer = MutableBuffer::from_len_zeroed(most + WORD);
    let values = buffer.as_slice_mut();
    for (row, (key, offset)) in keys.iter_mut().zip(&mut offsets[1..]).enumerate() {
        let (&is_present, mut rest) = key.split_first().ok_or_else(broken)?;
        if is_present == 0 {
            absent.push(row);
            values[end..][..width.unwrap_or(0)].fill(0);
            end += width.unwrap_or(0);
        } else {
            let length = width.or_else(|| read_length(&mut rest)).ok_or_else(broken)?;
            match rest.first_chunk::<WORD>() {
                Some(word) if length <= WORD => values[end..end + WORD].copy_from_slice(word),
                _ => _ = copy(rest.get(..length).ok_or_else(broken)?, &mut values[end..]),
            }
            (rest, end) = (&rest[length..], end + length);
        }
        (*key, *offset) = (rest, end as i32);
    }
    i32::try_from(end).map_err(|_| broken())?;
    let nulls = (!absent.is_empty()).then(|| {
        let mut is_present = vec![true; keys.len()];
        absent.into_iter().for_each(|row| is_present[row] = false);
        NullBuffer::from(is_present)
    });
    let values = Buffer::from(buffer).slice_with_length(0, end);
    Ok(match (layout, ty) {
        (ColumnLayout::Bool, _) => {
            Arc::new(BooleanArray::new(values.iter().map(|&it| it != 0).collect(), nulls))
        }
        (ColumnLayout::Fixed(_), _) => make_array(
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

#[cfg(test)]
mod tests {
    use arrow::array::{Int16Array, UInt32Array, UInt64Array};
    use flow_core::schema::{Column, ColumnType};

    use super::*;

    fn random_keys(rng: &mut fastrand::Rng) -> (KeyCodec, RecordBatch) {
        fn values<T>(rng: &mut fastrand::Rng, make: impl Fn(&mut fastrand::Rng) -> T) -> Vec<Option<T>> {
            (0..20).map(|_| (rng.u8(..4) > 0).then(|| make(rng))).collect()
        }
        let column = |rng: &mut fastrand::Rng| -> (ColumnType, ArrayRef) {
            let longest = [3, 18, 34, 200][rng.usize(..4)];
            let text = |rng: &mut fastrand::Rng| {
                (0..rng.usize(..longest)).map(|_| rng.alphabetic()).collect::<String>()
            };
            match rng.u8(..6) {
                0 => (ColumnType::Bool, Arc::new(BooleanArray::from(values(rng, |it| it.bool())))),
                1 => (ColumnType::Int16, Arc::new(Int16Array::from(values(rng, |it| it.i16(..))))),
                2 => (ColumnType::Uint32, Arc::new(UInt32Array::from(values(rng, |it| it.u32(..))))),
                3 => (ColumnType::Uint64, Arc::new(UInt64Array::from(values(rng, |it| it.u64(..))))),
                _ => (ColumnType::Utf8, Arc::new(StringArray::from(values(rng, text)))),
            }
        };
        let (columns, arrays): (Vec<_>, Vec<_>) = (0..rng.usize(1..4))
            .map(|number| {
                let (ty, array) = column(rng);
                (Column::new(format!("c{number}"), ColumnType::Optional(Box::new(ty))), array)
            })
            .unzip();
        let schema = Schema::new(columns);
        (KeyCodec::new(&schema).unwrap(), RecordBatch::try_new(schema.to_stored_arrow(), arrays).unwrap())
    }

    #[test]
    fn a_key_has_the_same_bytes_in_any_batch_and_decodes_to_its_columns() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let (codec, batch) = random_keys(&mut rng);
            let keys = codec.encode(&batch);
            for row in 0..keys.len() {
                for alone in [codec.encode(&batch.slice(row, 1)), Keys::collect([trimmed(keys.get(row))])] {
                    assert_eq!((alone.get(0), alone.hash(0)), (keys.get(row), keys.hash(row)));
                }
            }
            assert_eq!(codec.decode((0..keys.len()).map(|row| keys.get(row)).collect()).unwrap(), batch);
        }
    }
}
