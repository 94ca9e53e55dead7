//! The options that settle what a format leaves open.

use std::str::FromStr;

use encoding_rs::Encoding;

/// The codec of the pages in Parquet outputs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ParquetCompression {
    /// Pages are stored as they are.
    None,
    /// Snappy, which every reader knows.
    #[default]
    Snappy,
    /// Zstandard.
    Zstd,
    /// Gzip.
    Gzip,
    /// LZ4, in the form that Parquet calls `LZ4_RAW`.
    Lz4,
    /// Brotli.
    Brotli,
}

impl FromStr for ParquetCompression {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Ok(match name.to_ascii_lowercase().as_str() {
            "none" | "uncompressed" => Self::None,
            "snappy" => Self::Snappy,
            "zstd" => Self::Zstd,
            "gzip" => Self::Gzip,
            "lz4" | "lz4_raw" => Self::Lz4,
            "brotli" => Self::Brotli,
            _ => return Err("expected snappy, zstd, gzip, lz4, brotli or none"),
        })
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct TextOptions {
    /// The encoding of inputs that have no byte-order mark.
    pub encoding: Option<&'static Encoding>,
    /// The separator of CSV inputs. By default it is found from the header.
    pub delimiter: Option<u8>,
    pub quote: CsvQuote,
    pub escape: CsvEscape,
    pub decimal_comma: bool,
    pub output_delimiter: Option<u8>,
    /// Whether CSV outputs put `'` before text that a spreadsheet would run as a formula.
    pub spreadsheet_safe: bool,
}

/// How the fields of CSV inputs are quoted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum CsvQuote {
    /// A field may stand between double quotes.
    #[default]
    Double,
    /// A quote is an ordinary character.
    None,
}

/// How characters are escaped in CSV inputs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum CsvEscape {
    /// A backslash is an ordinary character.
    #[default]
    None,
    /// `\t` and the like stand for characters, and `\N` for a null.
    Backslash,
}

/// Whether a byte can stand between fields: no number or quoting uses it.
pub(crate) fn can_separate(byte: u8) -> bool {
    byte.is_ascii() && !byte.is_ascii_alphanumeric() && !b"\"\r\n+-.".contains(&byte)
}
