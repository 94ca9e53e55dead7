//! Inputs and outputs, behind one source and one sink trait.
//!
//! `format` turns bytes into rows and back, and does no I/O. `input` and `output` know files, and
//! `kafka` topics.

mod clash;
pub(crate) mod format;
mod input;
mod kafka;
mod options;
mod output;
mod place;
pub(crate) mod sink;
pub(crate) mod source;
#[cfg(test)]
mod tests;
mod union;

pub(crate) use clash::{check_apart, check_places};
pub(crate) use kafka::{KafkaOptions, Topic};
pub(crate) use options::FileOptions;
pub(crate) use output::{stop_waiting_for_pipes, write_document};
pub(crate) use place::{Files, Place, directory_of};

use self::sink::{Sink, SinkContext};
use self::source::{Source, SourceContext};
use crate::error::Error;

/// Opens one input, which may be made of several places.
pub(crate) fn open_source(
    places: &[Place],
    options: &FileOptions,
    context: SourceContext,
) -> Result<Box<dyn Source>, Error> {
    let mut of_files = context.clone();
    of_files.resumed.retain(|(id, position)| !kafka::is_partition(id, position));
    // Even with no files now, those that an earlier run left unread must be missed.
    let has_files = !of_files.resumed.is_empty() || places.iter().any(|it| !matches!(it, Place::Kafka(_)));
    let mut sources = Vec::new();
    for place in places {
        if let Place::Kafka(topic) = place {
            sources.push(kafka::open_source(topic, &context)?);
        }
    }
    drop(context);
    if has_files {
        sources.push(Box::new(input::FileSource::open(places, options, of_files)?));
    }
    Ok(union::Union::of(sources))
}

pub(crate) fn open_sink(
    place: &Place,
    options: &FileOptions,
    context: SinkContext,
) -> Result<Box<dyn Sink>, Error> {
    match place {
        Place::Standard(kind) => output::open_standard_output(*kind, options, &context),
        Place::Files(files) => output::open_files(files, options, context),
        Place::Kafka(topic) => kafka::open_sink(topic, &context),
    }
}
