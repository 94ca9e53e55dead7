//! Objects in S3 as inputs and outputs. Without the feature `s3` they can be named, but not opened.
//!
//! It meets the engine through the public traits. Cutting objects into pieces, encoding rows and naming parts are the
//! file connector's.

#[cfg(feature = "s3")]
mod client;
#[cfg(feature = "s3")]
mod failure;
mod location;
mod overlap;
#[cfg(feature = "s3")]
mod read;
#[cfg(feature = "s3")]
mod write;

#[cfg(not(feature = "s3"))]
pub(super) use self::absent::{open_sink, open_source};
pub(crate) use self::location::S3Location;
pub(super) use self::overlap::check_overlaps;
#[cfg(feature = "s3")]
pub(super) use self::{read::open_source, write::open_sink};

#[cfg(not(feature = "s3"))]
mod absent {
    use super::S3Location;
    use crate::connector::FileOptions;
    use crate::connector::input::{InputConnector, InputContext};
    use crate::connector::output::{OutputConnector, OutputContext};
    use crate::error::Error;

    pub(crate) fn open_source(
        locations: &[&S3Location],
        _: &FileOptions,
        _: &InputContext,
    ) -> Result<Option<Box<dyn InputConnector>>, Error> {
        locations.first().map_or(Ok(None), |location| Err(refusal(location)))
    }

    pub(crate) fn open_sink(
        location: &S3Location,
        _: &FileOptions,
        _: OutputContext,
    ) -> Result<Box<dyn OutputConnector>, Error> {
        Err(refusal(location))
    }

    fn refusal(location: &S3Location) -> Error {
        Error::Usage(format!(
            "{location}: this program was built without S3; build it with `--features flow-runtime/s3`, or give \
             flow-runtime `features = [\"s3\"]` in Cargo.toml"
        ))
    }
}
