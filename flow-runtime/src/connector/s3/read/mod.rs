//! Objects as a source: `listing` finds them, `object` reads one, and `ranges` downloads its bytes.

mod listing;
mod object;
mod ranges;

use self::listing::ObjectListing;
use super::location::{S3Location, SCHEME};
use crate::connector::input::{InputConnector, InputContext};
use crate::connector::{FileOptions, adapter};
use crate::error::Error;

/// Opens the part of an input that is in S3, if it has one or had one in an earlier run.
pub(in crate::connector) fn open_source(
    locations: &[&S3Location],
    options: &FileOptions,
    context: &InputContext,
) -> Result<Option<Box<dyn InputConnector>>, Error> {
    let is_resumed = context.resumed.iter().any(|(id, _)| id.starts_with(SCHEME));
    if locations.is_empty() && !is_resumed {
        return Ok(None);
    }
    let place = Vec::from_iter(locations.iter().map(ToString::to_string)).join(", ");
    let listing = ObjectListing::new(locations, options, context, is_resumed)?;
    adapter::open_partitioned_source(&place, listing, context).map(Some)
}
