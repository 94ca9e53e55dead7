//! Kafka topics as inputs and outputs. Without the feature `kafka` they can be named, but not opened.

#[cfg(feature = "kafka")]
mod admin;
#[cfg(feature = "kafka")]
mod client;
#[cfg(feature = "kafka")]
mod frame;
pub(crate) mod options;
#[cfg(feature = "kafka")]
mod packed;
#[cfg(feature = "kafka")]
mod queue;
#[cfg(all(feature = "kafka", feature = "avro"))]
mod registry;
#[cfg(feature = "kafka")]
mod settings;
#[cfg(feature = "kafka")]
mod sink;
#[cfg(feature = "kafka")]
mod source;
#[cfg(all(test, feature = "kafka"))]
mod tests;
mod topic;

#[cfg(not(feature = "kafka"))]
pub(super) use self::absent::{open_sink, open_source};
use self::topic::PARTITION_PREFIX;
pub(crate) use self::topic::Topic;
#[cfg(feature = "kafka")]
pub(super) use self::{sink::open_sink, source::open_source};
use super::input::{Position, StoredPosition};

/// Whether a stored partition is a topic's.
pub(super) fn is_partition(id: &str, position: &StoredPosition) -> bool {
    id.starts_with(PARTITION_PREFIX) && Position::from(position.clone()).get("next").is_some()
}

#[cfg(not(feature = "kafka"))]
mod absent {
    use super::Topic;
    use crate::connector::input::{InputConnector, InputContext};
    use crate::connector::output::{OutputConnector, OutputContext};
    use crate::error::Error;

    pub(crate) fn open_source(topic: &Topic, _: &InputContext) -> Result<Box<dyn InputConnector>, Error> {
        Err(refusal(topic))
    }

    pub(crate) fn open_sink(topic: &Topic, _: &OutputContext) -> Result<Box<dyn OutputConnector>, Error> {
        Err(refusal(topic))
    }

    fn refusal(topic: &Topic) -> Error {
        Error::Usage(format!(
            "{topic}: this program was built without Kafka; build it with `--features flow-runtime/kafka`, \
             or give flow-runtime `features = [\"kafka\"]` in Cargo.toml"
        ))
    }

    #[test]
    fn the_refusal_says_how_to_get_the_feature() {
        let message = refusal(&Topic::from_url("kafka://host:1/hits").unwrap()).to_string();
        assert!(
            message.starts_with("kafka://host:1/hits: ") && message.contains("--features flow-runtime/kafka")
        );
    }
}
