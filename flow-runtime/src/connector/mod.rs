//! Inputs and outputs, behind one source and one sink trait.
//!
//! `format` turns bytes into rows and back, and does no I/O. `input` and `output` know files.

mod clash;
pub(crate) mod format;
mod input;
mod options;
mod output;
mod place;
pub(crate) mod sink;
pub(crate) mod source;
#[cfg(test)]
mod tests;

pub(crate) use clash::{check_apart, check_places};
pub(crate) use options::FileOptions;
pub(crate) use place::{Place, directory_of};

use self::sink::{Sink, SinkContext};
use self::source::{Source, SourceContext};
use crate::error::Error;

/// Opens one input, which may be made of several places.
pub(crate) fn open_source(
    places: &[Place],
    options: &FileOptions,
    context: SourceContext,
) -> Result<Box<dyn Source>, Error> {
    let mut source = input::FileSource::new(options, context);
    for place in places {
        match place {
            Place::Standard(kind) => source.add_standard_input(*kind),
            Place::Files(files) => source.add_files(files)?,
            Place::Kafka(url) => return Err(no_kafka(url)),
        }
    }
    Ok(Box::new(source))
}

pub(crate) fn open_sink(
    place: &Place,
    options: &FileOptions,
    context: SinkContext,
) -> Result<Box<dyn Sink>, Error> {
    match place {
        Place::Standard(kind) => output::open_standard_output(*kind, options, &context),
        Place::Files(files) => output::open_files(files, options, context),
        Place::Kafka(url) => Err(no_kafka(url)),
    }
}

fn no_kafka(url: &str) -> Error {
    Error::Usage(format!("{url}: this program was built without Kafka"))
}
