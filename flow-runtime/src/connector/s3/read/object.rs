//! One object as a source.

use std::sync::Arc;

use arrow::array::RecordBatch;
use object_store::path::Path as Key;
use serde::{Deserialize, Serialize};

use super::ranges::{KeptDownloads, ObjectBytes, ObjectStream, ObjectVersion};
use crate::connector::file::read::cursor::FileCursor;
use crate::connector::file::read::gone_unread;
use crate::connector::file::read::table::TableChunker;
use crate::connector::file::read::text::{TextChunker, TextRead};
use crate::connector::input::{Decoded, Origin, Piece};
use crate::connector::s3::client::Bucket;
use crate::connector::s3::failure::FailureKind;
use crate::connector::{
    BoxError, DecodedRows, Next, RejectedRow, RowOrigin, Source, SourceContext, SourceRows,
};
use crate::error::Error;
use crate::format::{Format, RangeReader, ReadRequest};
use crate::setting::Setting;

/// An object as it was listed.
#[derive(Clone)]
pub(super) struct InputObject {
    pub bucket: Arc<Bucket>,
    pub key: Key,
    pub version: ObjectVersion,
    pub format: Format,
    pub wanted: Arc<ReadRequest>,
    pub kept: Arc<KeptDownloads>,
}

impl InputObject {
    pub(super) fn url(&self) -> String {
        self.bucket.url(self.key.as_ref())
    }
}

/// This is stored in checkpoints.
#[derive(Serialize, Deserialize)]
pub(super) struct ObjectPosition {
    pub version: ObjectVersion,
    cursor: FileCursor,
}

impl ObjectPosition {
    pub(super) fn is_end(&self) -> bool {
        self.cursor.done
    }
}

pub(super) struct ObjectSource {
    object: Arc<InputObject>,
    url: String,
    /// The end of the last read. There is none before the first.
    cursor: Option<FileCursor>,
    bytes: Option<Arc<ObjectBytes>>,
    chunker: Option<ObjectChunker>,
}

type PieceAndEnd = (Box<dyn Piece>, FileCursor);

enum ObjectChunker {
    Text(Box<TextChunker>),
    Table(Box<TableChunker>),
}

impl ObjectSource {
    pub(super) fn new(object: &Arc<InputObject>) -> Self {
        Self { object: object.clone(), url: object.url(), cursor: None, bytes: None, chunker: None }
    }

    fn rows(&mut self, rows: SourceRows, cursor: FileCursor) -> Next<ObjectPosition> {
        let cursor = self.cursor.insert(cursor.without_names()).clone();
        Next::Rows(rows, ObjectPosition { version: self.object.version.clone(), cursor })
    }

    fn open_chunker(&self, bytes: Arc<ObjectBytes>) -> Result<Option<ObjectChunker>, Error> {
        let InputObject { version, format, wanted, .. } = &*self.object;
        let from = FileCursor { path: self.url.clone(), ..self.cursor.clone().unwrap_or_default() };
        if let Format::Text(format) = *format {
            let stream = Box::new(ObjectStream { bytes, offset: 0 });
            // The version tells whether the object has changed, so no checksum of all that is read is needed.
            let chunker = TextChunker::new(stream, format, wanted.clone(), from, false);
            return Ok(Some(ObjectChunker::Text(chunker.into())));
        }
        let file = RangeReader { bytes, size: version.size, offset: 0 };
        Ok(TableChunker::of_bytes(file, *format, wanted, from, true)?
            .map(|it| ObjectChunker::Table(it.into())))
    }

    fn cut(&mut self, wanted: usize) -> Result<Option<PieceAndEnd>, Error> {
        let with_end = |end: FileCursor, piece: Box<dyn Piece>| (piece, end);
        Ok(match &mut self.chunker {
            None => None,
            Some(ObjectChunker::Table(chunker)) => chunker
                .step(table_bytes(self.object.format, wanted))?
                .map(|piece| with_end(piece.end.clone(), piece)),
            Some(ObjectChunker::Text(chunker)) => match chunker.step(wanted, true, self.url.clone(), None)? {
                TextRead::Piece(piece) => Some(with_end(piece.end.clone(), piece)),
                TextRead::Pending | TextRead::CaughtUp { .. } => None,
            },
        })
    }

    fn read_piece(&mut self, context: &SourceContext) -> Result<Option<(SourceRows, FileCursor)>, Error> {
        let bytes = self.bytes.get_or_insert_with(|| ObjectBytes::open(&self.object, context)).clone();
        if self.chunker.is_none() {
            self.chunker = self.open_chunker(bytes.clone())?;
        }
        let Some((piece, end)) = self.cut(context.wanted_bytes())? else { return Ok(None) };
        let held = bytes.hold_row_group().map_err(Error::io("read", self.url.as_ref()))?;
        // A worker must never wait for the network, so a piece whose bytes are not all here is decoded on this thread.
        let rows = if let Some(held) = held {
            SourceRows::deferred(move || {
                let decoded = piece.decode();
                drop(held);
                Ok(decoded?.into_iter().map(public_form).collect())
            })
        } else {
            let decoded = piece.decode()?;
            SourceRows::deferred(|| Ok(decoded.into_iter().map(public_form).collect()))
        };
        Ok(Some((rows, end)))
    }

    /// A format takes a failed download for damage, so the failure itself is the better error.
    fn explain(&self, error: Error) -> Error {
        match self.bytes.as_ref().and_then(|bytes| bytes.take_failure()) {
            None => error,
            Some(failure) if failure.kind == FailureKind::NoObject => gone_unread(self.url.as_ref()),
            Some(failure) if failure.kind == FailureKind::OtherObject => replaced(&self.url),
            Some(failure) => self.object.bucket.cannot("read", self.object.key.as_ref())(failure),
        }
    }

    /// A read that only moves the position. It has the columns, for an input whose objects have no rows.
    fn no_rows(&self) -> SourceRows {
        let wanted = &self.object.wanted;
        let schema = wanted.schema.clone().or_else(|| wanted.found_columns()).unwrap_or_default();
        let mut rows = DecodedRows::new(RecordBatch::new_empty(schema.to_stored_arrow()), |_| String::new());
        rows.progress = if self.cursor.is_some() { self.object.version.size } else { 0 };
        SourceRows::deferred(|| Ok(vec![rows]))
    }
}

impl Source for ObjectSource {
    type Position = ObjectPosition;

    fn open(&mut self, from: Option<ObjectPosition>, _: &SourceContext) -> Result<(), BoxError> {
        if from.as_ref().is_some_and(|from| from.version != self.object.version) {
            return Err(replaced(&self.url).into());
        }
        self.cursor = from.map(|from| from.cursor);
        Ok(())
    }

    fn read(&mut self, context: &SourceContext) -> Result<Next<ObjectPosition>, BoxError> {
        let cursor = match &self.cursor {
            // A checkpoint among the first rows then has a position before them, which names the version.
            None => return Ok(self.rows(self.no_rows(), FileCursor::default())),
            Some(cursor) if cursor.done => return Ok(Next::End),
            Some(cursor) => cursor.clone(),
        };
        Ok(match self.read_piece(context).map_err(|error| self.explain(error))? {
            Some((rows, end)) => self.rows(rows, end),
            None => self.rows(self.no_rows(), FileCursor { done: true, ..cursor }),
        })
    }
}

/// How much of a table to take as one piece. Pieces of one Parquet row group wait for each other while a page is
/// unpacked, and some writers make a whole column one page. The row group is in memory anyway, so an object that is read
/// at full pace gives pieces that hold most row groups whole.
fn table_bytes(format: Format, wanted: usize) -> usize {
    const FULL_PACE: usize = 512 << 10;
    const ROW_GROUP_BYTES: usize = 12 << 20;
    if format == Format::Parquet && wanted >= FULL_PACE { wanted.max(ROW_GROUP_BYTES) } else { wanted }
}

fn public_form(Decoded { batch, rejects, origin }: Decoded) -> DecodedRows {
    let (progress, skipped_lines) = (origin.weight(), origin.skipped_lines(0..batch.num_rows()));
    let rejects = rejects.into_iter().map(|bad| RejectedRow {
        before_row: bad.before_row,
        location: bad.location.to_string(),
        reason: bad.reason,
        raw: bad.raw,
    });
    let rows = DecodedRows::new(batch, ObjectOrigin(origin));
    DecodedRows { rejects: rejects.collect(), progress, skipped_lines, ..rows }
}

struct ObjectOrigin(Arc<dyn Origin>);

impl RowOrigin for ObjectOrigin {
    fn locate(&self, row: usize) -> String {
        self.0.locate(row).to_string()
    }

    fn raw(&self, row: usize) -> Option<Vec<u8>> {
        self.0.raw(row)
    }
}

pub(super) fn replaced(url: &str) -> Error {
    let message = format!(
        "{url} was replaced after it was listed: restore it; or else move it to a new key, where it is read from its \
         start, and run with {} {url} to go on without the old one's other rows",
        Setting::Drop
    );
    Error::connector(url, message)
}
