//! The flags that set the options of formats and connectors.

use std::path::PathBuf;

use encoding_rs::Encoding;

use crate::connector::FileOptions;
use crate::connector::kafka::options::{DEFAULT_MARKER_TOPIC, KafkaOptions, parse_topic_name};
use crate::format::{Escape, ParquetCompression, Quote, TextOptions, can_separate};
use crate::setting::SPELLING;

#[derive(clap::Args)]
#[command(next_help_heading = "Text files")]
pub(crate) struct TextArguments {
    /// The encoding of text inputs, such as windows-1252 [default: UTF-8, or what a byte-order mark says]
    #[arg(long, value_name = "NAME", value_parser = parse_encoding)]
    encoding: Option<&'static Encoding>,

    /// The separator of CSV inputs: one character, or `tab` [default: found from the header]
    #[arg(long, value_name = "CHAR", value_parser = parse_delimiter)]
    delimiter: Option<u8>,

    /// The quoting of CSV inputs: `none` makes a quote an ordinary character
    #[arg(long, value_name = "STYLE", value_parser = ["double", "none"], default_value = "double")]
    quote: String,

    /// The escapes of CSV inputs: `backslash` reads \t, \" and so on, and \N as a null
    #[arg(long, value_name = "STYLE", value_parser = ["none", "backslash"], default_value = "none")]
    escape: String,

    /// Numbers in CSV inputs are written 1,5 for one and a half
    #[arg(long)]
    decimal_comma: bool,

    /// The separator of CSV outputs [default: a comma, or a tab for TSV]
    #[arg(long, value_name = "CHAR", value_parser = parse_delimiter)]
    output_delimiter: Option<u8>,

    /// In CSV outputs, put ' before text that a spreadsheet would run as a formula
    #[arg(long)]
    spreadsheet_safe: bool,

    /// The codec of Parquet outputs: snappy, zstd, gzip, lz4, brotli or none [default: snappy]
    #[arg(long, value_name = "CODEC", help_heading = "Parquet files")]
    parquet_compression: Option<ParquetCompression>,
}

impl TextArguments {
    pub(crate) fn options(&self) -> FileOptions {
        let Self { encoding, delimiter, decimal_comma, output_delimiter, spreadsheet_safe, .. } = *self;
        let quote = if self.quote == "none" { Quote::None } else { Quote::Double };
        let escape = if self.escape == "none" { Escape::None } else { Escape::Backslash };
        let text = TextOptions {
            encoding,
            delimiter,
            quote,
            escape,
            decimal_comma,
            output_delimiter,
            spreadsheet_safe,
        };
        let parquet_compression = self.parquet_compression.unwrap_or_default();
        FileOptions { text, parquet_compression, ..FileOptions::default() }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Kafka")]
pub(crate) struct KafkaArguments {
    /// Give every Kafka client the librdkafka properties in FILE, one KEY=VALUE a line
    #[arg(long, value_name = "FILE", hide = !cfg!(feature = "kafka"))]
    kafka_config: Option<PathBuf>,

    #[arg(
        long,
        value_name = "TOPIC",
        value_parser = parse_topic_name,
        hide = !cfg!(feature = "kafka"),
        help = format!("The compacted topic that makes output exactly once [default: {DEFAULT_MARKER_TOPIC}]")
    )]
    kafka_marker_topic: Option<String>,

    /// Where a stored offset no longer exists, go on from the partition's earliest record
    #[arg(long, hide = !cfg!(feature = "kafka"))]
    kafka_reset: bool,
}

impl KafkaArguments {
    pub(crate) fn options(&self) -> KafkaOptions {
        let (config, marker_topic) = (self.kafka_config.clone(), self.kafka_marker_topic.clone());
        KafkaOptions { config, marker_topic, reset: self.kafka_reset }
    }
}

/// Makes every message name a setting by its flag: `KeepOpen` is `--keep-open`.
pub(crate) fn spell_settings_as_flags() {
    SPELLING.get_or_init(|| {
        |name| {
            let dashed = name
                .chars()
                .flat_map(|letter| letter.is_uppercase().then_some('-').into_iter().chain([letter]));
            format!("-{}", String::from_iter(dashed).to_lowercase())
        }
    });
}

fn parse_encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    // Python's names, such as latin-1 and utf_16_le, have other separators than the web's labels. Those labels in
    // which an underscore cannot be a dash stay as they are.
    let mut label = label.trim().to_ascii_lowercase();
    let keep = ["ansi_", "elot_", "gb_", "ks", "ms_", "sun_"];
    if !label.contains(':') && !keep.iter().any(|start| label.starts_with(start)) {
        label = label.replace('_', "-");
    }
    let joined = ["big-", "cp-", "gb-", "ibm-", "koi-", "latin-", "ms-", "s-", "utf-16-"];
    if let Some(start) = joined.iter().find(|start| label.starts_with(*start)) {
        label.remove(start.len() - 1);
    }
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or("expected a name such as utf-8, utf-16le, windows-1252 or shift_jis")
}

fn parse_delimiter(text: &str) -> Result<u8, String> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if can_separate(byte) => Ok(byte),
        _ => Err("expected `tab`, or one ASCII character that is no letter, digit, quote or sign".to_owned()),
    }
}

#[test]
fn an_encoding_goes_by_the_name_that_python_or_the_web_gives_it() {
    for (labels, name) in [
        ("latin-1 latin_1 Latin1 cp1252 iso8859_1 ISO_8859-1:1987 ANSI_X3.4-1968", "windows-1252"),
        ("utf_16_le utf-16-le UTF-16LE", "UTF-16LE"),
        ("shift_jis s_jis ms_kanji ms-932", "Shift_JIS"),
        ("elot_928 sun_eu_greek", "ISO-8859-7"),
        ("euc_kr ks_c_5601-1987", "EUC-KR"),
    ] {
        labels
            .split(' ')
            .for_each(|label| assert_eq!(parse_encoding(label).map(Encoding::name), Ok(name), "{label}"));
    }
    assert!(parse_encoding("klingon").is_err());
}
