//! What goes wrong between rows and columns.

use std::fmt;

use super::SimpleType;

/// A column that is missing or has the wrong type, or a value that does not fit.
#[derive(Clone, Debug)]
pub struct RowError(Box<RowErrorDetails>);

#[derive(Clone, Debug, Default)]
struct RowErrorDetails {
    row: Option<usize>,
    /// The column, then the members inside it.
    path: Vec<String>,
    reason: String,
    /// Faults of other columns, found at the same time.
    others: Vec<RowError>,
}

impl RowError {
    /// The row of the batch, counted from 0, if the fault is in one value.
    pub fn row(&self) -> Option<usize> {
        self.0.row
    }

    /// The column; the first, if several are at fault.
    pub fn column(&self) -> Option<&str> {
        self.0.path.first().map(String::as_str)
    }

    /// The message without the row number, for a caller that can say better where the row came from.
    pub fn without_row(&self) -> impl fmt::Display {
        fmt::from_fn(|f| {
            if !self.0.path.is_empty() {
                write!(f, "column `{}`: ", self.0.path.join("."))?;
            }
            f.write_str(&self.0.reason)?;
            self.0.others.iter().try_for_each(|other| write!(f, "\n{other}"))
        })
    }

    #[cold]
    #[doc(hidden)]
    pub fn new(reason: impl fmt::Display) -> Self {
        Self(Box::new(RowErrorDetails { reason: reason.to_string(), ..RowErrorDetails::default() }))
    }

    #[cold]
    pub(crate) fn expected(expected: impl fmt::Display, found: impl fmt::Display) -> Self {
        Self::new(format_args!("expected {expected}, found {found}"))
    }

    #[cold]
    #[doc(hidden)]
    #[must_use]
    pub fn at_row(mut self, row: usize) -> Self {
        self.0.row = Some(row);
        self
    }

    /// Puts the column or member `name` around the place that the error names so far.
    #[cold]
    #[doc(hidden)]
    #[must_use]
    pub fn in_column(mut self, name: &str) -> Self {
        self.0.path.insert(0, name.to_owned());
        self.0.others = self.0.others.drain(..).map(|other| other.in_column(name)).collect();
        self
    }

    #[cold]
    pub(crate) fn null(expected: impl fmt::Display) -> Self {
        Self::expected(expected, "null; only an `Option` field or an optional column can hold one")
    }

    /// `value` is in YTsaurus' unit.
    #[cold]
    pub(crate) fn out_of_range(simple: SimpleType, value: i128) -> Self {
        let (name, (least, greatest)) = (simple.name(), simple.bounds().unwrap_or_default());
        match simple {
            SimpleType::Date | SimpleType::Datetime | SimpleType::Timestamp => {
                let wider = if simple == SimpleType::Date { 32 } else { 64 };
                let found = if value < least { "one before 1970" } else { "one after 2105" };
                Self::expected(
                    format_args!("a {name}"),
                    format_args!("{found}; `{name}{wider}` reaches further"),
                )
            }
            _ => Self::expected(format_args!("{name} ({least} to {greatest})"), value),
        }
    }

    #[cold]
    pub(crate) fn too_large() -> Self {
        Self::new("one batch cannot hold more than 2 GiB in a column; use smaller batches")
    }

    /// Moves the error from an item of a list to the row that holds the item.
    pub(crate) fn in_items(mut self, offsets: &[i32]) -> Self {
        self.0.row = self.0.row.map(|item| offsets.partition_point(|&start| start as usize <= item) - 1);
        self
    }

    /// All the faults of whole columns or, if there is none, the earliest bad value.
    pub(crate) fn combine(errors: Vec<Self>) -> Result<(), Self> {
        let (columns, values): (Vec<_>, Vec<_>) = errors.into_iter().partition(|error| error.row().is_none());
        let mut columns = columns.into_iter();
        match columns.next() {
            Some(mut first) => {
                first.0.others.extend(columns);
                Err(first)
            }
            None => values.into_iter().min_by_key(Self::row).map_or(Ok(()), Err),
        }
    }
}

impl fmt::Display for RowError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(row) = self.0.row {
            write!(f, "row {row}{}", if self.0.path.is_empty() { ": " } else { ", " })?;
        }
        self.without_row().fmt(f)
    }
}

impl std::error::Error for RowError {}

/// Bytes from the data, escaped and cut short for a message.
pub fn quoted(bytes: &[u8]) -> String {
    const SHOWN: usize = 60;
    let more = if bytes.len() > SHOWN { "…" } else { "" };
    match str::from_utf8(bytes) {
        Ok(text) => format!("{:?}{more}", &text[..text.floor_char_boundary(SHOWN)]),
        Err(_) => format!("\"{}\"{more}", bytes[..bytes.len().min(SHOWN)].escape_ascii()),
    }
}
