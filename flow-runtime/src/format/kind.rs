//! Formats and their names.

use std::path::Path;

pub(crate) const FORMAT_NAMES: &str = "parquet, csv, tsv, jsonl, yson, lines, avro, arrow or arrows";
pub(crate) const WITHOUT_AVRO: &str = "this program was built without Avro; build it with \
    `--features flow-runtime/avro`, or give flow-runtime `features = [\"avro\"]` in Cargo.toml";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Text(TextFormat),
    Parquet,
    /// Arrow IPC with a footer. A reader takes either kind.
    ArrowFile,
    ArrowStream,
    Avro,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TextFormat {
    Csv,
    Tsv,
    Json,
    Yson,
    Lines,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Compression {
    Gzip,
    Zstd,
}

/// A format with the compression around it. Only writers heed the latter: readers go by the first bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FileKind {
    pub format: Format,
    pub compression: Option<Compression>,
}

/// The first name of each is the one that we write.
const FORMATS: [(&str, Format); 16] = [
    ("parquet", Format::Parquet),
    ("parq", Format::Parquet),
    ("pq", Format::Parquet),
    ("csv", Format::Text(TextFormat::Csv)),
    ("tsv", Format::Text(TextFormat::Tsv)),
    ("tab", Format::Text(TextFormat::Tsv)),
    ("jsonl", Format::Text(TextFormat::Json)),
    ("ndjson", Format::Text(TextFormat::Json)),
    ("json", Format::Text(TextFormat::Json)),
    ("yson", Format::Text(TextFormat::Yson)),
    ("lines", Format::Text(TextFormat::Lines)),
    ("arrow", Format::ArrowFile),
    ("feather", Format::ArrowFile),
    ("ipc", Format::ArrowFile),
    ("arrows", Format::ArrowStream),
    ("avro", Format::Avro),
];

const COMPRESSIONS: [(&str, Compression); 4] = [
    ("gz", Compression::Gzip),
    ("gzip", Compression::Gzip),
    ("zst", Compression::Zstd),
    ("zstd", Compression::Zstd),
];

impl Format {
    /// Whether this program has the feature that the format needs.
    pub(crate) fn is_built(self) -> bool {
        self != Self::Avro || cfg!(feature = "avro")
    }

    pub(crate) fn name(self) -> &'static str {
        name_of(&FORMATS, self)
    }
}

impl FileKind {
    pub(crate) const JSON: Self = Self { format: Format::Text(TextFormat::Json), compression: None };
    pub(crate) const PARQUET: Self = Self { format: Format::Parquet, compression: None };

    /// Parses a name such as `csv` or `csv.gz`.
    pub(crate) fn named(name: &str) -> Option<Self> {
        let (format, compression) = match name.split_once('.') {
            Some((format, compression)) => (format, Some(by_name(&COMPRESSIONS, compression)?)),
            None => (name, None),
        };
        Some(Self { format: by_name(&FORMATS, format)?, compression })
    }

    /// Reads a file's extension, past the number or date that log rotation adds, as in `hits.csv.2.gz`.
    pub(crate) fn of_path(path: &Path) -> Option<Self> {
        let format = by_name(&FORMATS, &Self::extension_of(path)?)?;
        Some(Self { format, compression: None }.compressed_like(path))
    }

    /// The part of a file's name that could tell its format: `log` of `auth.log.2.gz`.
    pub(crate) fn extension_of(path: &Path) -> Option<String> {
        let name = path.file_name()?.to_string_lossy();
        let stem = match name.rsplit_once('.') {
            Some((stem, last)) if by_name(&COMPRESSIONS, last).is_some() => stem,
            _ => &name,
        };
        let stem = stem.trim_end_matches(|char: char| char.is_ascii_digit() || ".-_".contains(char));
        Some(stem.rsplit_once('.')?.1.to_ascii_lowercase())
    }

    /// Adds the compression that the path ends in, unless one is set.
    pub(crate) fn compressed_like(self, path: &Path) -> Self {
        let by_extension = || by_name(&COMPRESSIONS, path.extension()?.to_str()?);
        Self { compression: self.compression.or_else(by_extension), ..self }
    }

    pub(crate) fn extension(self) -> String {
        let format = self.format.name();
        match self.compression {
            Some(compression) => format!("{format}.{}", name_of(&COMPRESSIONS, compression)),
            None => format.to_owned(),
        }
    }
}

fn by_name<T: Copy>(table: &[(&str, T)], name: &str) -> Option<T> {
    table.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|&(_, value)| value)
}

fn name_of<T: PartialEq>(table: &[(&'static str, T)], value: T) -> &'static str {
    table.iter().find(|(_, known)| *known == value).map_or("", |(name, _)| name)
}
