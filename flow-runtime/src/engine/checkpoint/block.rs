//! A store's block of keys as the payload of a segment's frame, and back.

use bytes::Bytes;

use super::frame::Frame;
use crate::engine::batch::{read_arrow, write_arrow};
use crate::engine::store::{Block, Keys, Mark, QueuedTimer, StateBlock, TIMER_BYTES, TimerBlock};
use crate::engine::time::EventTime;
use crate::error::Error;
use crate::size::batch_bytes;

pub(super) fn encode(Block { keys, states, timers, marks }: &Block<Vec<&[u8]>>) -> Result<Frame, Error> {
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
                bytes[20..24].copy_from_slice(&timer.event_time.0.to_le_bytes());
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
        if !marks.is_empty() {
            serde_json::to_writer(out, marks).expect("marks have no maps, and memory takes any bytes");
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

pub(super) fn decode(frame: Frame) -> Result<Block<Keys>, String> {
    let mut input = BlockReader(frame.verify()?);
    let lengths = input.numbers()?;
    let bytes = input.take(lengths.iter().map(|&length| length as usize).sum())?;
    let mut rest = &bytes[..];
    let keys = Keys::collect(lengths.iter().filter_map(|&length| rest.split_off(..length as usize)));
    let timers = (0..input.count()?).map(|_| input.timers()).collect::<Result<Vec<_>, _>>()?;
    let states = (0..input.count()?).map(|_| input.state()).collect::<Result<Vec<_>, _>>()?;
    let marks: Vec<Mark> = match &*input.0 {
        [] => Vec::new(),
        json => serde_json::from_slice(json).map_err(|error| error.to_string())?,
    };
    let of_timers = timers.iter().flat_map(|it| &it.timers).map(|&(key, ..)| key);
    let of_states = states.iter().flat_map(|it| it.keys.iter().copied());
    let of_marks = marks.iter().map(|mark| mark.key);
    if of_states.chain(of_timers).chain(of_marks).any(|key| key as usize >= keys.len()) {
        return Err("a value has no key".to_owned());
    }
    Ok(Block { keys, states, timers, marks })
}

struct BlockReader(Bytes);

impl BlockReader {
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
            let timer = QueuedTimer {
                seq: u64::from_le_bytes(field(bytes, 12)),
                event_time: EventTime(u32::from_le_bytes(field(bytes, 20))),
                link: u16::from_le_bytes(field(bytes, 24)),
            };
            (u32::from_le_bytes(field(bytes, 0)), u64::from_le_bytes(field(bytes, 4)), timer)
        };
        let timers = self.take(count * TIMER_BYTES)?.as_chunks().0.iter().map(timer).collect();
        Ok(TimerBlock { stream, timers })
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
