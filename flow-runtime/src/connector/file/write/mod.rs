//! Files, directories and streams as a sink.

mod directory;
pub(in crate::connector) mod encoder;
mod file;
mod hidden;
pub(in crate::connector) mod names;
pub(in crate::connector) mod parts;
mod pipe;
mod receipt;
mod staged;
mod stream;
#[cfg(test)]
mod tests;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use self::directory::OutputDirectory;
use self::encoder::FileEncoder;
use self::file::{FileSink, OutputTarget};
use self::names::{PartNames, check_one_file, export_name, glob_as_output};
use self::pipe::OutputPipe;
pub(in crate::connector) use self::stream::StreamSink;
use super::FileOptions;
use super::path::{FileLocation, resolve};
use crate::connector::output::{Delivery, OutputConnector, OutputContext};
use crate::error::Error;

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
        return Err(glob_as_output(path.display()));
    }
    let (name, delivery) = (&context.name, &context.delivery);
    if !location.is_directory() {
        check_one_file(name, path, location.forced, delivery, options)?;
    }
    let kind =
        if location.is_directory() { location.kind_in_directory() } else { location.kind_of_file()? };
    let encoder = FileEncoder::open(name, kind, &context.schema, options)?;
    let target = match delivery {
        _ if !location.is_directory() => OutputTarget::File(link_target(path)),
        Delivery::Replace => {
            names::refuse_partitions(name, "a state's export", options)?;
            OutputTarget::File(link_target(&path.join(export_name(name, kind))))
        }
        _ => OutputTarget::Directory(OutputDirectory::open(path, PartNames::new(kind, delivery, options))?),
    };
    FileSink::open(target, encoder, context)
}

/// Writes a small document, such as the summary, to a file or a pipe. `None` stands for standard output.
pub(crate) fn write_document(
    location: Option<&FileLocation>,
    bytes: &[u8],
    stopping: Arc<AtomicBool>,
) -> Result<(), Error> {
    if let Some(file) = location.filter(|location| !location.is_stream()) {
        return file::replace_file(&link_target(&file.path), bytes);
    }
    let path = location.map(|location| location.path.as_path());
    let written =
        OutputPipe::open(path.map(Path::to_owned), stopping).and_then(|mut pipe| pipe.write_all(bytes));
    written.map_err(|error| pipe::failure(path, error))
}

/// Renaming over a link would replace the link, and leave its target stale.
fn link_target(path: &Path) -> PathBuf {
    if path.is_symlink() { resolve(path) } else { path.to_owned() }
}
