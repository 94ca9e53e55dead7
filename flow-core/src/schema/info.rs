//! Schemas as constants.

use super::SimpleType;
use crate::const_text::{ConstText, same};
use crate::event_time::EventTimeInfo;

/// A column type, with the marks that Rust types add.
#[derive(Clone, Copy, Debug)]
pub enum TypeInfo<'a> {
    /// A type with no parameters and no mark.
    Simple(SimpleType),
    /// `string`, from a text field.
    Text,
    /// `uint64`, from a `UnixTime`.
    UnixTime,
    /// `decimal`.
    Decimal {
        /// Digits in all.
        precision: u8,
        /// Digits after the point.
        scale: u8,
    },
    /// `optional`.
    Optional(&'a TypeInfo<'a>),
    /// `list`.
    List(&'a TypeInfo<'a>),
    /// `dict`: key and value.
    Dict(&'a TypeInfo<'a>, &'a TypeInfo<'a>),
    /// `struct`.
    Struct(&'a [FieldInfo<'a>]),
    /// `tuple`.
    Tuple(&'a [TypeInfo<'a>]),
    /// One of the alternatives of the `Struct` or `Tuple` inside.
    Variant(&'a TypeInfo<'a>),
    /// `tagged`.
    Tagged(&'a str, &'a TypeInfo<'a>),
    /// The type of a field that already has a compile error. It fits any column, so no second error follows.
    Invalid,
}

/// One column of a row type or of a schema.
#[derive(Clone, Copy, Debug)]
pub struct ColumnInfo<'a> {
    /// The column's name.
    pub name: &'a str,
    /// The Rust field's name, for messages.
    pub field: &'a str,
    /// [`TypeInfo::Optional`] when the column is nullable.
    pub ty: TypeInfo<'a>,
    /// Whether an input may lack the column.
    pub has_default: bool,
    /// The field's doc comment.
    pub doc: Option<&'a str>,
}

/// A field of a struct. Constants cannot be concatenated, so flattening makes a tree; [`Columns`] walks it.
#[derive(Clone, Copy, Debug)]
pub enum FieldInfo<'a> {
    /// A field that is one column.
    Column(ColumnInfo<'a>),
    /// A field whose own fields stand in its place.
    Flatten(&'a [FieldInfo<'a>]),
}

/// What `#[derive(FlowRow)]` knows of a struct.
#[derive(Clone, Copy, Debug)]
pub struct RowInfo<'a> {
    /// The struct's name, without its path or parameters.
    pub type_name: &'a str,
    /// From `#[flow(stream)]`, or else the name in snake_case.
    pub stream: &'a str,
    /// From `#[flow(state)]`.
    pub state: Option<&'a str>,
    /// The struct's name in snake_case, which names its state unless `#[flow(state)]` does.
    pub snake_name: &'a str,
    /// The field that has `#[flow(event_time)]`.
    pub event_time: Option<EventTimeInfo<'a>>,
    /// Whether it is a scalar or a tuple that stands for a key's plain columns. Its own are called `0`, `1` and so on.
    pub positional: bool,
    /// From `#[flow(exact)]`.
    pub exact: bool,
    /// Whether the struct has a lifetime.
    pub borrows: bool,
    /// Whether the struct already has a compile error, so that checks of it would only add noise.
    pub invalid: bool,
    /// In order, without skipped ones.
    pub fields: &'a [FieldInfo<'a>],
}

impl<'a> RowInfo<'a> {
    /// A type with no attributes.
    pub const fn new(type_name: &'a str, snake_name: &'a str, fields: &'a [FieldInfo<'a>]) -> Self {
        Self {
            type_name,
            stream: snake_name,
            state: None,
            snake_name,
            event_time: None,
            positional: false,
            exact: false,
            borrows: false,
            invalid: false,
            fields,
        }
    }

    /// The columns, in order.
    pub const fn columns(&self) -> Columns<'a> {
        Columns::new(self.fields)
    }
}

impl<'a> ColumnInfo<'a> {
    /// A column that comes from no Rust field.
    pub const fn new(name: &'a str, ty: TypeInfo<'a>) -> Self {
        Self { name, field: name, ty, has_default: false, doc: None }
    }
}

/// The columns of a tree of fields, in order. At compile time: `while let Some(column) = columns.next_column()`.
#[derive(Clone, Debug)]
pub struct Columns<'a> {
    fields: &'a [FieldInfo<'a>],
    /// How many columns of the first field have been given out.
    taken: usize,
}

impl<'a> Columns<'a> {
    /// Starts at the first.
    pub const fn new(fields: &'a [FieldInfo<'a>]) -> Self {
        Self { fields, taken: 0 }
    }

    /// As [`Iterator::next`].
    pub const fn next_column(&mut self) -> Option<&'a ColumnInfo<'a>> {
        while let [first, rest @ ..] = self.fields {
            match first {
                FieldInfo::Column(column) => {
                    self.fields = rest;
                    return Some(column);
                }
                FieldInfo::Flatten(inner) => {
                    if let Some(column) = Self::new(inner).get(self.taken) {
                        self.taken += 1;
                        return Some(column);
                    }
                    (self.fields, self.taken) = (rest, 0);
                }
            }
        }
        None
    }

    /// The column that comes after `index` others.
    pub const fn get(mut self, mut index: usize) -> Option<&'a ColumnInfo<'a>> {
        while index > 0 && self.next_column().is_some() {
            index -= 1;
        }
        self.next_column()
    }

    /// The column of that name.
    pub const fn named(mut self, name: &str) -> Option<&'a ColumnInfo<'a>> {
        while let Some(column) = self.next_column() {
            if same(column.name, name) {
                return Some(column);
            }
        }
        None
    }
}

impl<'a> Iterator for Columns<'a> {
    type Item = &'a ColumnInfo<'a>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_column()
    }
}

impl<'a> TypeInfo<'a> {
    /// Whether it can hold a null.
    pub const fn is_nullable(&self) -> bool {
        matches!(self.untagged(), Self::Optional(_) | Self::Simple(SimpleType::Null | SimpleType::Void))
    }

    /// Without its outer `optional` and tags.
    pub const fn required(&self) -> &Self {
        match self.untagged() {
            Self::Optional(item) => item.untagged(),
            other => other,
        }
    }

    /// This type without its mark, if it has no parameters.
    pub const fn as_simple(&self) -> Option<SimpleType> {
        match self {
            Self::Simple(simple) => Some(*simple),
            Self::Text => Some(SimpleType::String),
            Self::UnixTime => Some(SimpleType::Uint64),
            _ => None,
        }
    }

    pub(super) const fn untagged(&self) -> &Self {
        match self {
            Self::Tagged(_, item) => item.untagged(),
            other => other,
        }
    }

    /// Appends the type's name, such as `optional<list<utf8>>`.
    pub const fn write_to(&self, text: &mut ConstText) {
        match *self {
            Self::Simple(_) | Self::Text | Self::UnixTime | Self::Invalid => {
                text.push(if let Some(simple) = self.as_simple() { simple.name() } else { "?" });
            }
            Self::Decimal { precision, scale } => {
                text.push("decimal(").push_number(precision as usize);
                text.push(", ").push_number(scale as usize).push(")");
            }
            Self::Optional(item) => Self::write_list(&[*item], text.push("optional<")),
            Self::List(item) => Self::write_list(&[*item], text.push("list<")),
            Self::Dict(key, value) => Self::write_list(&[*key, *value], text.push("dict<")),
            Self::Tuple(elements) => Self::write_list(elements, text.push("tuple<")),
            Self::Variant(inner) => Self::write_list(&[*inner], text.push("variant<")),
            Self::Tagged(tag, item) => Self::write_list(&[*item], text.push_all(&["tagged<", tag, ", "])),
            Self::Struct(fields) => {
                text.push("struct<");
                let (mut members, mut separator) = (Columns::new(fields), "");
                while let Some(member) = members.next_column() {
                    member.ty.write_to(text.push_all(&[separator, member.name, ": "]));
                    separator = ", ";
                }
                text.push(">");
            }
        }
    }

    const fn write_list(mut items: &[Self], text: &mut ConstText) {
        while let [item, rest @ ..] = items {
            item.write_to(text);
            text.push(if rest.is_empty() { "" } else { ", " });
            items = rest;
        }
        text.push(">");
    }
}
