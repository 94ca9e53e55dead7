//! The settings of a run that a message can name as a remedy, without knowing how the user sets them.

use std::fmt;
use std::sync::OnceLock;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Setting {
    Input,
    Output,
    State,
    Follow,
    KeepOpen,
    Unsorted,
    Drop,
    Encoding,
    Delimiter,
    Quote,
    Escape,
    DecimalComma,
    KafkaConfig,
    #[cfg(feature = "kafka")]
    KafkaMarkerTopic,
    #[cfg(feature = "kafka")]
    KafkaReset,
}

/// How this process spells a setting. Like the logger, it is set once, by whoever talks to the user.
pub(crate) static SPELLING: OnceLock<fn(&str) -> String> = OnceLock::new();

impl fmt::Display for Setting {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = format!("{self:?}");
        formatter
            .write_str(&SPELLING.get().map_or_else(|| format!("the setting {name}"), |spell| spell(&name)))
    }
}
