//! Which output finishes each publication that the last run left undone.

use std::sync::Arc;

use crate::engine::checkpoint::StoredOutput;
use crate::engine::sink::OutputWriter;
use crate::error::Error;

/// The receipt for each writer, which comes with its position among the outputs of its name.
///
/// A receipt goes to the place that made it. If that place is not given any more, it may have moved, so the receipt
/// goes to the new place in its position.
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
                && !staged.iter().any(|other| has_made(writer, other))
        };
        let found = (free().find(|&(_, &(writer, _))| has_made(writer, output)))
            .or_else(|| free().find(|&(_, &(writer, index))| takes_over(writer, index)));
        let Some((at, _)) = found else {
            return Err(Error::Failed(format!(
                "the last run was cut short while it wrote `{}` to {}; give that output again, so that its rows are \
                 not lost. Outputs may change after a run that ends without an error",
                output.name, output.place
            )));
        };
        // A receipt that was read from a manifest has one part.
        receipts[at] = Some(&*output.receipt[0]);
    }
    Ok(receipts)
}
