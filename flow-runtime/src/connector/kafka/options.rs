//! The settings of a run that apply to all of its topics.

use std::path::PathBuf;

pub(super) const DEFAULT_MARKER_TOPIC: &str = "flow-commits";

#[derive(clap::Args, Clone, Debug, Default, PartialEq, Eq)]
#[command(next_help_heading = "Kafka")]
pub(crate) struct KafkaOptions {
    /// Give every Kafka client the librdkafka properties in FILE, one KEY=VALUE a line
    #[arg(long, value_name = "FILE", hide = !cfg!(feature = "kafka"))]
    pub kafka_config: Option<PathBuf>,

    #[arg(
        long,
        value_name = "TOPIC",
        value_parser = parse_topic_name,
        hide = !cfg!(feature = "kafka"),
        help = format!("The compacted topic that makes output exactly once [default: {DEFAULT_MARKER_TOPIC}]")
    )]
    pub kafka_marker_topic: Option<String>,

    /// Where a stored offset no longer exists, go on from the partition's earliest record
    #[arg(long, hide = !cfg!(feature = "kafka"))]
    pub kafka_reset: bool,
}

pub(super) fn parse_topic_name(name: &str) -> Result<String, String> {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    match (1..=249).contains(&name.len()) && name.bytes().all(is_legal) {
        true => Ok(name.to_owned()),
        false => Err("a topic's name is up to 249 letters, digits, dots, underscores and dashes".to_owned()),
    }
}
