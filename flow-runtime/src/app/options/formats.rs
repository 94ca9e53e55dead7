//! The options of formats and of Kafka.

use std::path::PathBuf;

use encoding_rs::Encoding;

use super::RunOptions;
use crate::connector::kafka::options::parse_topic_name;
use crate::format::{CsvEscape, CsvQuote, ParquetCompression, can_separate};

impl RunOptions {
    /// The encoding of text inputs, such as `"windows-1252"`. By default it is UTF-8, or what a byte-order mark says.
    pub fn encoding(self, label: &str) -> Self {
        self.with_parsed("encoding", label, parse_encoding, |options, it| {
            options.files.text.encoding = Some(it)
        })
    }

    /// The separator of CSV inputs. By default it is found from the header.
    pub fn delimiter(self, separator: char) -> Self {
        self.with_parsed("delimiter", &separator.to_string(), parse_delimiter, |options, byte| {
            options.files.text.delimiter = Some(byte);
        })
    }

    /// The quoting of CSV inputs.
    pub fn quote(mut self, style: CsvQuote) -> Self {
        self.files.text.quote = style;
        self
    }

    /// The escapes of CSV inputs.
    pub fn escape(mut self, style: CsvEscape) -> Self {
        self.files.text.escape = style;
        self
    }

    /// Numbers in CSV inputs are written `1,5` for one and a half.
    pub fn decimal_comma(mut self) -> Self {
        self.files.text.decimal_comma = true;
        self
    }

    /// The separator of CSV outputs. By default it is a comma, or a tab for TSV.
    pub fn output_delimiter(self, separator: char) -> Self {
        self.with_parsed("output_delimiter", &separator.to_string(), parse_delimiter, |options, byte| {
            options.files.text.output_delimiter = Some(byte);
        })
    }

    /// In CSV outputs, puts `'` before text that a spreadsheet would run as a formula.
    pub fn spreadsheet_safe(mut self) -> Self {
        self.files.text.spreadsheet_safe = true;
        self
    }

    /// The codec of Parquet outputs.
    pub fn parquet_compression(mut self, codec: ParquetCompression) -> Self {
        self.files.parquet_compression = codec;
        self
    }

    /// Gives every Kafka client the librdkafka properties in this file, one `KEY=VALUE` a line.
    pub fn kafka_config(mut self, file: impl Into<PathBuf>) -> Self {
        self.kafka.config = Some(file.into());
        self
    }

    /// The compacted topic that makes Kafka output exactly once.
    pub fn kafka_marker_topic(self, topic: &str) -> Self {
        self.with_parsed("kafka_marker_topic", topic, parse_topic_name, |options, topic| {
            options.kafka.marker_topic = Some(topic);
        })
    }

    /// Where a stored offset no longer exists, goes on from the partition's earliest record.
    pub fn kafka_reset(mut self) -> Self {
        self.kafka.reset = true;
        self
    }
}

pub(crate) fn parse_encoding(label: &str) -> Result<&'static Encoding, &'static str> {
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

pub(crate) fn parse_delimiter(text: &str) -> Result<u8, String> {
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
