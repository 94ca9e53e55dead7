//! The payload of a segment's frame: some keys, each with all its state and timers.
//!
//! A block replaces whatever earlier ones say of its keys, so a key with neither state nor timers is removed.

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::error::ArrowError;
use arrow::ipc::MetadataVersion;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::{IpcWriteOptions, StreamWriter};
use bytes::Bytes;

use super::frame::Frame;
use crate::engine::keys::Keys;
use crate::engine::timers::Pending;
use crate::error::Error;
use crate::size::batch_bytes;

const TIMER_BYTES: usize = 26;

pub(super) struct Block {
    pub keys: Keys,
    pub states: Vec<StateBlock>,
    pub timers: Vec<TimerBlock>,
}

pub(super) struct StateBlock {
    pub name: String,
    /// By row: the position of its key in the block, ascending.
    pub keys: Vec<u32>,
    pub rows: RecordBatch,
}

pub(super) struct TimerBlock {
    pub stream: String,
    /// Each with the position of its key and its trigger.
    pub timers: Vec<(u32, u64, Pending)>,
}

/// The keys are trimmed.
pub(super) fn encode(keys: &[&[u8]], states: &[StateBlock], timers: &[TimerBlock]) -> Result<Frame, Error> {
    let size = keys.iter().map(|key| key.len() + 4).sum::<usize>()
        + states.iter().map(|it| batch_bytes(&it.rows) + 5 * it.keys.len() + 4096).sum::<usize>()
        + timers.iter().map(|it| it.timers.len() * TIMER_BYTES + 256).sum::<usize>();
    Frame::build(size + 16, |out| {
        put_count(out, keys.len());
        out.extend(keys.iter().flat_map(|key| (key.len() as u32).to_le_bytes()));
        keys.iter().for_each(|key| out.extend_from_slice(key));
        put_count(out, timers.len());
        for TimerBlock { stream, timers } in timers {
            put_text(out, stream);
            put_count(out, timers.len());
            for (key, trigger, timer) in timers {
                let mut bytes = [0; TIMER_BYTES];
                bytes[..4].copy_from_slice(&key.to_le_bytes());
                bytes[4..12].copy_from_slice(&trigger.to_le_bytes());
                bytes[12..20].copy_from_slice(&timer.seq.to_le_bytes());
                bytes[20..24].copy_from_slice(&timer.event_time.to_le_bytes());
                bytes[24..].copy_from_slice(&timer.link.to_le_bytes());
                out.extend_from_slice(&bytes);
            }
        }
        put_count(out, states.len());
        for StateBlock { name, keys, rows } in states {
            put_text(out, name);
            put_count(out, keys.len());
            out.extend(keys.iter().flat_map(|key| key.to_le_bytes()));
            let at = out.len();
            out.extend([0; 8]);
            write_arrow(out, rows)
                .map_err(|error| Error::Failed(format!("cannot store the state `{name}`: {error}")))?;
            let length = (out.len() - at - 8) as u64;
            out[at..at + 8].copy_from_slice(&length.to_le_bytes());
        }
        Ok(())
    })
}

fn put_count(out: &mut Vec<u8>, count: usize) {
    out.extend((count as u32).to_le_bytes());
}

fn put_text(out: &mut Vec<u8>, text: &str) {
    put_count(out, text.len());
    out.extend(text.as_bytes());
}

/// Appends an Arrow IPC stream of one batch.
pub(in crate::engine) fn write_arrow(out: &mut Vec<u8>, rows: &RecordBatch) -> Result<(), ArrowError> {
    let options = IpcWriteOptions::try_new(8, false, MetadataVersion::V5)?;
    let mut writer = StreamWriter::try_new_with_options(out, rows.schema_ref(), options)?;
    writer.write(rows)?;
    writer.finish()
}

pub(in crate::engine) fn read_arrow(bytes: Bytes) -> Result<RecordBatch, String> {
    let batch = StreamDecoder::new().decode(&mut Buffer::from(bytes)).map_err(|error| error.to_string())?;
    batch.ok_or_else(|| "a table has no rows".to_owned())
}

impl Block {
    pub(super) fn decode(frame: Frame) -> Result<Self, String> {
        let mut input = Input(frame.verify()?);
        let lengths = input.numbers()?;
        let bytes = input.take(lengths.iter().map(|&length| length as usize).sum())?;
        let mut rest = &bytes[..];
        let keys = Keys::collect(lengths.iter().filter_map(|&length| rest.split_off(..length as usize)));
        let timers = (0..input.count()?).map(|_| input.timers()).collect::<Result<Vec<_>, _>>()?;
        let states = (0..input.count()?).map(|_| input.state()).collect::<Result<Vec<_>, _>>()?;
        let of_timers = timers.iter().flat_map(|it| &it.timers).map(|&(key, ..)| key);
        if states
            .iter()
            .flat_map(|it| it.keys.iter().copied())
            .chain(of_timers)
            .any(|key| key as usize >= keys.len())
        {
            return Err("a value has no key".to_owned());
        }
        Ok(Self { keys, states, timers })
    }
}

struct Input(Bytes);

impl Input {
    fn take(&mut self, length: usize) -> Result<Bytes, String> {
        if length > self.0.len() {
            Err("a block is cut short".to_owned())
        } else {
            Ok(self.0.split_to(length))
        }
    }

    fn count(&mut self) -> Result<usize, String> {
        Ok(u32::from_le_bytes(field(&self.take(4)?, 0)) as usize)
    }

    fn numbers(&mut self) -> Result<Vec<u32>, String> {
        let count = self.count()?;
        Ok(self.take(4 * count)?.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes)).collect())
    }

    fn text(&mut self) -> Result<String, String> {
        let length = self.count()?;
        String::from_utf8(self.take(length)?.into()).map_err(|_| "a name is not text".to_owned())
    }

    fn timers(&mut self) -> Result<TimerBlock, String> {
        let (stream, count) = (self.text()?, self.count()?);
        let timer = |bytes: &[u8; TIMER_BYTES]| {
            let timer = Pending {
                seq: u64::from_le_bytes(field(bytes, 12)),
                event_time: u32::from_le_bytes(field(bytes, 20)),
                link: u16::from_le_bytes(field(bytes, 24)),
            };
            (u32::from_le_bytes(field(bytes, 0)), u64::from_le_bytes(field(bytes, 4)), timer)
        };
        Ok(TimerBlock {
            stream,
            timers: self.take(count * TIMER_BYTES)?.as_chunks().0.iter().map(timer).collect(),
        })
    }

    fn state(&mut self) -> Result<StateBlock, String> {
        let (name, keys) = (self.text()?, self.numbers()?);
        let length = u64::from_le_bytes(field(&self.take(8)?, 0));
        let rows = read_arrow(self.take(length as usize)?)?;
        if rows.num_rows() != keys.len() {
            return Err(format!("`{name}` has more or fewer rows than keys"));
        }
        Ok(StateBlock { name, keys, rows })
    }
}

#[inline(always)]
fn field<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    *bytes[at..].first_chunk().expect("the caller took enough bytes")
}
