//! The command-line options that settle what a file leaves open.

use std::time::Duration;

use encoding_rs::Encoding;

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Text files")]
pub(crate) struct FileOptions {
    /// The encoding of text inputs, such as windows-1252 [default: UTF-8, or what a byte-order mark says]
    #[arg(long, value_name = "NAME", value_parser = parse_encoding)]
    pub encoding: Option<&'static Encoding>,

    /// The separator of CSV inputs: one character, or `tab` [default: found from the header]
    #[arg(long, value_name = "CHAR", value_parser = parse_delimiter)]
    pub delimiter: Option<u8>,

    /// The quoting of CSV inputs: `none` makes a quote an ordinary character
    #[arg(long, value_name = "STYLE", value_enum, default_value_t)]
    pub quote: Quote,

    /// The escapes of CSV inputs: `backslash` reads \t, \" and so on, and \N as a null
    #[arg(long, value_name = "STYLE", value_enum, default_value_t)]
    pub escape: Escape,

    /// Numbers in CSV inputs are written 1,5 for one and a half
    #[arg(long)]
    pub decimal_comma: bool,

    /// The separator of CSV outputs [default: a comma, or a tab for TSV]
    #[arg(long, value_name = "CHAR", value_parser = parse_delimiter)]
    pub output_delimiter: Option<u8>,

    /// In CSV outputs, put ' before text that a spreadsheet would run as a formula
    #[arg(long)]
    pub spreadsheet_safe: bool,

    /// How long a file that was written to holds the watermark.
    #[arg(skip)]
    pub idle_after: Option<Duration>,

    /// The paths of the files whose unread rows the run may go on without.
    #[arg(skip)]
    pub given_up: Vec<String>,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Quote {
    #[default]
    Double,
    None,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Escape {
    #[default]
    None,
    Backslash,
}

fn parse_encoding(label: &str) -> Result<&'static Encoding, String> {
    // Python's spellings, such as latin-1 and utf_16_le, differ from the standard's in their dashes.
    let dashed = label.replace('_', "-");
    let joined = dashed.rsplit_once('-').map(|(start, end)| format!("{start}{end}"));
    [Some(label.to_owned()), Some(dashed), joined]
        .into_iter()
        .flatten()
        .find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()))
        .ok_or_else(|| "expected a name such as utf-8, utf-16le, windows-1252 or shift_jis".to_owned())
}

fn parse_delimiter(text: &str) -> Result<u8, String> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if can_separate(byte) => Ok(byte),
        _ => Err("expected `tab`, or one ASCII character that is no letter, digit, quote or sign".to_owned()),
    }
}

/// Whether a byte can stand between fields: no number or quoting uses it.
pub(super) fn can_separate(byte: u8) -> bool {
    byte.is_ascii() && !byte.is_ascii_alphanumeric() && !b"\"\r\n+-.".contains(&byte)
}
