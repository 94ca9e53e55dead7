//! Schemas as run-time values.

/// The type of a YTsaurus column. Each plain variant is the type of that name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the variants are YTsaurus' own names")]
pub enum ColumnType {
    Int8,
    Int16,
    Int32,
    Int64,
    Uint8,
    Uint16,
    Uint32,
    Uint64,
    Float,
    Double,
    Bool,
    String,
    Utf8,
    Json,
    Uuid,
    Date,
    Datetime,
    Timestamp,
    Interval,
    Date32,
    Datetime64,
    Timestamp64,
    Interval64,
    Yson,
    Null,
    Void,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Optional(Box<ColumnType>),
    List(Box<ColumnType>),
    Dict(Box<ColumnType>, Box<ColumnType>),
    Struct(Vec<Column>),
    Tuple(Vec<ColumnType>),
    /// One of the alternatives of the `Struct` or `Tuple` inside.
    Variant(Box<ColumnType>),
    Tagged(String, Box<ColumnType>),
}

impl ColumnType {
    /// Whether it can hold a null.
    pub fn is_nullable(&self) -> bool {
        matches!(self.untagged(), Self::Optional(_) | Self::Null | Self::Void)
    }

    /// Without its outer `optional` and tags.
    pub fn required(&self) -> &Self {
        match self.untagged() {
            Self::Optional(item) => item.untagged(),
            other => other,
        }
    }

    fn untagged(&self) -> &Self {
        match self {
            Self::Tagged(_, item) => item.untagged(),
            other => other,
        }
    }
}

/// A named column, with what Rust types add to its YTsaurus type.
///
/// The marks `text` and `unix_time` reach into lists, dicts and tuples; a struct's members have their own.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Column {
    /// The name that rows bind to.
    pub name: String,
    /// [`ColumnType::Optional`] when the column is nullable.
    pub ty: ColumnType,
    /// A `string` column that comes from a text field, so that files hold it as text.
    pub text: bool,
    /// A `uint64` column that comes from a `UnixTime`, so that files may spell it as a date and time.
    pub unix_time: bool,
    /// Whether an input may lack the column.
    pub has_default: bool,
    /// The field's doc comment.
    pub doc: Option<String>,
}

impl Column {
    /// A column with no marks.
    pub fn new(name: impl Into<String>, ty: ColumnType) -> Self {
        Self { name: name.into(), ty, text: false, unix_time: false, has_default: false, doc: None }
    }

    /// Whether it can hold a null.
    pub fn is_nullable(&self) -> bool {
        self.ty.is_nullable()
    }
}

/// Columns, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Schema {
    /// No two have one name.
    pub columns: Vec<Column>,
}

impl Schema {
    /// A schema of these columns.
    pub fn new(columns: Vec<Column>) -> Self {
        Self { columns }
    }

    /// The column of that name.
    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// Where the column of that name stands.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name == name)
    }
}
