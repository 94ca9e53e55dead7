//! Bytes that may run dry and flow again, and the layers that unpack them into UTF-8.

use std::io;
use std::sync::Arc;

use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};
use flate2::{Decompress, FlushDecompress, Status};
use zstd::stream::raw::Operation;

use super::handle::{FETCHED_AHEAD, Handle, displaced};
use crate::connector::format::TextFormat;

/// The most packed input that is read at a time.
const CHUNK: usize = 32 << 10;

/// Why a feed stopped giving bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flow {
    /// It gave some, and may have more.
    Data,
    /// A pipe is empty, and will wake the reader.
    Pending,
    /// A file ends here, for now.
    Dry,
    /// A pipe was closed.
    Sealed,
    /// A file ends here, in the middle of compressed data.
    Torn,
}

pub(super) trait Feed: Send {
    /// Appends about `want` bytes or fewer. `last` says that the file will not grow.
    fn pull(&mut self, out: &mut Vec<u8>, want: usize, last: bool) -> io::Result<Flow>;

    /// Moves past `count` bytes if that takes no reading, and says whether it did.
    fn jump(&mut self, _count: u64) -> bool {
        false
    }

    /// How many raw bytes were read.
    fn progress(&self) -> u64;
}

impl dyn Feed {
    /// Pulls until `buffer` holds `goal` bytes or the feed stops.
    pub(super) fn fill(&mut self, buffer: &mut Vec<u8>, goal: usize, last: bool) -> io::Result<Flow> {
        while buffer.len() < goal {
            match self.pull(buffer, goal - buffer.len(), last)? {
                Flow::Data => {}
                stop => return Ok(stop),
            }
        }
        Ok(Flow::Data)
    }
}

/// Undoes any compression.
pub(super) fn decompressed(raw: Box<dyn Feed>) -> Box<dyn Feed> {
    Layer::over(raw, Box::new(decompressor))
}

/// Undoes any compression, passes over a hole at the start, and undoes any encoding other than UTF-8.
pub(super) fn unpacked(
    raw: Box<dyn Feed>,
    format: TextFormat,
    encoding: Option<&'static Encoding>,
) -> Box<dyn Feed> {
    let plain = Box::new(AfterHole { inner: decompressed(raw), start: Some(Vec::new()), is_in_hole: false });
    // YSON strings are bytes, and binary YSON can look like UTF-16.
    if format == TextFormat::Yson {
        return plain;
    }
    Layer::over(plain, Box::new(move |head| Ok(transcoder(head, encoding))))
}

/// What a reader must undo, and so keep in memory and do again when it is opened midway.
pub(super) enum Packing {
    None,
    Zstd,
    /// gzip, or an encoding.
    Other,
}

impl Packing {
    pub(super) fn of(head: &[u8], encoding: Option<&'static Encoding>) -> Self {
        match is_compressed(head) {
            true if !head.starts_with(GZIP_MAGIC) => Self::Zstd,
            false if transcoder(head, encoding).is_none() => Self::None,
            _ => Self::Other,
        }
    }
}

/// No text starts with this many NUL bytes, in any encoding.
const HOLE: [u8; 4] = [0; 4];

/// A writer that keeps its offset through a truncation leaves NUL bytes where the old rows were.
pub(super) fn starts_with_hole(head: &[u8]) -> bool {
    head.starts_with(&HOLE)
}

struct AfterHole {
    inner: Box<dyn Feed>,
    /// The first bytes, until it is known that they are text.
    start: Option<Vec<u8>>,
    is_in_hole: bool,
}

impl Feed for AfterHole {
    fn pull(&mut self, out: &mut Vec<u8>, want: usize, last: bool) -> io::Result<Flow> {
        while let Some(start) = &mut self.start {
            let flow = self.inner.pull(start, if self.is_in_hole { CHUNK } else { want }, last)?;
            self.is_in_hole |= starts_with_hole(start);
            let zeros = start.iter().take_while(|&&byte| byte == 0).count();
            let is_over = zeros < start.len() || flow == Flow::Sealed || (last && flow == Flow::Dry);
            start.drain(..if self.is_in_hole { zeros } else { 0 });
            if is_over {
                out.append(start);
                self.start = None;
            }
            if is_over || flow != Flow::Data {
                return Ok(flow);
            }
        }
        self.inner.pull(out, want, last)
    }

    fn jump(&mut self, count: u64) -> bool {
        self.start.is_none() && self.inner.jump(count)
    }

    fn progress(&self) -> u64 {
        self.inner.progress()
    }
}

pub(super) struct FileFeed {
    handle: Arc<Handle>,
    offset: u64,
    /// The bytes before `offset`. Finding them there after each read shows that the file was not truncated.
    recent: Vec<u8>,
    /// How many bytes this feed has read, and up to where it has had the file fetched.
    read: u64,
    fetched: u64,
}

impl FileFeed {
    /// It leaves out most of a hole at the start, which may be gigabytes long.
    pub(super) fn new(handle: Arc<Handle>) -> Box<Self> {
        let offset = handle.start_of_data().unwrap_or(0).saturating_sub(HOLE.len() as u64);
        Box::new(Self { offset, ..*Self::with_hole(handle) })
    }

    pub(super) fn with_hole(handle: Arc<Handle>) -> Box<Self> {
        Box::new(Self { handle, offset: 0, recent: Vec::new(), read: 0, fetched: 0 })
    }
}

impl Feed for FileFeed {
    fn pull(&mut self, out: &mut Vec<u8>, want: usize, _last: bool) -> io::Result<Flow> {
        const RECENT: usize = 256;
        let start = out.len();
        // A small file gets little room. One byte more shows its end.
        let left = self.handle.stamp()?.size.saturating_sub(self.offset);
        let want = want.min(usize::try_from(left + 1).unwrap_or(want));
        // A reader that only peeks fetches nothing.
        let ahead = self.offset + left.min(self.read).min(FETCHED_AHEAD);
        if ahead > self.fetched.max(self.offset) + FETCHED_AHEAD / 32 {
            self.handle.fetch(self.fetched.max(self.offset)..ahead);
            self.fetched = ahead;
        }
        self.handle.append_at(out, self.offset, want)?;
        let count = out.len() - start;
        if self.handle.bytes_at(self.offset - self.recent.len() as u64, self.recent.len())? != self.recent {
            return Err(displaced());
        }
        (self.offset, self.read) = (self.offset + count as u64, self.read + count as u64);
        self.recent.extend_from_slice(&out[out.len() - count.min(RECENT)..]);
        self.recent.drain(..self.recent.len().saturating_sub(RECENT));
        Ok(if count < want { Flow::Dry } else { Flow::Data })
    }

    fn jump(&mut self, count: u64) -> bool {
        self.offset += count;
        self.recent.clear();
        true
    }

    fn progress(&self) -> u64 {
        self.offset
    }
}

trait Transform: Send {
    /// Returns how many bytes it took and how many it gave.
    fn run(&mut self, input: &[u8], output: &mut [u8]) -> io::Result<(usize, usize)>;

    /// What it means that the input stopped here, for the reason given. It may append last bytes.
    fn stop(&mut self, flow: Flow, last: bool, out: &mut Vec<u8>) -> Flow;
}

type Choose = Box<dyn Fn(&[u8]) -> io::Result<Option<Box<dyn Transform>>> + Send>;

/// Applies the transform that the first bytes call for, if any.
struct Layer {
    inner: Box<dyn Feed>,
    /// Until the first bytes have come.
    choose: Option<Choose>,
    transform: Option<Box<dyn Transform>>,
    held: Vec<u8>,
    used: usize,
}

impl Layer {
    fn over(inner: Box<dyn Feed>, choose: Choose) -> Box<dyn Feed> {
        Box::new(Self { inner, choose: Some(choose), transform: None, held: Vec::new(), used: 0 })
    }
}

impl Feed for Layer {
    fn pull(&mut self, out: &mut Vec<u8>, want: usize, last: bool) -> io::Result<Flow> {
        if let Some(choose) = &self.choose {
            let flow = self.inner.fill(&mut self.held, 6, last)?;
            let ended = flow == Flow::Sealed || (last && flow == Flow::Dry);
            if flow != Flow::Data && !ended && !self.held.contains(&b'\n') {
                return Ok(flow);
            }
            self.transform = choose(&self.held)?;
            self.choose = None;
        }
        let Some(transform) = &mut self.transform else {
            out.append(&mut self.held);
            return self.inner.pull(out, want, last);
        };
        let start = out.len();
        loop {
            // Room for any character, and little enough that clearing it costs less than filling it.
            out.resize(start + want.clamp(16, 4 * CHUNK), 0);
            let (taken, given) = transform.run(&self.held[self.used..], &mut out[start..])?;
            out.truncate(start + given);
            self.used += taken;
            if given > 0 {
                return Ok(Flow::Data);
            }
            if taken == 0 {
                self.held.drain(..std::mem::take(&mut self.used));
                let before = self.held.len();
                let flow = self.inner.pull(&mut self.held, (want / 4).clamp(CHUNK / 64, CHUNK), last)?;
                if self.held.len() == before && flow != Flow::Data {
                    return Ok(if flow == Flow::Pending { flow } else { transform.stop(flow, last, out) });
                }
            }
        }
    }

    fn jump(&mut self, count: u64) -> bool {
        self.choose.is_none() && self.transform.is_none() && self.inner.jump(count)
    }

    fn progress(&self) -> u64 {
        self.inner.progress()
    }
}

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

/// Whether these first bytes are those of gzip or zstd.
fn is_compressed(head: &[u8]) -> bool {
    // The second kind of zstd frame is one to skip, which parallel compressors put first.
    head.starts_with(GZIP_MAGIC)
        || matches!(head, [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..])
}

fn decompressor(head: &[u8]) -> io::Result<Option<Box<dyn Transform>>> {
    let refuse = |what| Err(io::Error::new(io::ErrorKind::InvalidData, what));
    match head {
        _ if head.starts_with(GZIP_MAGIC) => Ok(Some(Box::new(Gzip(None)))),
        _ if is_compressed(head) => {
            Ok(Some(Box::new(Zstd { decoder: zstd::stream::raw::Decoder::new()?, whole: false })))
        }
        [b'P', b'K', 3, 4, ..] => refuse("it is a zip archive or a workbook; unpack it, or save it as CSV"),
        [b'B', b'Z', b'h', _, b'1', b'A', ..] | [0xfd, b'7', b'z', b'X', b'Z', ..] => {
            refuse("only gzip and zstd are unpacked; pipe it through bzcat or xzcat")
        }
        [b'P', b'A', b'R', b'1', 0x15, ..] => refuse("it is Parquet; put parquet: before its name"),
        _ => Ok(None),
    }
}

/// Empty between members.
struct Gzip(Option<Decompress>);

impl Transform for Gzip {
    fn run(&mut self, input: &[u8], output: &mut [u8]) -> io::Result<(usize, usize)> {
        if self.0.is_none() {
            // Tape and block devices pad with zeros.
            let padding = input.iter().take_while(|&&byte| byte == 0).count();
            if padding > 0 || input.is_empty() {
                return Ok((padding, 0));
            }
        }
        let member = self.0.get_or_insert_with(|| Decompress::new_gzip(15));
        let (taken, given) = (member.total_in(), member.total_out());
        let status = member.decompress(input, output, FlushDecompress::None).map_err(damaged)?;
        let counts = ((member.total_in() - taken) as usize, (member.total_out() - given) as usize);
        if status == Status::StreamEnd {
            self.0 = None;
        }
        Ok(counts)
    }

    fn stop(&mut self, flow: Flow, _last: bool, _out: &mut Vec<u8>) -> Flow {
        if self.0.is_none() { flow } else { Flow::Torn }
    }
}

struct Zstd {
    decoder: zstd::stream::raw::Decoder<'static>,
    whole: bool,
}

impl Transform for Zstd {
    fn run(&mut self, input: &[u8], output: &mut [u8]) -> io::Result<(usize, usize)> {
        if self.whole && input.is_empty() {
            return Ok((0, 0));
        }
        let status = self.decoder.run_on_buffers(input, output).map_err(damaged)?;
        self.whole = status.remaining == 0;
        Ok((status.bytes_read, status.bytes_written))
    }

    fn stop(&mut self, flow: Flow, _last: bool, _out: &mut Vec<u8>) -> Flow {
        if self.whole { flow } else { Flow::Torn }
    }
}

fn damaged(cause: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("its compressed data is damaged ({cause})"))
}

fn transcoder(head: &[u8], asked: Option<&'static Encoding>) -> Option<Box<dyn Transform>> {
    let unmarked = match head {
        [1..=0x7f, 0, _, 0, ..] => Some(UTF_16LE),
        [0, 1..=0x7f, 0, ..] => Some(UTF_16BE),
        _ => None,
    };
    let encoding = Encoding::for_bom(head).map(|(marked, _)| marked).or(unmarked).or(asked)?;
    (encoding != UTF_8).then(|| Box::new(Transcoder(encoding.new_decoder_without_bom_handling())) as _)
}

/// Bytes that are not of the encoding become one that is not UTF-8, so that their row is refused.
struct Transcoder(encoding_rs::Decoder);

const NOT_UTF8: u8 = 0xff;

impl Transform for Transcoder {
    fn run(&mut self, input: &[u8], output: &mut [u8]) -> io::Result<(usize, usize)> {
        let room = output.len() - 1;
        let (result, taken, mut given) =
            self.0.decode_to_utf8_without_replacement(input, &mut output[..room], false);
        if let DecoderResult::Malformed(..) = result {
            output[given] = NOT_UTF8;
            given += 1;
        }
        Ok((taken, given))
    }

    fn stop(&mut self, flow: Flow, last: bool, out: &mut Vec<u8>) -> Flow {
        if last {
            let fresh = self.0.encoding().new_decoder_without_bom_handling();
            let mut decoder = std::mem::replace(&mut self.0, fresh);
            let (result, ..) = decoder.decode_to_utf8_without_replacement(&[], &mut [0; 16], true);
            if let DecoderResult::Malformed(..) = result {
                out.push(NOT_UTF8);
            }
        }
        flow
    }
}
