//! The bytes of one object, downloaded in ranges and ahead of their reader.
//!
//! How far ahead follows from how much the engine asks for at once, which shrinks as more objects are read side by
//! side. So memory is bounded for the input as a whole.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use bytes::Bytes;
use object_store::{GetOptions, ObjectMeta, ObjectStore};
use serde::{Deserialize, Serialize};

use super::object::InputObject;
use crate::connector::SourceContext;
use crate::connector::s3::client::Request;
use crate::connector::s3::failure::{FailureKind, RequestFailure};
use crate::format::{ByteRanges, ByteStream, Format, StreamState};
use crate::system::lock;

/// So many reads are downloaded ahead, in about so many requests.
const READS_AHEAD: u64 = 64;
const REQUESTS_AHEAD: u64 = 8;
/// Asking for less than this saves no time.
const SMALLEST_REQUEST: u64 = 64 << 10;
const LARGEST_REQUEST: u64 = 8 << 20;
/// Parquet up to this size is downloaded whole, which is quicker than asking for its parts in turn.
const WHOLE_TABLE: u64 = 512 << 10;
/// A row group is kept in memory whole if its wanted columns take at most this many times what is downloaded ahead.
const LARGEST_ROW_GROUP: u64 = 4;
const ROW_GROUPS_AHEAD: usize = 32;
const KEPT_BYTES: u64 = 64 << 20;

/// What tells an object from another under its key. This is stored in checkpoints.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct ObjectVersion {
    pub size: u64,
    /// Without its quotes, which not all servers give in listings.
    etag: Option<String>,
}

impl ObjectVersion {
    pub(super) fn of(object: &ObjectMeta) -> Self {
        Self {
            size: object.size,
            etag: object.e_tag.as_deref().map(|etag| etag.trim_matches('"').to_owned()),
        }
    }
}

pub(super) struct Download {
    range: Range<u64>,
    request: Mutex<Option<Request<Bytes>>>,
    bytes: OnceLock<Bytes>,
}

/// The engine looks at the start of each of many objects, closes it, and opens it again when its turn comes. This
/// spares downloading that start twice.
#[derive(Default)]
pub(super) struct KeptDownloads(Mutex<(u64, DownloadsByObject)>);

type DownloadsByObject = HashMap<(String, ObjectVersion), Vec<Arc<Download>>>;

pub(super) struct ObjectBytes {
    /// A copy, since the listing counts references to the original to learn when its address is free.
    object: InputObject,
    context: SourceContext,
    state: Mutex<DownloadState>,
}

#[derive(Default)]
struct DownloadState {
    /// By their starts. They do not overlap, and each lasts as long as something holds it.
    all: BTreeMap<u64, Weak<Download>>,
    /// Holds those that reads have asked for, oldest first.
    recent: VecDeque<Arc<Download>>,
    /// Where the wanted columns of this row group and of the next ones lie, and what holds them.
    row_groups: Vec<Vec<Range<u64>>>,
    planned: Vec<Arc<Download>>,
    failure: Option<RequestFailure>,
}

impl ObjectBytes {
    pub(super) fn open(object: &InputObject, context: &SourceContext) -> Arc<Self> {
        let recent = VecDeque::from(object.kept.take(&(object.url(), object.version.clone())));
        let all = recent.iter().map(|download| (download.range.start, Arc::downgrade(download))).collect();
        let state = Mutex::new(DownloadState { all, recent, ..DownloadState::default() });
        let bytes = Self { object: object.clone(), context: context.clone(), state };
        if object.format == Format::Parquet {
            // Both ends say whether it is Parquet, and the footer is at the last.
            let (mut state, size) = (lock(&bytes.state), object.version.size);
            let footer = if size <= WHOLE_TABLE { 0 } else { size - SMALLEST_REQUEST };
            state.planned = bytes.cover(&mut state, footer..size, 0, LARGEST_REQUEST);
            let start = bytes.cover(&mut state, 0..4, 0, LARGEST_REQUEST);
            state.planned.extend(start);
        }
        Arc::new(bytes)
    }

    /// The reason why a read has failed, if one has.
    pub(super) fn take_failure(&self) -> Option<RequestFailure> {
        lock(&self.state).failure.take()
    }

    /// Waits for all that the last piece will read when it is decoded, unless that is too much to hold.
    pub(super) fn hold_row_group(&self) -> io::Result<Option<Vec<Arc<Download>>>> {
        let held = self.download_row_groups(&mut lock(&self.state));
        held.iter().flatten().try_for_each(|download| self.wait(download).map(drop))?;
        Ok(held)
    }

    fn ahead(&self) -> u64 {
        (self.context.wanted_bytes() as u64 * READS_AHEAD)
            .clamp(SMALLEST_REQUEST, LARGEST_REQUEST * REQUESTS_AHEAD)
    }

    fn request_bytes(&self) -> u64 {
        (self.ahead() / REQUESTS_AHEAD).max(SMALLEST_REQUEST)
    }

    /// Starts on the row groups that fit, and returns the downloads of the first if it does.
    fn download_row_groups(&self, state: &mut DownloadState) -> Option<Vec<Arc<Download>>> {
        let (groups, ahead, most) =
            (std::mem::take(&mut state.row_groups), self.ahead(), self.request_bytes());
        let (mut planned, mut first, mut total) = (Vec::new(), groups.is_empty().then(Vec::new), 0);
        for (index, columns) in groups.iter().enumerate() {
            let bytes: u64 = columns.iter().map(length).sum();
            total += bytes;
            // The second is always wanted, so that it arrives while the first is decoded.
            if bytes > LARGEST_ROW_GROUP * ahead || (index > 1 && total > ahead) {
                break;
            }
            planned
                .extend(columns.iter().flat_map(|it| self.cover(state, it.clone(), SMALLEST_REQUEST, most)));
            first.get_or_insert_with(|| planned.clone());
        }
        (state.row_groups, state.planned) = (groups, planned);
        first
    }

    /// The downloads that hold `range`, in order. It starts the missing ones, each of `least` to `most` bytes if
    /// there is room.
    fn cover(
        &self,
        state: &mut DownloadState,
        range: Range<u64>,
        least: u64,
        most: u64,
    ) -> Vec<Arc<Download>> {
        let (mut downloads, mut at) = (Vec::new(), range.start);
        while at < range.end.min(self.object.version.size) {
            let before = state.all.range(..=at).next_back().and_then(|(_, download)| download.upgrade());
            let download = before.filter(|download| at < download.range.end).unwrap_or_else(|| {
                state.all.retain(|_, download| download.strong_count() > 0);
                let limit =
                    state.all.range(at + 1..).next().map_or(self.object.version.size, |(&start, _)| start);
                let range = at..range.end.clamp(at + least, at + most).min(limit);
                let request = Mutex::new(Some(self.request(range.clone())));
                let download = Arc::new(Download { range, request, bytes: OnceLock::new() });
                state.all.insert(at, Arc::downgrade(&download));
                download
            });
            at = download.range.end;
            downloads.push(download);
        }
        downloads
    }

    fn request(&self, range: Range<u64>) -> Request<Bytes> {
        let (key, version) = (self.object.key.clone(), self.object.version.clone());
        self.object.bucket.start(|store| async move {
            let options = GetOptions { range: Some(range.into()), ..GetOptions::default() };
            let answer = store.get_opts(&key, options).await?;
            // `If-Match` would not do: some servers ignore it, and some then give one answer for gone and replaced.
            if ObjectVersion::of(&answer.meta) != version {
                return Err(RequestFailure::new(FailureKind::OtherObject, "it was replaced"));
            }
            let (expected, bytes) = (length(&answer.range), answer.bytes().await?);
            match bytes.len() as u64 == expected {
                true => Ok(bytes),
                false => Err(RequestFailure::new(FailureKind::Outage, "the server's answer stops short")),
            }
        })
    }

    fn wait<'a>(&self, download: &'a Download) -> io::Result<&'a Bytes> {
        let mut request = lock(&download.request);
        if let Some(bytes) = download.bytes.get() {
            return Ok(bytes);
        }
        let attempt = || request.take().unwrap_or_else(|| self.request(download.range.clone())).wait();
        match self.object.bucket.persist(&|attempt| self.context.retry(attempt), attempt) {
            Ok(bytes) => Ok(download.bytes.get_or_init(|| bytes)),
            Err(failure) => Err(io::Error::other(lock(&self.state).failure.insert(failure).to_string())),
        }
    }

    /// The downloads that hold what the object has of `wanted`.
    fn downloads_of(&self, wanted: Range<u64>) -> impl Iterator<Item = Arc<Download>> {
        let (ahead, step, mut state) = (self.ahead(), self.request_bytes(), lock(&self.state));
        // Parquet is read by columns, and all other formats from start to end.
        // A first look starts nothing that it will not wait for, since a cancelled request costs its connection.
        let beyond = if self.object.format == Format::Parquet { 0 } else { ahead - SMALLEST_REQUEST };
        let end = wanted.end.max(wanted.start.saturating_add(beyond));
        let downloads =
            self.cover(&mut state, wanted.start..end, step, length(&wanted).clamp(step, LARGEST_REQUEST));
        state.recent.extend(downloads.iter().filter(|it| Arc::strong_count(it) == 1).cloned());
        let mut bytes = size_of_all(&state.recent);
        let is_needed = |oldest: &Arc<Download>| downloads.iter().any(|it| Arc::ptr_eq(it, oldest));
        while let Some(oldest) =
            state.recent.pop_front_if(|oldest| bytes > ahead + step && !is_needed(oldest))
        {
            bytes -= length(&oldest.range);
        }
        downloads.into_iter().take_while(move |download| download.range.start < wanted.end)
    }

    /// Waits for a download, and gives its bytes from `offset` on, or else all.
    fn bytes_from<'a>(&self, download: &'a Download, offset: u64) -> io::Result<&'a [u8]> {
        Ok(&self.wait(download)?[offset.saturating_sub(download.range.start) as usize..])
    }

    fn append(&self, offset: u64, most: usize, out: &mut Vec<u8>) -> io::Result<()> {
        let wanted = offset..offset.saturating_add(most as u64).min(self.object.version.size);
        let end = out.len() + length(&wanted) as usize;
        out.reserve_exact(end - out.len());
        for download in self.downloads_of(wanted) {
            let bytes = self.bytes_from(&download, offset)?;
            out.extend_from_slice(&bytes[..bytes.len().min(end - out.len())]);
        }
        Ok(())
    }
}

impl Drop for ObjectBytes {
    fn drop(&mut self) {
        // So little is asked for only by the engine's first look.
        if self.ahead() == SMALLEST_REQUEST {
            let all = lock(&self.state).all.values().filter_map(Weak::upgrade).collect();
            self.object.kept.put((self.object.url(), self.object.version.clone()), all);
        }
    }
}

impl ByteRanges for ObjectBytes {
    /// It stops at the end of a download, since a buffered reader asks for more than the column that it reads.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let Some(download) = self.downloads_of(offset..offset.saturating_add(1)).next() else { return Ok(0) };
        io::Read::read(&mut self.bytes_from(&download, offset)?, buffer)
    }

    fn bytes_at(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.append(offset, length, &mut bytes).map(|()| bytes)
    }

    fn shared_at(&self, offset: u64, length: usize) -> io::Result<Bytes> {
        let end = offset.saturating_add(length as u64).min(self.object.version.size);
        match self.downloads_of(offset..end).next().filter(|first| end <= first.range.end) {
            Some(only) => {
                let start = only.range.start;
                Ok(self.wait(&only)?.slice((offset - start) as usize..(end - start) as usize))
            }
            None => self.bytes_at(offset, length).map(Bytes::from),
        }
    }

    /// [`Self::begin_row_group`] says more.
    fn fetch(&self, _bytes: Range<u64>) {}

    fn begin_row_group(&self, groups: &mut dyn Iterator<Item = Vec<Range<u64>>>) {
        let mut state = lock(&self.state);
        state.row_groups = groups.take(ROW_GROUPS_AHEAD).map(joined).collect();
        self.download_row_groups(&mut state);
    }
}

/// Makes one range of those that lie close together.
fn joined(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let is_close = next.start < last.end + SMALLEST_REQUEST;
        if is_close {
            last.end = last.end.max(next.end);
        }
        is_close
    });
    ranges
}

fn length(range: &Range<u64>) -> u64 {
    range.end.saturating_sub(range.start)
}

fn size_of_all<'a>(downloads: impl IntoIterator<Item = &'a Arc<Download>>) -> u64 {
    downloads.into_iter().map(|download| length(&download.range)).sum()
}

impl KeptDownloads {
    fn put(&self, object: (String, ObjectVersion), mut downloads: Vec<Arc<Download>>) {
        downloads.retain(|download| download.bytes.get().is_some());
        let (total, all) = &mut *lock(&self.0);
        if *total < KEPT_BYTES && !all.contains_key(&object) {
            *total += size_of_all(&downloads);
            all.insert(object, downloads);
        }
    }

    fn take(&self, object: &(String, ObjectVersion)) -> Vec<Arc<Download>> {
        let (total, all) = &mut *lock(&self.0);
        let downloads = all.remove(object).unwrap_or_default();
        *total -= size_of_all(&downloads);
        downloads
    }
}

pub(super) struct ObjectStream {
    pub bytes: Arc<ObjectBytes>,
    pub offset: u64,
}

impl ByteStream for ObjectStream {
    fn pull(&mut self, out: &mut Vec<u8>, want: usize, _last: bool) -> io::Result<StreamState> {
        let start = out.len();
        self.bytes.append(self.offset, want, out)?;
        self.offset += (out.len() - start) as u64;
        Ok(if out.len() - start < want { StreamState::EndOfFile } else { StreamState::Data })
    }

    fn jump(&mut self, count: u64) -> bool {
        self.offset += count;
        lock(&self.bytes.state).recent.retain(|download| self.offset < download.range.end);
        true
    }

    fn progress(&self) -> u64 {
        self.offset
    }
}
