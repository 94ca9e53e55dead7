//! Files, directories and streams as a sink.

mod directory;
mod encoder;
mod file;
mod hidden;
mod pipe;
mod receipt;
mod stream;
#[cfg(test)]
mod tests;

use std::io::Write;
use std::path::{Path, PathBuf};

use self::directory::OutputDirectory;
use self::encoder::open_encoder;
use self::file::{FileSink, OutputTarget};
use self::pipe::OutputPipe;
pub(crate) use self::pipe::stop_waiting_for_pipes;
use self::stream::StreamSink;
use super::FileOptions;
use super::path::{FileLocation, resolve};
use crate::connector::output::{Delivery, OutputConnector, OutputContext};
use crate::error::Error;
use crate::format::FileKind;
use crate::setting::Setting;

pub(crate) fn open_standard_output(
    kind: FileKind,
    options: &FileOptions,
    context: &OutputContext,
) -> Result<Box<dyn OutputConnector>, Error> {
    StreamSink::open(None, kind, options, context)
}

pub(crate) fn open_files(
    location: &FileLocation,
    options: &FileOptions,
    context: OutputContext,
) -> Result<Box<dyn OutputConnector>, Error> {
    if location.is_stream() {
        return StreamSink::open(Some(location.path.clone()), location.kind_of_file()?, options, &context);
    }
    let path = &location.path;
    if path.ancestors().any(|part| {
        !part.exists() && part.file_name().is_some_and(|name| name.as_encoded_bytes().contains(&b'*'))
    }) {
        return Err(Error::Usage(format!(
            "{} is a glob, and an output is one file or a directory, such as csv:out/",
            path.display()
        )));
    }
    let (kind, target) = match (&context.delivery, location.is_directory()) {
        (Delivery::Replace, true) => {
            let kind = kind_in_directory(location);
            let name = context.name.trim_start_matches(['/', '.', '_']).replace(['/', '\\'], "-");
            (kind, OutputTarget::File(link_target(&path.join(format!("{name}.{}", kind.extension())))))
        }
        (Delivery::Once | Delivery::Replace, false) => {
            (location.kind_of_file()?, OutputTarget::File(link_target(path)))
        }
        (delivery, true) => {
            let kind = kind_in_directory(location);
            (kind, OutputTarget::Directory(OutputDirectory::open(path, kind, delivery)?))
        }
        (delivery, false) => {
            let option = if matches!(delivery, Delivery::Rolling) { Setting::Follow } else { Setting::State };
            let kind = location.forced.or_else(|| FileKind::of_path(path)).unwrap_or(FileKind::PARQUET);
            return Err(Error::Usage(format!(
                "with {option}, `{}` is written as a series of files, so {} must be a directory: write {}:{}/",
                context.name,
                path.display(),
                kind.extension(),
                path.with_extension("").display(),
            )));
        }
    };
    FileSink::open(target, open_encoder(kind, &context.schema, options)?, context)
}

/// Writes a small document, such as the summary, to a file or a pipe. `None` stands for standard output.
pub(crate) fn write_document(location: Option<&FileLocation>, bytes: &[u8]) -> Result<(), Error> {
    if let Some(file) = location.filter(|location| !location.is_stream()) {
        return file::replace_file(&link_target(&file.path), bytes);
    }
    let path = location.map(|location| location.path.as_path());
    let written = OutputPipe::open(path.map(Path::to_owned)).and_then(|mut pipe| pipe.write_all(bytes));
    written.map_err(|error| pipe::failure(path, error))
}

/// Renaming over a link would replace the link, and leave its target stale.
fn link_target(path: &Path) -> PathBuf {
    if path.is_symlink() { resolve(path) } else { path.to_owned() }
}

fn kind_in_directory(location: &FileLocation) -> FileKind {
    location.forced.unwrap_or(FileKind::PARQUET)
}

/// A name such as those that an output directory gets.
pub(super) fn sample_file_name(location: &FileLocation) -> String {
    directory::file_name(1, None, kind_in_directory(location))
}
