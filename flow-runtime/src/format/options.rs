//! The options that settle what a text format leaves open.

use encoding_rs::Encoding;

#[derive(Clone, Debug, Default)]
pub(crate) struct TextOptions {
    /// The encoding of inputs that have no byte-order mark.
    pub encoding: Option<&'static Encoding>,
    /// The separator of CSV inputs. By default it is found from the header.
    pub delimiter: Option<u8>,
    pub quote: Quote,
    pub escape: Escape,
    pub decimal_comma: bool,
    pub output_delimiter: Option<u8>,
    /// Whether CSV outputs put `'` before text that a spreadsheet would run as a formula.
    pub spreadsheet_safe: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Quote {
    #[default]
    Double,
    None,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Escape {
    #[default]
    None,
    Backslash,
}

/// Whether a byte can stand between fields: no number or quoting uses it.
pub(crate) fn can_separate(byte: u8) -> bool {
    byte.is_ascii() && !byte.is_ascii_alphanumeric() && !b"\"\r\n+-.".contains(&byte)
}
