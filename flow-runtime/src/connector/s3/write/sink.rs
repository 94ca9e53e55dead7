//! The sink of one object, or of a prefix with parts.

use std::fs::File;

use super::publish::{Publisher, SpoolReceipt};
use super::spool::SpoolStore;
use super::upload::check_writable;
use crate::connector::file::path::FileLocation;
use crate::connector::file::write::encoder::{EncodedParts, FileEncoder};
use crate::connector::file::write::names::{
    PartNames, check_one_file, export_name, glob_as_output, sample_part_name,
};
use crate::connector::file::write::parts::{PartStore, PartWriter};
use crate::connector::output::Encoder;
use crate::connector::s3::client::Bucket;
use crate::connector::s3::location::S3Location;
use crate::connector::{BoxError, Delivery, FileOptions, Sink, SinkContext, SinkEncoder};
use crate::error::Error;

pub(super) struct S3Sink {
    location: S3Location,
    options: FileOptions,
    opened: Option<OpenedOutput>,
}

struct OpenedOutput {
    publisher: Publisher,
    /// Only a prefix has them.
    names: Option<PartNames>,
    parts: PartWriter<SpoolStore>,
    /// How many times objects were prepared.
    prepared: u64,
    /// The spool that was prepared last, which may have no name to be opened by.
    spool: Option<File>,
}

impl S3Sink {
    pub(super) fn new(location: &S3Location, options: &FileOptions) -> Self {
        Self { location: location.clone(), options: options.clone(), opened: None }
    }

    fn opened(&mut self) -> &mut OpenedOutput {
        self.opened.as_mut().expect("a sink is opened first")
    }
}

impl Sink for S3Sink {
    type Rows = EncodedParts;
    type Receipt = SpoolReceipt;

    fn open(&mut self, context: &SinkContext) -> Result<SinkEncoder<EncodedParts>, BoxError> {
        let opened = self.opened.insert(OpenedOutput::open(&self.location, &self.options, context)?);
        let (encoder, size) = (opened.parts.encoder.clone(), opened.parts.encoder.batch_size());
        Ok(SinkEncoder::new(move |batches| Ok(encoder.encode_parts(batches)?))
            .gathering(size.rows, size.bytes))
    }

    fn recover(&mut self, receipt: Option<SpoolReceipt>) -> Result<(), BoxError> {
        let opened = self.opened();
        receipt.as_ref().map_or(Ok(()), |receipt| opened.publish(receipt))?;
        opened.parts.store.remove_all_but(receipt.as_ref().map(|receipt| &*receipt.spool));
        Ok(())
    }

    fn write(&mut self, rows: EncodedParts) -> Result<(), BoxError> {
        Ok(self.opened().parts.write(rows)?)
    }

    fn prepare(&mut self, checkpoint: u64) -> Result<SpoolReceipt, BoxError> {
        Ok(self.opened().prepare(checkpoint)?)
    }

    fn commit(&mut self, receipt: SpoolReceipt) -> Result<(), BoxError> {
        Ok(self.opened().publish(&receipt)?)
    }
}

impl OpenedOutput {
    fn open(location: &S3Location, options: &FileOptions, context: &SinkContext) -> Result<Self, Error> {
        let (place, name, delivery) = (location.to_string(), context.name(), context.delivery());
        let (mut key, mut kind, mut names) = (location.key.clone(), location.kind_in_prefix(), None);
        if key.contains('*') {
            return Err(glob_as_output(&place));
        } else if !location.is_prefix() {
            check_one_file(name, place.as_ref(), location.forced, delivery, options)?;
            kind = FileLocation { path: place.clone().into(), forced: location.forced }.kind_of_file()?;
        } else if *delivery == Delivery::Replace {
            key += &export_name(name, kind);
        } else {
            names = Some(PartNames::new(kind, delivery, options));
        }
        let encoder = FileEncoder::open(name, kind, context.schema(), options)?;
        let mut parts =
            PartWriter::new(encoder, SpoolStore::new(context.directory(), place.clone(), key.len()));
        let bucket =
            Bucket::new(&location.bucket, matches!(delivery, Delivery::Durable { checkpoint: 1.., .. }))?;
        if let Some(names) = &names {
            bucket.list(&key, &|attempt| context.retry(attempt), |object| {
                let below = object.location.as_ref().strip_prefix(&key).filter(|_| object.size > 0);
                below.map_or(Ok(()), |path| names.check_existing(&place, path))
            })?;
        }
        let publisher = Publisher { bucket, context: context.clone(), key, replaces: names.is_none() };
        let sample = if names.is_some() { sample_part_name(kind) } else { String::new() };
        publisher.request("write", &sample, check_writable)?;
        if matches!(delivery, Delivery::Once | Delivery::Replace) {
            parts.begin_empty()?;
        }
        Ok(Self { publisher, names, parts, prepared: 0, spool: None })
    }

    fn prepare(&mut self, checkpoint: u64) -> Result<SpoolReceipt, Error> {
        let (parts, store) = (self.parts.finish()?, &mut self.parts.store);
        let finished = store.finish().map_err(|error| store.cannot_write(error))?;
        let Some((spool, file)) = finished else { return Ok(SpoolReceipt::default()) };
        // No checkpoint holds an earlier receipt any more.
        store.remove_all_but(Some(&spool));
        (self.spool, self.prepared) = (Some(file), self.prepared + 1);
        let is_durable = matches!(self.publisher.context.delivery(), Delivery::Durable { .. });
        let number = if is_durable { checkpoint } else { self.prepared };
        let objects = parts.into_iter().map(|part| {
            (
                self.names.as_ref().map(|names| names.path(number, &part)).unwrap_or_default(),
                part.file.extents,
            )
        });
        Ok(SpoolReceipt { spool, objects: objects.collect() })
    }

    fn publish(&mut self, receipt: &SpoolReceipt) -> Result<(), Error> {
        let path = |extension| self.parts.store.path(&receipt.spool, extension);
        let (rows, log) = (path("rows"), path("sent"));
        match (self.spool.take(), rows.zip(log)) {
            _ if receipt.objects.is_empty() => Ok(()),
            (spool, Some((rows, log))) => self.publisher.publish_committed(receipt, spool, &rows, &log),
            (spool, None) => {
                self.publisher.publish_all_or_none(receipt, spool.expect("a commit follows its prepare"))
            }
        }
    }
}
