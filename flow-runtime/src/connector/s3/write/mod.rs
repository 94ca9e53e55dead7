//! Objects as a sink.
//!
//! Until its commit, an object is only bytes in a local `spool`, which under checkpoints lies in the state directory.
//! So nothing shows in the bucket before its time, and nothing that is done to the bucket after a crash, such as
//! aborting its multipart uploads, can lose rows: recovery does the `upload` again.

mod publish;
mod sink;
mod spool;
mod upload;

use self::sink::S3Sink;
use super::location::S3Location;
use crate::connector::output::{OutputConnector, OutputContext};
use crate::connector::{FileOptions, adapter};
use crate::error::Error;

pub(in crate::connector) fn open_sink(
    location: &S3Location,
    options: &FileOptions,
    context: OutputContext,
) -> Result<Box<dyn OutputConnector>, Error> {
    adapter::open_sink(&location.to_string(), S3Sink::new(location, options), context)
}
