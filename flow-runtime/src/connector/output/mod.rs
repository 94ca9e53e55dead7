//! Files, directories and streams as a sink.

mod directory;
mod encoder;
mod file;
mod parquet;
mod stream;

use std::io;

use self::directory::Directory;
use self::encoder::Codec;
use self::file::{FileSink, Target};
use self::stream::StreamSink;
use super::FileOptions;
use super::clash::resolve;
use super::format::Kind;
use super::place::Files;
use super::sink::{Delivery, Sink, SinkContext};
use crate::error::Error;

pub(super) fn open_standard_output(
    kind: Kind,
    options: &FileOptions,
    context: &SinkContext,
) -> Result<Box<dyn Sink>, Error> {
    StreamSink::open(None, kind, options, context)
}

pub(super) fn open_files(
    place: &Files,
    options: &FileOptions,
    context: SinkContext,
) -> Result<Box<dyn Sink>, Error> {
    if place.is_stream() {
        return StreamSink::open(Some(place.path.clone()), place.kind_of_file()?, options, &context);
    }
    let path = &place.path;
    if path.ancestors().any(|part| {
        !part.exists() && part.file_name().is_some_and(|name| name.as_encoded_bytes().contains(&b'*'))
    }) {
        return Err(Error::Usage(format!(
            "{} is a glob, and an output is one file or a directory, such as csv:out/",
            path.display()
        )));
    }
    let (kind, target) = match (&context.delivery, place.is_directory()) {
        (Delivery::Replace, true) => {
            let kind = kind_in_directory(place);
            let name = context.name.trim_start_matches(['/', '.', '_']).replace(['/', '\\'], "-");
            (kind, Target::File(path.join(format!("{name}.{}", kind.extension()))))
        }
        (Delivery::Once | Delivery::Replace, false) => {
            // Renaming over a link would replace the link, and leave its target stale.
            let path = if path.is_symlink() { resolve(path) } else { path.clone() };
            (place.kind_of_file()?, Target::File(path))
        }
        (delivery, true) => {
            let kind = kind_in_directory(place);
            (kind, Target::Directory(Directory::open(path, kind, delivery)?))
        }
        (delivery, false) => {
            let option = if matches!(delivery, Delivery::Rolling) { "--follow" } else { "--state" };
            let kind = place.forced.or_else(|| Kind::of_path(path)).unwrap_or(Kind::PARQUET);
            return Err(Error::Usage(format!(
                "with {option}, `{}` is written as a series of files, so {} must be a directory: write {}:{}/",
                context.name,
                path.display(),
                kind.extension(),
                path.with_extension("").display(),
            )));
        }
    };
    FileSink::open(target, Codec::new(kind, &context.schema, options)?, context)
}

fn kind_in_directory(place: &Files) -> Kind {
    place.forced.unwrap_or(Kind::PARQUET)
}

/// A name such as those that an output directory gets.
pub(super) fn sample_file_name(place: &Files) -> String {
    directory::file_name(1, None, kind_in_directory(place))
}

/// The error of the system, if that is what a library's error wraps.
fn into_io(error: impl std::error::Error + Send + Sync + 'static) -> io::Error {
    let mut causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    match causes.find_map(|cause| cause.downcast_ref::<io::Error>()) {
        Some(cause) => io::Error::new(cause.kind(), cause.to_string()),
        None => io::Error::other(error),
    }
}
