//! Standard output, named pipes and devices, whose reader sees rows as they are written.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::encoder::{EncodedParts, FileEncoder, PartRows};
use super::names::refuse_partitions;
use super::pipe::{OutputPipe, failure};
use crate::connector::file::FileOptions;
use crate::connector::output::{Delivery, Encoded, Encoder, OutputConnector, OutputContext, Staged};
use crate::error::Error;
use crate::format::{FileKind, Format, FormatWriter};
use crate::setting::Setting;

pub(in crate::connector) struct StreamSink {
    /// Standard output has none.
    path: Option<PathBuf>,
    format: Format,
    encoder: Arc<FileEncoder>,
    /// Whether the sink is staged only once, at the end of the run.
    once: bool,
    stopping: Arc<AtomicBool>,
    /// Opened late, since a named pipe waits for its reader and a refused run should print nothing.
    writer: Option<FormatWriter<OutputPipe>>,
}

impl StreamSink {
    pub(in crate::connector) fn open(
        path: Option<PathBuf>,
        mut kind: FileKind,
        options: &FileOptions,
        context: &OutputContext,
    ) -> Result<Box<dyn OutputConnector>, Error> {
        refuse_partitions(&context.name, "a pipe", options)?;
        let once = matches!(context.delivery, Delivery::Once | Delivery::Replace);
        match kind.format {
            Format::ArrowFile => kind.format = Format::ArrowStream,
            Format::Parquet if !once => {
                return Err(Error::Usage(format!(
                    "Parquet cannot be read before it ends, so with {state} or {follow} `{}` cannot go to a pipe \
                     as Parquet: choose jsonl, csv or arrow, or a directory",
                    context.name,
                    state = Setting::State,
                    follow = Setting::Follow
                )));
            }
            _ => {}
        }
        let encoder = FileEncoder::open(&context.name, kind, &context.schema, options)?;
        Ok(Box::new(Self {
            path,
            format: kind.format,
            encoder,
            once,
            stopping: Arc::clone(&context.run.is_stopping),
            writer: None,
        }))
    }

    fn take_writer(&mut self) -> io::Result<FormatWriter<OutputPipe>> {
        let open = || OutputPipe::open(self.path.clone(), Arc::clone(&self.stopping));
        self.writer.take().map_or_else(|| self.encoder.format.writer(open()?), Ok)
    }

    fn failed(&self, error: io::Error) -> Error {
        failure(self.path.as_deref(), error)
    }
}

impl OutputConnector for StreamSink {
    fn encoder(&self) -> Arc<dyn Encoder> {
        Arc::clone(&self.encoder) as _
    }

    fn recover(&mut self, _receipt: Option<&[u8]>) -> Result<(), Error> {
        Ok(())
    }

    fn takes_receipts(&self) -> bool {
        false
    }

    fn write(&mut self, encoded: Encoded) -> Result<(), Error> {
        let Some((_, PartRows::Encoded(chunk))) = EncodedParts::from(encoded).0.pop() else { return Ok(()) };
        let written = self.take_writer().and_then(|mut writer| {
            writer.write(chunk)?;
            writer.flush()?;
            Ok(writer)
        });
        self.writer = Some(written.map_err(|error| self.failed(error))?);
        Ok(())
    }

    fn stage(&mut self, _checkpoint: u64) -> Result<Option<Box<dyn Staged>>, Error> {
        if self.once {
            let finished = self.take_writer().and_then(|writer| writer.finish()?.flush());
            finished.map_err(|error| self.failed(error))?;
        }
        Ok(None)
    }

    fn is_live(&self) -> bool {
        self.format != Format::Parquet
    }

    fn wants_order(&self) -> bool {
        self.path.is_none() && matches!(self.format, Format::Text(_))
    }
}
