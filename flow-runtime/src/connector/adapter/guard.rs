//! Calling a user's connector.

use crate::connector::retry::BoxError;
use crate::error::Error;
use crate::panics;

/// The work's result, or its panic or its error with every cause, as text.
pub(crate) fn guard<T>(work: impl FnOnce() -> Result<T, BoxError>) -> Result<T, String> {
    panics::catch(work)?.map_err(|error| with_causes(&*error))
}

/// As [`guard`], with the error of a run: `cannot ACTION PLACE: REASON`, unless it is a run's error already.
pub(super) fn attempt<T>(
    action: &str,
    place: &str,
    work: impl FnOnce() -> Result<T, BoxError>,
) -> Result<T, Error> {
    let failed = |reason, cause| Error::Connector {
        location: place.to_owned().into(),
        message: format!("cannot {action} {place}: {reason}"),
        cause,
    };
    panics::catch(work).map_err(|panic| failed(panic, None))?.map_err(|error| match error.downcast() {
        Ok(error) => *error,
        Err(error) => failed(with_causes(&*error), Some(error)),
    })
}

fn with_causes(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(error.source(), |error| error.source()).map(ToString::to_string);
    causes.fold(error.to_string(), |text, cause| match text.contains(&cause) {
        true => text,
        false => format!("{text}: {cause}"),
    })
}
