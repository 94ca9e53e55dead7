//! Between owned schemas and borrowed ones.

use std::fmt;

use bumpalo::Bump;

use super::{Column, ColumnInfo, ColumnType, Columns, FieldInfo, RowInfo, Schema, SimpleType, TypeInfo};
use crate::const_text::ConstText;

impl RowInfo<'_> {
    /// The columns, as a run-time value.
    pub fn schema(&self) -> Schema {
        Schema { columns: self.columns().map(ColumnInfo::to_column).collect() }
    }
}

impl ColumnInfo<'_> {
    /// The column, as a run-time value.
    pub fn to_column(&self) -> Column {
        // A column has one mark for all the values in it, so `(String, Vec<u8>)` is not text.
        let marked = |mark: fn(&TypeInfo<'_>) -> bool, unmarked| {
            self.ty.any_leaf(&mark)
                && !self.ty.any_leaf(&|leaf| matches!(leaf, TypeInfo::Simple(s) if *s == unmarked))
        };
        Column {
            name: self.name.to_owned(),
            ty: self.ty.to_type(),
            text: marked(|leaf| matches!(leaf, TypeInfo::Text), SimpleType::String),
            unix_time: marked(|leaf| matches!(leaf, TypeInfo::UnixTime), SimpleType::Uint64),
            has_default: self.has_default,
            doc: self.doc.map(str::to_owned),
        }
    }
}

impl TypeInfo<'_> {
    /// The type, as a run-time value.
    pub fn to_type(&self) -> ColumnType {
        let boxed = |item: &Self| Box::new(item.to_type());
        match *self {
            Self::Simple(_) | Self::Text | Self::UnixTime | Self::Invalid => {
                self.as_simple().map_or(ColumnType::Void, ColumnType::from)
            }
            Self::Decimal { precision, scale } => ColumnType::Decimal { precision, scale },
            Self::Optional(item) => ColumnType::Optional(boxed(item)),
            Self::List(item) => ColumnType::List(boxed(item)),
            Self::Dict(key, value) => ColumnType::Dict(boxed(key), boxed(value)),
            Self::Struct(fields) => {
                ColumnType::Struct(Columns::new(fields).map(ColumnInfo::to_column).collect())
            }
            Self::Tuple(elements) => ColumnType::Tuple(elements.iter().map(Self::to_type).collect()),
            Self::Variant(inner) => ColumnType::Variant(boxed(inner)),
            Self::Tagged(tag, item) => ColumnType::Tagged(tag.to_owned(), boxed(item)),
        }
    }

    /// A struct counts as a leaf, since its members carry their own marks.
    fn any_leaf(&self, test: &dyn Fn(&TypeInfo<'_>) -> bool) -> bool {
        match *self {
            Self::Optional(item) | Self::List(item) | Self::Variant(item) | Self::Tagged(_, item) => {
                item.any_leaf(test)
            }
            Self::Dict(key, value) => key.any_leaf(test) || value.any_leaf(test),
            Self::Tuple(elements) => elements.iter().any(|element| element.any_leaf(test)),
            _ => test(self),
        }
    }
}

/// Holds the borrowed form of schemas that are known only at run time.
#[derive(Debug, Default)]
pub struct Arena(Bump);

impl Arena {
    /// The fields of a row with these columns.
    pub fn fields<'a>(&'a self, columns: &'a [Column]) -> &'a [FieldInfo<'a>] {
        self.0.alloc_slice_fill_iter(columns.iter().map(|column| {
            FieldInfo::Column(ColumnInfo {
                has_default: column.has_default,
                doc: column.doc.as_deref(),
                ..ColumnInfo::new(&column.name, self.marked(&column.ty, column.text, column.unix_time))
            })
        }))
    }

    /// The type.
    pub fn ty<'a>(&'a self, ty: &'a ColumnType) -> TypeInfo<'a> {
        self.marked(ty, false, false)
    }

    fn marked<'a>(&'a self, ty: &'a ColumnType, text: bool, unix_time: bool) -> TypeInfo<'a> {
        let view = |item| self.marked(item, text, unix_time);
        let held = |item| &*self.0.alloc(view(item));
        match ty {
            ColumnType::String if text => TypeInfo::Text,
            ColumnType::Uint64 if unix_time => TypeInfo::UnixTime,
            &ColumnType::Decimal { precision, scale } => TypeInfo::Decimal { precision, scale },
            ColumnType::Optional(item) => TypeInfo::Optional(held(item)),
            ColumnType::List(item) => TypeInfo::List(held(item)),
            ColumnType::Dict(key, value) => TypeInfo::Dict(held(key), held(value)),
            ColumnType::Struct(members) => TypeInfo::Struct(self.fields(members)),
            ColumnType::Tuple(elements) => {
                TypeInfo::Tuple(self.0.alloc_slice_fill_iter(elements.iter().map(view)))
            }
            ColumnType::Variant(inner) => TypeInfo::Variant(held(inner)),
            ColumnType::Tagged(tag, item) => TypeInfo::Tagged(tag, held(item)),
            simple => simple.as_simple().map_or(TypeInfo::Invalid, TypeInfo::Simple),
        }
    }
}

/// For messages: `type_v3` names, as in `optional<list<utf8>>`, cut off after some thousands of bytes.
impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = ConstText::new();
        Arena::default().ty(self).write_to(&mut text);
        f.pad(text.as_str())
    }
}
