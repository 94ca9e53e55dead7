//! Files, directories and streams as a sink.

mod directory;
mod encoder;
mod file;
mod hidden;
mod parquet;
mod pipe;
mod receipt;
mod stream;
#[cfg(test)]
mod tests;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use self::directory::Directory;
use self::encoder::Codec;
use self::file::{FileSink, Target};
use self::pipe::Pipe;
pub(crate) use self::pipe::stop_waiting_for_pipes;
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
            (kind, Target::File(link_target(&path.join(format!("{name}.{}", kind.extension())))))
        }
        (Delivery::Once | Delivery::Replace, false) => {
            (place.kind_of_file()?, Target::File(link_target(path)))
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

/// Writes a small document, such as the summary, to a file or a pipe, or with no place to standard output.
pub(crate) fn write_document(place: Option<&Files>, bytes: &[u8]) -> Result<(), Error> {
    if let Some(file) = place.filter(|place| !place.is_stream()) {
        return file::replace_file(&link_target(&file.path), bytes);
    }
    let path = place.map(|place| place.path.as_path());
    let written = Pipe::open(path.map(Path::to_owned)).and_then(|mut pipe| pipe.write_all(bytes));
    written.map_err(|error| pipe::failure(path, error))
}

/// Renaming over a link would replace the link, and leave its target stale.
fn link_target(path: &Path) -> PathBuf {
    if path.is_symlink() { resolve(path) } else { path.to_owned() }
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
