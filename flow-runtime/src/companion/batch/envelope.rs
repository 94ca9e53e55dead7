//! What a handler can ask about a request's row besides its columns.

use arrow::array::RecordBatch;

use crate::companion::columns::WireRowDecoder;
use crate::companion::job::JobBinding;
use crate::companion::wire::batch::InputHeader;
use crate::error::ErrorLocation;
use crate::operator::Envelope;

pub(super) struct WireEnvelope<'a> {
    pub binding: &'a JobBinding,
    pub headers: &'a [InputHeader<'a>],
}

impl Envelope for WireEnvelope<'_> {
    fn id(&self, row: usize) -> String {
        let id = self.headers[row].id;
        // Replacing bad bytes could make two ids equal.
        str::from_utf8(id).map_or_else(|_| id.escape_ascii().to_string(), str::to_owned)
    }

    fn system_time(&self, row: usize) -> u64 {
        self.headers[row].system_time
    }

    /// A key that does not fit the schema, as a source's does not, has no columns.
    fn key(&self, row: usize) -> RecordBatch {
        self.binding.key_decoder.decode(&[self.headers[row].key]).unwrap_or_else(|_| {
            WireRowDecoder::new(&Default::default(), None)
                .decode(&[&[]])
                .expect("no bytes are a row of no columns")
        })
    }

    fn locate(&self, row: usize) -> Option<ErrorLocation> {
        Some(locate(&self.headers[row]).into())
    }
}

pub(super) fn locate(header: &InputHeader<'_>) -> String {
    format!("the message {}", header.id.escape_ascii())
}
