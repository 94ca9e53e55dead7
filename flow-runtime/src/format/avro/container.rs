//! Container files: a header with the schema, then blocks of values, each of which ends in the header's sync marker.

use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow_avro::compression::{CODEC_METADATA_KEY, CompressionCodec};
use arrow_avro::errors::AvroError;
use arrow_avro::reader::{HeaderInfo, read_header_info};
use arrow_avro::schema::SCHEMA_METADATA_KEY;

use super::encode::AvroEncoder;
use super::schema::WriterSchema;
use super::{cause, take_batch};
use crate::format::table::{
    BATCH_BYTES, BATCH_ROWS, OpenedTable, PendingRows, RangeReader, TableReader, damaged,
};
use crate::format::{ReadRequest, TableLayout};

const MAGIC: &[u8] = b"Obj\x01";
/// Writers usually draw a marker for each file. Ours was drawn once, so that the same rows give the same bytes.
const SYNC: [u8; 16] = *b"\x9d\x41\xe7\x0c\xb2\x58\x36\xfa\x7b\xc4\x19\x8e\xd3\x65\x2f\xa0";
const MAX_HEADER_BYTES: u64 = 16 << 20;
const MAX_BLOCK_BYTES: usize = 256 << 20;
const INCOMPLETE: &str = "it ends in the middle of an Avro header or block; the file is incomplete";

pub(crate) fn open(file: RangeReader, wanted: &ReadRequest, skipped: u64) -> Result<OpenedTable, String> {
    let bytes_at = |offset, length| file.bytes.bytes_at(offset, length).map_err(|error| error.to_string());
    if !MAGIC.starts_with(&bytes_at(0, MAGIC.len())?) {
        return Err(
            "it is not an Avro container file; put its format before its name, as in csv:NAME".to_owned()
        );
    }
    let header = match read_header_info(BufReader::new(file.clone().take(MAX_HEADER_BYTES.min(file.size)))) {
        Err(AvroError::EOF(_)) if file.size <= MAX_HEADER_BYTES => {
            return Ok(OpenedTable::Unfinished(INCOMPLETE));
        }
        header => header.map_err(|error| damaged(cause(error)))?,
    };
    if bytes_at(file.size - SYNC.len() as u64, SYNC.len())? != header.sync() {
        return Ok(OpenedTable::Unfinished(INCOMPLETE));
    }
    let text = header.writer_schema().map_err(|error| damaged(cause(error)))?.json_string;
    let schema = WriterSchema::parse(&text, &[]);
    let schema = schema.map_err(|reason| format!("its Avro schema cannot be read: {reason}"))?;
    let layout = match TableLayout::new(&schema.columns, wanted) {
        Err(_) if header.header_len() == file.size => return Ok(OpenedTable::Empty),
        layout => Arc::new(layout?),
    };
    let (size, offset) = (file.size, header.header_len());
    let file = BufReader::new(RangeReader { offset, ..file });
    let table =
        AvroTable { file, size, header, schema: Arc::new(schema), layout: layout.clone(), to_skip: skipped };
    Ok(OpenedTable::Rows(Box::new(table), layout))
}

struct AvroTable {
    file: BufReader<RangeReader>,
    size: u64,
    header: HeaderInfo,
    schema: Arc<WriterSchema>,
    layout: Arc<TableLayout>,
    to_skip: u64,
}

/// An unpacked block.
struct UnpackedBlock {
    values: Vec<u8>,
    count: usize,
    /// An earlier run has read this many of its first rows.
    skipped: usize,
}

impl TableReader for AvroTable {
    fn next(&mut self, bytes: usize) -> Result<Option<PendingRows>, String> {
        let (mut blocks, mut rows, mut length) = (Vec::new(), 0, 0);
        while self.offset() < self.size
            && (rows == 0 || (length < bytes.min(BATCH_BYTES) && rows < BATCH_ROWS))
        {
            let start = self.offset();
            let in_block = |error| damaged(format_args!("the block at byte {start}: {error}"));
            let block = self.next_block().map_err(|error| match error.kind() {
                io::ErrorKind::Unsupported => error.to_string(),
                _ => in_block(error),
            });
            if let Some(block) = block? {
                (rows, length) = (rows + block.count - block.skipped, length + block.values.len());
                blocks.push((start, block));
            }
        }
        let (schema, layout) = (self.schema.clone(), self.layout.clone());
        Ok((rows > 0).then(|| PendingRows {
            rows,
            is_last: self.offset() == self.size,
            weight: self.offset(),
            load: Box::new(move || decode(&schema, &layout, &blocks).map_err(damaged)),
        }))
    }
}

impl AvroTable {
    fn offset(&self) -> u64 {
        self.file.get_ref().offset - self.file.buffer().len() as u64
    }

    /// Gives `None` for a block that an earlier run has read.
    fn next_block(&mut self) -> io::Result<Option<UnpackedBlock>> {
        let (count, length) = (read_length(&mut self.file)?, read_length(&mut self.file)?);
        if length > self.size.saturating_sub(self.offset()) {
            return Err(io::Error::other("it is longer than the file"));
        }
        if self.to_skip >= count.max(1) {
            self.to_skip -= count;
            return self.file.seek(SeekFrom::Current(length as i64 + SYNC.len() as i64)).map(|_| None);
        }
        let (packed, mut sync) = (read_all((&mut self.file).take(length))?, [0; SYNC.len()]);
        self.file.read_exact(&mut sync)?;
        if sync != self.header.sync() {
            return Err(io::Error::other("it does not end in the sync marker"));
        }
        let values = unpack(packed, &self.header)?;
        // Only rows that hold nothing but nulls take less than a byte.
        if count > values.len().max(BATCH_ROWS) as u64 || (count == 0 && !values.is_empty()) {
            return Err(io::Error::other("it does not have as many rows as it says"));
        }
        let skipped = std::mem::take(&mut self.to_skip) as usize;
        Ok(Some(UnpackedBlock { values, count: count as usize, skipped }))
    }
}

fn unpack(packed: Vec<u8>, header: &HeaderInfo) -> io::Result<Vec<u8>> {
    match header.compression() {
        Ok(None) => Ok(packed),
        Ok(Some(CompressionCodec::Deflate)) => read_all(flate2::bufread::DeflateDecoder::new(&*packed)),
        Ok(Some(CompressionCodec::ZStandard)) => read_all(zstd::Decoder::with_buffer(&*packed)?),
        Ok(Some(CompressionCodec::Snappy)) => {
            let (packed, checksum) = packed.split_last_chunk().ok_or(io::ErrorKind::UnexpectedEof)?;
            check_length(snap::raw::decompress_len(packed)?)?;
            let values = snap::raw::Decoder::new().decompress_vec(packed)?;
            let is_intact = crc32fast::hash(&values).to_be_bytes() == *checksum;
            is_intact.then_some(values).ok_or_else(|| io::Error::other("its checksum is wrong"))
        }
        _ => Err(unsupported("its codec is not supported; write it with deflate, snappy or zstandard")),
    }
}

fn read_all(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    check_length(reader.take(MAX_BLOCK_BYTES as u64 + 1).read_to_end(&mut bytes)?).map(|()| bytes)
}

fn check_length(block: usize) -> io::Result<()> {
    match block {
        ..=MAX_BLOCK_BYTES => Ok(()),
        _ => Err(unsupported("an Avro block is larger than the limit of 256 MiB; write smaller blocks")),
    }
}

fn unsupported(reason: &str) -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, reason)
}

/// Each block comes with its offset in the file.
fn decode(
    schema: &WriterSchema,
    layout: &TableLayout,
    blocks: &[(u64, UnpackedBlock)],
) -> Result<Vec<RecordBatch>, String> {
    let (mut decoder, mut batches, mut gathered) = (schema.decoder()?, Vec::new(), 0);
    for (start, UnpackedBlock { values, count, skipped }) in blocks {
        let in_block = |reason: String| format!("the block at byte {start}: {reason}");
        let mut rest = &values[..];
        for row in 1..=*count {
            let length = decoder.decode(rest).map_err(|error| in_block(cause(error)))?;
            (rest, gathered) = (&rest[length..], gathered + length.max(BATCH_BYTES / BATCH_ROWS));
            if row == *skipped || gathered >= BATCH_BYTES {
                let batch = take_batch(&mut decoder).map_err(in_block)?;
                batches.extend((row > *skipped).then_some(batch));
                gathered = 0;
            }
        }
        if !rest.is_empty() {
            return Err(in_block("bytes follow its last row".to_owned()));
        }
    }
    batches.extend((gathered > 0).then(|| take_batch(&mut decoder)).transpose()?);
    batches.iter().map(|batch| batch.project(&layout.projection).map_err(cause)).collect()
}

/// Reads a `long` that may not be negative: seven bits a byte, of which the very lowest is the sign.
fn read_length(file: &mut impl Read) -> io::Result<u64> {
    let (mut value, mut byte) = (0, [0]);
    for shift in (0..63).step_by(7) {
        file.read_exact(&mut byte)?;
        value |= u64::from(byte[0] & 0x7f) << shift;
        match (byte[0] < 0x80, value & 1) {
            (true, 0) => return Ok(value >> 1),
            (true, _) => break,
            (false, _) => {}
        }
    }
    Err(io::Error::other("its count or length is out of range"))
}

fn write_length(length: usize, out: &mut Vec<u8>) {
    let mut value = (length as u64) << 1;
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// What a file starts with. It names `deflate`, the one codec that every reader must have.
pub(crate) fn header(encoder: &AvroEncoder) -> Vec<u8> {
    let mut out = MAGIC.to_vec();
    let metadata = [[SCHEMA_METADATA_KEY, encoder.schema()], [CODEC_METADATA_KEY, "deflate"]];
    write_length(metadata.len(), &mut out);
    for text in metadata.as_flattened() {
        write_length(text.len(), &mut out);
        out.extend_from_slice(text.as_bytes());
    }
    write_length(0, &mut out);
    [&out, &SYNC[..]].concat()
}

pub(crate) fn block(encoder: &AvroEncoder, batches: &[RecordBatch]) -> io::Result<Vec<u8>> {
    let mut packer = flate2::write::DeflateEncoder::new(Vec::new(), flate2::Compression::new(3));
    for batch in batches {
        packer.write_all(encoder.encode(batch).map_err(io::Error::other)?.bytes())?;
    }
    let (packed, mut out) = (packer.finish()?, Vec::new());
    write_length(batches.iter().map(RecordBatch::num_rows).sum(), &mut out);
    write_length(packed.len(), &mut out);
    Ok([&out, &packed, &SYNC[..]].concat())
}
