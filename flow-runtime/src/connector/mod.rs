//! Inputs and outputs, behind one source and one sink trait.

mod file;
pub(crate) mod input;
pub(crate) mod kafka;
mod location;
pub(crate) mod output;
#[cfg(test)]
mod tests;
mod union;

pub(crate) use self::file::FileOptions;
pub(crate) use self::file::overlap::{check_apart, check_overlaps};
pub(crate) use self::file::path::{FileLocation, directory_of};
use self::file::read::source::FileSource;
use self::file::write;
pub(crate) use self::file::write::{stop_waiting_for_pipes, write_document};
use self::input::{InputConnector, InputContext};
pub(crate) use self::kafka::Topic;
pub(crate) use self::location::Location;
use self::output::{OutputConnector, OutputContext};
use crate::error::Error;

/// Opens one input, which may be made of several locations.
pub(crate) fn open_source(
    locations: &[Location],
    options: &FileOptions,
    context: InputContext,
) -> Result<Box<dyn InputConnector>, Error> {
    let mut of_files = context.clone();
    of_files.resumed.retain(|(id, position)| !kafka::is_partition(id, position));
    // Even with no files now, those that an earlier run left unread must be missed.
    let has_files =
        !of_files.resumed.is_empty() || locations.iter().any(|it| !matches!(it, Location::Kafka(_)));
    let mut sources = Vec::new();
    for location in locations {
        if let Location::Kafka(topic) = location {
            sources.push(kafka::open_source(topic, &context)?);
        }
    }
    drop(context);
    if has_files {
        sources.push(Box::new(FileSource::open(locations, options, of_files)?));
    }
    Ok(union::Union::of(sources))
}

pub(crate) fn open_sink(
    location: &Location,
    options: &FileOptions,
    context: OutputContext,
) -> Result<Box<dyn OutputConnector>, Error> {
    match location {
        Location::Standard(kind) => write::open_standard_output(*kind, options, &context),
        Location::Files(files) => write::open_files(files, options, context),
        Location::Kafka(topic) => kafka::open_sink(topic, &context),
    }
}
