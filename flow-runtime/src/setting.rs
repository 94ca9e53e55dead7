//! The settings of a run that a message can name as a remedy, without knowing how the user sets them.

use std::fmt;
use std::sync::OnceLock;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Setting {
    Input,
    Output,
    PartitionBy,
    State,
    Follow,
    KeepOpen,
    Unsorted,
    Drop,
    Listen,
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

/// Takes a setting's name in snake_case, and its values.
type Spell = fn(&str, &[&str]) -> String;

/// How a command line spells a setting. Only `App::main` sets it, which has the whole process to itself.
pub(crate) static SPELLING: OnceLock<Spell> = OnceLock::new();

impl Setting {
    /// The setting with these values, as the user would write it: by default, as a method of `RunOptions`.
    pub(crate) fn given(self, values: &[&str]) -> String {
        let name = self.name();
        SPELLING.get().map_or_else(|| method_call(&name, values), |spell| spell(&name, values))
    }

    /// The setting with one of its choices, which is a word on a command line and an enum's variant in code.
    pub(crate) fn chosen(self, word: &str, variant: &str) -> String {
        let name = self.name();
        SPELLING.get().map_or_else(|| format!(".{name}({variant})"), |spell| spell(&name, &[word]))
    }

    fn name(self) -> String {
        let mut name = String::new();
        for letter in format!("{self:?}").chars() {
            name.extend((letter.is_uppercase() && !name.is_empty()).then_some('_'));
            name.push(letter.to_ascii_lowercase());
        }
        name
    }
}

pub(crate) fn method_call(name: &str, values: &[&str]) -> String {
    let values: Vec<_> = values.iter().map(|value| format!("{value:?}")).collect();
    format!(".{name}({})", values.join(", "))
}

impl fmt::Display for Setting {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.given(&[]))
    }
}
