//! PostgreSQL tables as outputs and inputs. Without the feature `postgres` they can be named, but not opened.
//!
//! The rows of a checkpoint go into one transaction as they come, and into a spool file too. Whatever the server may
//! refuse is done before the checkpoint, and only `COMMIT` after it. A transaction that is lost, with its connection or
//! its process, is made again from the spool, unless the output's marker shows that it was committed.

mod address;
#[cfg(feature = "postgres")]
mod connection;
#[cfg(feature = "postgres")]
mod encode;
#[cfg(feature = "postgres")]
mod marker;
#[cfg(feature = "postgres")]
mod numeric;
#[cfg(feature = "postgres")]
mod password;
#[cfg(feature = "postgres")]
mod sink;
#[cfg(feature = "postgres")]
mod source;
#[cfg(feature = "postgres")]
mod spool;
#[cfg(feature = "postgres")]
mod table;
#[cfg(feature = "postgres")]
mod tls;
#[cfg(feature = "postgres")]
mod transaction;

pub(crate) use self::address::TableAddress;
use super::input::{InputConnector, InputContext};
use super::output::{OutputConnector, OutputContext};
use crate::error::Error;

/// The outputs of a run are prepared together, so one that waited for another's locks would wait for ever. Each comes
/// with its name, and whether it is a state.
pub(super) fn check_shared_tables(outputs: &[(&str, bool, &TableAddress)]) -> Result<(), Error> {
    let only_appends =
        |&(_, is_state, address): &(_, bool, &TableAddress)| !is_state && address.key.is_empty();
    for (index, one) in outputs.iter().enumerate() {
        let mut sharers = outputs[..index].iter().filter(|other| other.2.is_same_table(one.2));
        if let Some(other) =
            sharers.find(|other| other.0 == one.0 || !only_appends(one) || !only_appends(other))
        {
            return Err(Error::Usage(format!(
                "`{}` and `{}` both go to {}; outputs can share a table only if they are different streams with no \
                 `key`",
                other.0, one.0, one.2
            )));
        }
        // A server may move, so an output's files in the state directory are not named after it.
        if let Some(other) = outputs[..index].iter().find(|it| it.0 == one.0 && it.2.is_namesake(one.2)) {
            return Err(Error::Usage(format!(
                "`{}` goes to {} and to {}, which a state directory cannot tell apart; give one of the tables \
                 another name",
                one.0, other.2, one.2
            )));
        }
    }
    Ok(())
}

#[cfg(feature = "postgres")]
pub(super) fn open_source(
    address: &TableAddress,
    context: &InputContext,
) -> Result<Box<dyn InputConnector>, Error> {
    if context.durable {
        return Err(Error::Usage(format!(
            "{address}: a table has no order to resume in, so with {} it can fill a joined table, but not the stream \
             `{}`",
            crate::setting::Setting::State,
            context.name
        )));
    }
    super::adapter::open_source(&address.to_string(), source::TableSource::new(address.clone()), context)
}

#[cfg(feature = "postgres")]
pub(super) fn open_sink(
    address: &TableAddress,
    context: OutputContext,
) -> Result<Box<dyn OutputConnector>, Error> {
    super::adapter::open_sink(&address.to_string(), sink::TableSink::new(address.clone()), context)
}

#[cfg(not(feature = "postgres"))]
pub(super) fn open_source(
    address: &TableAddress,
    _: &InputContext,
) -> Result<Box<dyn InputConnector>, Error> {
    Err(refusal(address))
}

#[cfg(not(feature = "postgres"))]
pub(super) fn open_sink(address: &TableAddress, _: OutputContext) -> Result<Box<dyn OutputConnector>, Error> {
    Err(refusal(address))
}

#[cfg(not(feature = "postgres"))]
fn refusal(address: &TableAddress) -> Error {
    Error::Usage(format!(
        "{address}: this program was built without PostgreSQL; build it with `--features flow-runtime/postgres`, or \
         give flow-runtime `features = [\"postgres\"]` in Cargo.toml"
    ))
}
