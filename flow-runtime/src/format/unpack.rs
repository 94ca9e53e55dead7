//! Turns compressed or encoded bytes into UTF-8. A stream may end and later go on, as a growing file does.

use std::io;

use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};
use flate2::{Decompress, FlushDecompress, Status};
use zstd::stream::raw::Operation;

use super::kind::TextFormat;

/// The most packed input that is read at a time.
const CHUNK: usize = 32 << 10;

/// Why a stream stopped giving bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StreamState {
    /// It gave some, and may have more.
    Data,
    /// A pipe is empty, and will wake the reader.
    Pending,
    /// A file ends here, for now.
    EndOfFile,
    /// A pipe was closed.
    Closed,
    /// A file ends here, in the middle of compressed data.
    Truncated,
}

impl StreamState {
    /// Whether no byte will ever follow. `last` says that a file will not grow.
    pub(crate) fn is_end(self, last: bool) -> bool {
        self == Self::Closed || (last && self == Self::EndOfFile)
    }
}

pub(crate) trait ByteStream: Send {
    /// Appends about `want` bytes or fewer. `last` says that the file will not grow.
    fn pull(&mut self, out: &mut Vec<u8>, want: usize, last: bool) -> io::Result<StreamState>;

    /// Moves past `count` bytes if that takes no reading, and says whether it did.
    fn jump(&mut self, _count: u64) -> bool {
        false
    }

    /// How many raw bytes were read.
    fn progress(&self) -> u64;
}

impl dyn ByteStream {
    /// Pulls until `buffer` holds `goal` bytes or the stream stops.
    pub(crate) fn fill(&mut self, buffer: &mut Vec<u8>, goal: usize, last: bool) -> io::Result<StreamState> {
        while buffer.len() < goal {
            match self.pull(buffer, goal - buffer.len(), last)? {
                StreamState::Data => {}
                stop => return Ok(stop),
            }
        }
        Ok(StreamState::Data)
    }
}

/// Undoes any compression.
pub(crate) fn decompressed(raw: Box<dyn ByteStream>) -> Box<dyn ByteStream> {
    TransformStream::over(raw, Box::new(decompressor))
}

/// Undoes any compression, passes over a hole at the start, and undoes any encoding other than UTF-8.
pub(crate) fn unpacked(
    raw: Box<dyn ByteStream>,
    format: TextFormat,
    encoding: Option<&'static Encoding>,
) -> Box<dyn ByteStream> {
    let plain =
        Box::new(HoleSkipper { inner: decompressed(raw), start: Some(Vec::new()), is_in_hole: false });
    // YSON strings are bytes, and binary YSON can look like UTF-16.
    if format == TextFormat::Yson {
        return plain;
    }
    TransformStream::over(plain, Box::new(move |head| Ok(transcoder(head, encoding))))
}

/// What a reader must undo, and so keep in memory and do again when it is opened midway.
pub(crate) enum Packing {
    None,
    Zstd,
    /// It is gzip, or text in an encoding other than UTF-8.
    Other,
}

impl Packing {
    pub(crate) fn of(head: &[u8], encoding: Option<&'static Encoding>) -> Self {
        match is_compressed(head) {
            true if !head.starts_with(GZIP_MAGIC) => Self::Zstd,
            false if transcoder(head, encoding).is_none() => Self::None,
            _ => Self::Other,
        }
    }
}

/// No text starts with this many NUL bytes, in any encoding.
pub(crate) const HOLE: [u8; 4] = [0; 4];

/// A writer that keeps its offset through a truncation leaves NUL bytes where the old rows were.
pub(crate) fn starts_with_hole(head: &[u8]) -> bool {
    head.starts_with(&HOLE)
}

struct HoleSkipper {
    inner: Box<dyn ByteStream>,
    /// The first bytes, until it is known that they are text.
    start: Option<Vec<u8>>,
    is_in_hole: bool,
}

impl ByteStream for HoleSkipper {
    fn pull(&mut self, out: &mut Vec<u8>, want: usize, last: bool) -> io::Result<StreamState> {
        while let Some(start) = &mut self.start {
            let state = self.inner.pull(start, if self.is_in_hole { CHUNK } else { want }, last)?;
            self.is_in_hole |= starts_with_hole(start);
            let zeros = start.iter().take_while(|&&byte| byte == 0).count();
            let is_over = zeros < start.len() || state.is_end(last);
            start.drain(..if self.is_in_hole { zeros } else { 0 });
            if is_over {
                out.append(start);
                self.start = None;
            }
            if is_over || state != StreamState::Data {
                return Ok(state);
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

trait Transform: Send {
    /// Returns how many bytes it took and how many it gave.
    fn run(&mut self, input: &[u8], output: &mut [u8]) -> io::Result<(usize, usize)>;

    /// What it means that the input stopped here, for the reason given. It may append last bytes.
    fn stop(&mut self, state: StreamState, last: bool, out: &mut Vec<u8>) -> StreamState;
}

type ChooseTransform = Box<dyn Fn(&[u8]) -> io::Result<Option<Box<dyn Transform>>> + Send>;

/// Applies the transform that the first bytes call for, if any.
struct TransformStream {
    inner: Box<dyn ByteStream>,
    /// This is `None` once the first bytes have come and the transform is chosen.
    choose: Option<ChooseTransform>,
    transform: Option<Box<dyn Transform>>,
    held: Vec<u8>,
    used: usize,
}

impl TransformStream {
    fn over(inner: Box<dyn ByteStream>, choose: ChooseTransform) -> Box<dyn ByteStream> {
        Box::new(Self { inner, choose: Some(choose), transform: None, held: Vec::new(), used: 0 })
    }
}

impl ByteStream for TransformStream {
    fn pull(&mut self, out: &mut Vec<u8>, want: usize, last: bool) -> io::Result<StreamState> {
        if let Some(choose) = &self.choose {
            let state = self.inner.fill(&mut self.held, 6, last)?;
            if state != StreamState::Data && !state.is_end(last) && !self.held.contains(&b'\n') {
                return Ok(state);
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
                return Ok(StreamState::Data);
            }
            if taken == 0 {
                self.held.drain(..std::mem::take(&mut self.used));
                let before = self.held.len();
                let state = self.inner.pull(&mut self.held, (want / 4).clamp(CHUNK / 64, CHUNK), last)?;
                if self.held.len() == before && state != StreamState::Data {
                    return Ok(if state == StreamState::Pending {
                        state
                    } else {
                        transform.stop(state, last, out)
                    });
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

/// The decoder is `None` between the members of a file.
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

    fn stop(&mut self, state: StreamState, _last: bool, _out: &mut Vec<u8>) -> StreamState {
        if self.0.is_none() { state } else { StreamState::Truncated }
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

    fn stop(&mut self, state: StreamState, _last: bool, _out: &mut Vec<u8>) -> StreamState {
        if self.whole { state } else { StreamState::Truncated }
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
    let encoding = Encoding::for_bom(head).map(|(marked, _)| marked).or(asked).or(unmarked)?;
    (encoding != UTF_8).then(|| Box::new(Transcoder(encoding.new_decoder_without_bom_handling())) as _)
}

/// Bytes that are not of the encoding become one that is not UTF-8, so that their row is refused.
struct Transcoder(encoding_rs::Decoder);

const NOT_UTF8: u8 = 0xff;

impl Transcoder {
    fn decode(&mut self, input: &[u8], output: &mut [u8], is_end: bool) -> (usize, usize) {
        let room = output.len() - 1;
        let (result, taken, given) =
            self.0.decode_to_utf8_without_replacement(input, &mut output[..room], is_end);
        output[given] = NOT_UTF8;
        (taken, given + usize::from(matches!(result, DecoderResult::Malformed(..))))
    }
}

impl Transform for Transcoder {
    fn run(&mut self, input: &[u8], output: &mut [u8]) -> io::Result<(usize, usize)> {
        Ok(self.decode(input, output, false))
    }

    fn stop(&mut self, state: StreamState, last: bool, out: &mut Vec<u8>) -> StreamState {
        if last {
            let mut rest = [0; 17];
            let (_, given) = self.decode(&[], &mut rest, true);
            out.extend_from_slice(&rest[..given]);
            // A decoder that has seen the end must not be used again.
            self.0 = self.0.encoding().new_decoder_without_bom_handling();
        }
        state
    }
}
