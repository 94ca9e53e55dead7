//! The one rule for whether a field can use a column. It runs in the compiler and at start-up.

use super::{Columns, FieldInfo, SimpleType, TypeInfo};
use crate::const_text::same;

/// What a field does with its column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Nullability may differ, and a nested struct may have fewer members than the column.
    Read,
    /// A required column takes no `Option`, and a nested struct may leave out only nullable members.
    Write,
    /// The same type in every respect but marks, with members in the same order.
    Exact,
}

/// Why a field cannot use a column. The fault may lie at any depth of the two types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Misfit<'a> {
    /// The types differ.
    Type,
    /// The field may be null where the column is required.
    Nullable,
    /// The column is nullable where the field is not. Only for [`Access::Exact`].
    NotNullable,
    /// A nested struct has this member, and the column does not.
    UnknownMember(&'a str),
    /// The column needs this member, and the nested struct does not have it.
    MissingMember(&'a str),
}

impl<'a> TypeInfo<'a> {
    /// What keeps a field of this type from using `column`, if anything. Tags and marks do not count.
    pub const fn misfit(&self, column: &Self, access: Access) -> Option<Misfit<'a>> {
        if matches!(self.required(), Self::Invalid) || matches!(column.required(), Self::Invalid) {
            return None;
        }
        if let Some(misfit) = self.required().required_misfit(column.required(), access) {
            return Some(misfit);
        }
        // YSON has a null of its own, so a required `yson` takes one.
        let holds_null = matches!(column.required(), Self::Simple(SimpleType::Yson));
        match (access, self.is_nullable(), column.is_nullable()) {
            (Access::Write | Access::Exact, true, false) if !holds_null => Some(Misfit::Nullable),
            (Access::Exact, false, true) => Some(Misfit::NotNullable),
            _ => None,
        }
    }

    const fn required_misfit(&self, column: &Self, access: Access) -> Option<Misfit<'a>> {
        match (*self, *column) {
            (Self::Optional(field), Self::Optional(column))
            | (Self::Variant(field), Self::Variant(column)) => field.misfit(column, Access::Exact),
            (Self::List(field), Self::List(column)) => field.misfit(column, access),
            (Self::Dict(key, value), Self::Dict(column_key, column_value)) => {
                match key.misfit(column_key, Access::Exact) {
                    None => value.misfit(column_value, access),
                    misfit => misfit,
                }
            }
            (Self::Tuple(fields), Self::Tuple(columns)) => elements_misfit(fields, columns, access),
            (Self::Struct(fields), Self::Struct(columns)) => members_misfit(fields, columns, access),
            (Self::Decimal { precision: a, scale: b }, Self::Decimal { precision, scale })
                if a == precision && b == scale =>
            {
                None
            }
            _ => match (self.as_simple(), column.as_simple()) {
                (Some(field), Some(column)) if field as u8 == column as u8 => None,
                _ => Some(Misfit::Type),
            },
        }
    }
}

const fn elements_misfit<'a>(
    fields: &[TypeInfo<'a>],
    columns: &[TypeInfo<'a>],
    access: Access,
) -> Option<Misfit<'a>> {
    match (fields, columns) {
        ([], []) => None,
        ([field, fields @ ..], [column, columns @ ..]) => match field.misfit(column, access) {
            None => elements_misfit(fields, columns, access),
            misfit => misfit,
        },
        _ => Some(Misfit::Type),
    }
}

const fn members_misfit<'a>(
    fields: &'a [FieldInfo<'a>],
    columns: &'a [FieldInfo<'a>],
    access: Access,
) -> Option<Misfit<'a>> {
    let exact = matches!(access, Access::Exact);
    let reads = matches!(access, Access::Read);

    let mut members = Columns::new(fields);
    while let Some(member) = members.next_column() {
        let misfit = match Columns::new(columns).named(member.name) {
            Some(column) => member.ty.misfit(&column.ty, access),
            None if reads && member.has_default => None,
            None => Some(Misfit::UnknownMember(member.name)),
        };
        if misfit.is_some() {
            return misfit;
        }
    }

    let (mut members, mut columns) = (Columns::new(fields), Columns::new(columns));
    while let Some(column) = columns.next_column() {
        let needed = exact || !(reads || column.ty.is_nullable());
        if needed && Columns::new(fields).named(column.name).is_none() {
            return Some(Misfit::MissingMember(column.name));
        }
        if exact && !matches!(members.next_column(), Some(member) if same(member.name, column.name)) {
            return Some(Misfit::Type);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::Access::{Exact, Read, Write};
    use super::*;
    use crate::schema::ColumnInfo;

    const UTF8: TypeInfo<'_> = TypeInfo::Simple(SimpleType::Utf8);
    const STRING: TypeInfo<'_> = TypeInfo::Simple(SimpleType::String);
    const MAYBE: TypeInfo<'_> = TypeInfo::Optional(&UTF8);
    const A: FieldInfo<'_> = FieldInfo::Column(ColumnInfo::new("a", UTF8));
    const B: FieldInfo<'_> = FieldInfo::Column(ColumnInfo::new("b", MAYBE));

    fn verdicts<'a>(field: TypeInfo<'a>, column: TypeInfo<'a>) -> [Option<Misfit<'a>>; 3] {
        [Read, Write, Exact].map(|access| field.misfit(&column, access))
    }

    #[test]
    fn types_must_match_but_marks_and_tags_need_not() {
        assert_eq!(verdicts(UTF8, STRING), [Some(Misfit::Type); 3]);
        assert_eq!(verdicts(TypeInfo::Text, TypeInfo::Tagged("url", &STRING)), [None; 3]);
        assert_eq!(verdicts(TypeInfo::Tuple(&[UTF8]), TypeInfo::Tuple(&[UTF8; 2])), [Some(Misfit::Type); 3]);
    }

    #[test]
    fn nullability_depends_on_the_access() {
        let nullable = [None, Some(Misfit::Nullable), Some(Misfit::Nullable)];
        assert_eq!(verdicts(MAYBE, UTF8), nullable);
        assert_eq!(verdicts(TypeInfo::List(&MAYBE), TypeInfo::List(&UTF8)), nullable);
        assert_eq!(verdicts(UTF8, MAYBE), [None, None, Some(Misfit::NotNullable)]);
    }

    #[test]
    fn members_bind_by_name() {
        let both = TypeInfo::Struct(&[A, B]);
        let missing = |name| Some(Misfit::MissingMember(name));
        assert_eq!(verdicts(TypeInfo::Struct(&[B, A]), both), [None, None, Some(Misfit::Type)]);
        assert_eq!(verdicts(TypeInfo::Struct(&[A]), both), [None, None, missing("b")]);
        assert_eq!(verdicts(TypeInfo::Struct(&[B]), both), [None, missing("a"), missing("a")]);
        assert_eq!(verdicts(both, TypeInfo::Struct(&[A])), [Some(Misfit::UnknownMember("b")); 3]);
        let flattened = [FieldInfo::Flatten(&[]), FieldInfo::Flatten(&[A, FieldInfo::Flatten(&[B])])];
        assert_eq!(verdicts(TypeInfo::Struct(&flattened), both), [None; 3]);
    }
}
