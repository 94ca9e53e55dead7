//! The flags that set the options of formats and connectors.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use encoding_rs::Encoding;

use crate::app::options::{parse_delimiter, parse_encoding};
use crate::connector::FileOptions;
use crate::connector::kafka::options::{DEFAULT_MARKER_TOPIC, KafkaOptions, parse_topic_name};
use crate::format::{CsvEscape, CsvQuote, ParquetCompression, TextOptions};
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
    #[arg(long, value_name = "STYLE", default_value = "double")]
    #[arg(value_parser = PossibleValuesParser::new(["double", "none"]).try_map(|it| parse_quote(&it)))]
    quote: CsvQuote,

    /// The escapes of CSV inputs: `backslash` reads \t, \" and so on, and \N as a null
    #[arg(long, value_name = "STYLE", default_value = "none")]
    #[arg(value_parser = PossibleValuesParser::new(["none", "backslash"]).try_map(|it| parse_escape(&it)))]
    escape: CsvEscape,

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
        let text = TextOptions {
            encoding: self.encoding,
            delimiter: self.delimiter,
            quote: self.quote,
            escape: self.escape,
            decimal_comma: self.decimal_comma,
            output_delimiter: self.output_delimiter,
            spreadsheet_safe: self.spreadsheet_safe,
        };
        let parquet_compression = self.parquet_compression.unwrap_or_default();
        FileOptions { text, parquet_compression, ..FileOptions::default() }
    }
}

fn parse_quote(style: &str) -> Result<CsvQuote, &'static str> {
    match style {
        "double" => Ok(CsvQuote::Double),
        "none" => Ok(CsvQuote::None),
        _ => Err("expected `double` or `none`"),
    }
}

fn parse_escape(style: &str) -> Result<CsvEscape, &'static str> {
    match style {
        "none" => Ok(CsvEscape::None),
        "backslash" => Ok(CsvEscape::Backslash),
        _ => Err("expected `none` or `backslash`"),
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
        |name, values| format!("--{} {}", name.replace('_', "-"), values.join("=")).trim_end().to_owned()
    });
}
