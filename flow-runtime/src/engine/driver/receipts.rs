//! Which output finishes each publication that the last run left undone.

use std::sync::Arc;

use crate::engine::checkpoint::StoredOutput;
use crate::engine::sink::OutputWriter;
use crate::error::Error;

/// The receipt for each writer, which comes with its position among the outputs of its name.
///
/// A receipt goes to the place that made it. If that place is not given any more, it may have moved, so the receipt
/// goes to the new place in its position, if that is of the same kind.
pub(super) fn receipts_for<'a>(
    writers: &[(&Arc<OutputWriter>, usize)],
    staged: &'a [StoredOutput],
) -> Result<Vec<Option<&'a [u8]>>, Error> {
    let has_made = |writer: &OutputWriter, output: &StoredOutput| {
        writer.content.name() == output.name && writer.place == output.place
    };
    let mut receipts = vec![None; writers.len()];
    for output in staged {
        let free = || writers.iter().enumerate().filter(|&(at, _)| receipts[at].is_none());
        let takes_over = |writer: &OutputWriter, index| {
            (writer.content.name(), index) == (&*output.name, output.index)
                && writer.takes_receipts()
                && scheme_of(&writer.place) == scheme_of(&output.place)
                && !staged.iter().any(|other| has_made(writer, other))
        };
        // Two outputs that differ only in their parameters are shown as one place.
        let found = (free().filter(|&(_, &(writer, _))| has_made(writer, output)))
            .min_by_key(|&(_, &(_, index))| index != output.index)
            .or_else(|| free().find(|&(_, &(writer, index))| takes_over(writer, index)));
        let Some((at, (writer, _))) = found else {
            return Err(Error::Failed(format!(
                "the last run was cut short while it wrote `{}` to {}; give that output again, so that its rows are \
                 not lost. Outputs may change after a run that ends without an error",
                output.name, output.place
            )));
        };
        if writer.place != output.place {
            tracing::warn!(
                "the last run was cut short while it wrote `{}` to {}; taking {} for the same place, and finishing there",
                output.name,
                output.place,
                writer.place
            );
        }
        // A receipt that was read from a manifest has one part.
        receipts[at] = Some(&*output.receipt[0]);
    }
    Ok(receipts)
}

fn scheme_of(place: &str) -> Option<&str> {
    place.split_once("://").map(|(scheme, _)| scheme)
}
