//! Inputs and outputs of your own: a [`Source`] resumes from a position, and a [`Sink`] prepares and commits.

mod adapter;
mod address;
mod custom;
mod file;
pub(crate) mod input;
pub(crate) mod kafka;
mod location;
pub(crate) mod output;
mod partitioned;
mod postgres;
mod retry;
mod s3;
mod sink;
mod source;
#[cfg(test)]
mod tests;
mod union;

pub(crate) use self::adapter::{AnySink, guard, without_unfit};
pub(crate) use self::address::without_password;
pub(crate) use self::custom::{CustomLocation, Schemes};
pub(crate) use self::file::FileOptions;
pub(crate) use self::file::overlap::check_apart;
pub(crate) use self::file::path::{FileLocation, directory_of};
use self::file::read::source::FileSource;
use self::file::write;
pub(crate) use self::file::write::write_document;
use self::input::{InputConnector, InputContext, Position, StoredPosition};
pub(crate) use self::kafka::Topic;
pub(crate) use self::location::Location;
pub use self::output::Delivery;
use self::output::{OutputConnector, OutputContext};
pub use self::partitioned::{PartitionChange, PartitionedSource};
pub(crate) use self::retry::RunLink;
pub use self::retry::{BoxError, Outage};
pub use self::sink::{Sink, SinkContext, SinkEncoder};
pub use self::source::{DecodedRows, Next, RejectedRow, RowOrigin, Source, SourceContext, SourceRows};
use crate::error::Error;

/// Opens one input, which may be made of several locations.
pub(crate) fn open_source(
    locations: &[Location],
    options: &FileOptions,
    context: InputContext,
) -> Result<Box<dyn InputConnector>, Error> {
    let mut of_files = context.clone();
    of_files.resumed.retain(|(id, position)| is_of_a_file(id, position));
    // Even with no files now, those that an earlier run left unread must be missed.
    let has_files = !of_files.resumed.is_empty()
        || locations.iter().any(|it| matches!(it, Location::Standard(_) | Location::Files(_)));
    let mut sources = Vec::new();
    for location in locations {
        match location {
            Location::Kafka(topic) => sources.push(kafka::open_source(topic, &context)?),
            Location::Postgres(table) => sources.push(postgres::open_source(table, &context)?),
            Location::Custom(custom) => sources.push(custom.open_input(&context)?),
            Location::Standard(_) | Location::Files(_) | Location::S3(_) => {}
        }
    }
    sources.extend(s3::open_source(&in_s3(locations), options, &context)?);
    drop(context);
    if has_files {
        sources.push(Box::new(FileSource::open(locations, options, of_files)?));
    }
    Ok(union::Union::of(sources))
}

fn is_of_a_file(id: &str, position: &StoredPosition) -> bool {
    Position::from(position.clone()).is_object()
        && !kafka::is_partition(id, position)
        && !adapter::is_position(position)
}

/// Refuses outputs that cannot share their table. Each comes with its name, and whether it is a state.
pub(crate) fn check_shared_tables<'a>(
    outputs: impl Iterator<Item = (&'a str, bool, &'a Location)>,
) -> Result<(), Error> {
    let tables = outputs.filter_map(|(name, is_state, location)| match location {
        Location::Postgres(table) => Some((name, is_state, &**table)),
        _ => None,
    });
    postgres::check_shared_tables(&tables.collect::<Vec<_>>())
}

/// Refuses outputs under a state directory that would fence each other. Each comes with its stream's name.
pub(crate) fn check_shared_topics<'a>(
    outputs: impl Iterator<Item = (&'a str, &'a Location)>,
) -> Result<(), Error> {
    let mut earlier = Vec::<(&str, &Topic)>::new();
    for (name, location) in outputs {
        let Location::Kafka(topic) = location else { continue };
        if earlier.iter().any(|&(other_name, other)| other_name == name && other.shares_transactions(topic)) {
            return Err(Error::Usage(format!(
                "`{name}` goes to {topic} twice; remove one, or give each its own `transactional_id_prefix`"
            )));
        }
        earlier.push((name, topic));
    }
    Ok(())
}

pub(crate) fn open_sink(
    location: &Location,
    options: &FileOptions,
    context: OutputContext,
) -> Result<Box<dyn OutputConnector>, Error> {
    if !matches!(location, Location::Standard(_) | Location::Files(_) | Location::S3(_)) {
        write::names::refuse_partitions(&context.name, &location.to_string(), options)?;
    }
    match location {
        Location::Standard(kind) => write::StreamSink::open(None, *kind, options, &context),
        Location::Files(files) => write::open_files(files, options, context),
        Location::Kafka(topic) => kafka::open_sink(topic, &context),
        Location::Postgres(table) => postgres::open_sink(table, context),
        Location::S3(objects) => s3::open_sink(objects, options, context),
        Location::Custom(custom) => custom.open_output(context),
    }
}

/// Refuses an output that would overwrite an input or be read as one, and two outputs in one place.
pub(crate) fn check_overlaps(inputs: &[&Location], outputs: &[&Location]) -> Result<(), Error> {
    file::overlap::check_overlaps(inputs, outputs)?;
    s3::check_overlaps(&in_s3(inputs.iter().copied()), &in_s3(outputs.iter().copied()))
}

fn in_s3<'a>(locations: impl IntoIterator<Item = &'a Location>) -> Vec<&'a s3::S3Location> {
    let in_s3 =
        |location: &'a Location| if let Location::S3(objects) = location { Some(objects) } else { None };
    locations.into_iter().filter_map(in_s3).collect()
}
