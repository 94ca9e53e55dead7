//! The settings of a run that apply to all of its topics.

use std::path::PathBuf;

pub(crate) const DEFAULT_MARKER_TOPIC: &str = "flow-commits";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct KafkaOptions {
    /// A file of librdkafka properties for every client.
    pub config: Option<PathBuf>,
    pub marker_topic: Option<String>,
    /// Whether a partition whose stored offset no longer exists goes on from its earliest record.
    pub reset: bool,
}

pub(crate) fn parse_topic_name(name: &str) -> Result<String, String> {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    match (1..=249).contains(&name.len()) && name.bytes().all(is_legal) {
        true => Ok(name.to_owned()),
        false => Err("a topic's name is up to 249 letters, digits, dots, underscores and dashes".to_owned()),
    }
}
