//! Shows the keys of a file's first objects, at every depth, to the binders that will read them.

use std::borrow::Cow;

use super::scan::for_each_part;
use crate::format::keys::KeyBinder;
use crate::format::plan::{ColumnPlan, Shape};
use crate::format::token::{Form, Token};

/// The keys and values of a valid object, or the items of a valid array.
pub(super) fn parts_of(text: &[u8]) -> Vec<(Cow<'_, [u8]>, Token<'_>)> {
    let mut parts = Vec::new();
    // An error is reported when its row is read.
    let _ = for_each_part(text, |key, value| parts.push((key.text().unwrap_or_default(), value)));
    parts
}

pub(super) fn note_keys(object: &[u8], members: &mut [ColumnPlan], binder: &mut KeyBinder) {
    let parts = parts_of(object);
    binder.note_row(parts.iter().map(|(key, _)| &key[..]));
    for (key, value) in parts.into_iter().filter(|(_, value)| value.form == Form::Nested) {
        if let Some(found) = binder.find(&key) {
            note_nested_keys(value, &mut members[found.column]);
        }
    }
}

fn note_nested_keys(value: Token<'_>, plan: &mut ColumnPlan) {
    if value.form != Form::Nested {
        return;
    }
    let (is_object, parts) =
        (value.bytes.starts_with(b"{"), || parts_of(value.bytes).into_iter().map(|(_, it)| it));
    match &mut plan.shape {
        Shape::Struct(members, binder) | Shape::Variant(members, binder) if is_object => {
            note_keys(value.bytes, members, binder);
        }
        Shape::Struct(members, _) | Shape::Tuple(members) => {
            parts().zip(members).for_each(|(part, member)| note_nested_keys(part, member));
        }
        Shape::Dict(entry) if is_object => {
            if let Shape::Tuple(pair) = &mut entry.shape {
                parts().for_each(|part| note_nested_keys(part, &mut pair[1]));
            }
        }
        Shape::List(item) | Shape::Dict(item) => parts().for_each(|part| note_nested_keys(part, item)),
        _ => {}
    }
}

/// Whether every struct in a column has been seen with the exact names of all its members.
pub(super) fn is_settled(plan: &ColumnPlan) -> bool {
    match &plan.shape {
        Shape::Struct(members, binder) | Shape::Variant(members, binder) => {
            binder.is_settled() && members.iter().all(is_settled)
        }
        Shape::Tuple(members) => members.iter().all(is_settled),
        Shape::List(item) | Shape::Dict(item) => is_settled(item),
        _ => true,
    }
}
