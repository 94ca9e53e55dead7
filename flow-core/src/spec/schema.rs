//! Table schemas to and from YSON.

use std::cell::RefCell;
use std::collections::HashSet;

use super::read::Section;
use super::{Diagnostic, Diagnostics, Expression, KeyColumn, KeySchema};
use crate::schema::{Column, ColumnType, Schema, SimpleType};
use crate::yson::Node;

const COMPOSITE: [&str; 8] = ["optional", "list", "dict", "struct", "tuple", "variant", "decimal", "tagged"];

/// What the `type` key calls the simple type that `type_v3` calls `name`.
fn legacy_name(name: &str) -> &str {
    match name {
        "bool" => "boolean",
        "yson" => "any",
        _ => name,
    }
}

fn simple_name(ty: &ColumnType) -> Option<&'static str> {
    ty.as_simple().map(SimpleType::name)
}

/// The values of `type` and `required` that stand for `ty`.
fn legacy_form(ty: &ColumnType) -> (&'static str, bool) {
    match ty {
        ColumnType::Tagged(_, item) => legacy_form(item),
        ColumnType::Optional(item) => match legacy_form(item) {
            (name, true) => (name, false),
            _ => ("any", false),
        },
        ColumnType::Decimal { .. } => ("string", true),
        _ => (simple_name(ty).map_or("any", legacy_name), !matches!(ty, ColumnType::Null | ColumnType::Void)),
    }
}

/// Reads a table's schema, as a spec or a worker writes it. Expressions and sort orders are dropped.
pub fn schema_from_yson(node: &Node) -> Result<Schema, Diagnostics> {
    let log = RefCell::default();
    let schema = read(node, Purpose::Table, Section::new(None, "schema", node.span, &log)).schema();
    log.take().into_result(schema)
}

/// Writes a schema for a cluster. A `yson` column is written as nullable, since YTsaurus has no other kind.
pub fn schema_to_yson(schema: &Schema) -> Node {
    Node::list(schema.columns.iter().map(column_to_yson))
}

/// Writes a key's columns with their expressions.
pub fn key_schema_to_yson(key: &KeySchema) -> Node {
    Node::list(key.columns.iter().map(|key| {
        let mut node = column_to_yson(&key.column);
        if let Some(expression) = &key.expression {
            *node.entry("expression") = expression.text().into();
        }
        node
    }))
}

fn column_to_yson(column: &Column) -> Node {
    let mut node = Node::map([("name", column.name.as_str().into())]);
    let (name, required) = legacy_form(&column.ty);
    let is_simple = match &column.ty {
        ColumnType::Optional(item) => simple_name(item).is_some() && legacy_form(item).1,
        ty => simple_name(ty).is_some(),
    };
    if !is_simple {
        *node.entry("type_v3") = type_to_yson(&column.ty);
        return node;
    }
    *node.entry("type") = name.into();
    if required && column.ty != ColumnType::Yson {
        *node.entry("required") = true.into();
    }
    node
}

/// Writes a type as `type_v3` does.
pub fn type_to_yson(ty: &ColumnType) -> Node {
    let (name, contents) = type_parts(ty);
    if contents.is_empty() {
        name.into()
    } else {
        Node::map([("type_name", name.into())].into_iter().chain(contents))
    }
}

fn type_parts(ty: &ColumnType) -> (&'static str, Vec<(&'static str, Node)>) {
    let member = |member: &Column| {
        Node::map([("name", member.name.as_str().into()), ("type", type_to_yson(&member.ty))])
    };
    let element = |element| Node::map([("type", type_to_yson(element))]);
    match ty {
        ColumnType::Optional(item) => ("optional", vec![("item", type_to_yson(item))]),
        ColumnType::List(item) => ("list", vec![("item", type_to_yson(item))]),
        ColumnType::Dict(key, value) => {
            ("dict", vec![("key", type_to_yson(key)), ("value", type_to_yson(value))])
        }
        ColumnType::Struct(members) => ("struct", vec![("members", Node::list(members.iter().map(member)))]),
        ColumnType::Tuple(elements) => {
            ("tuple", vec![("elements", Node::list(elements.iter().map(element)))])
        }
        ColumnType::Variant(alternatives) => ("variant", type_parts(alternatives).1),
        ColumnType::Tagged(tag, item) => {
            ("tagged", vec![("tag", tag.as_str().into()), ("item", type_to_yson(item))])
        }
        ColumnType::Decimal { precision, scale } => (
            "decimal",
            vec![("precision", i64::from(*precision).into()), ("scale", i64::from(*scale).into())],
        ),
        _ => (simple_name(ty).unwrap_or_default(), Vec::new()),
    }
}

/// What a schema describes, which decides the keys that its columns may have.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Stream,
    Key,
    Table,
}

/// Leaves out the columns that it reports to `parent`.
pub(super) fn read(node: &Node, purpose: Purpose, parent: Section<'_>) -> KeySchema {
    let Some(items) = node.as_list() else {
        parent.wrong("schema", node, "a list of columns");
        return KeySchema::default();
    };
    let mut names = HashSet::new();
    let mut columns = Vec::new();
    for item in items {
        if item.as_map().is_none() {
            parent.wrong("schema", item, "a list of columns such as `{name = \"id\"; type = \"string\"}`");
            continue;
        }
        let section = Section { node: Some(item), span: item.span, ..parent };
        let Some(column) = column(section, purpose) else { continue };
        if !names.insert(column.column.name.clone()) {
            section.report(
                Diagnostic::error(format!("two columns are named `{}`", column.column.name)).at(item.span),
            );
        }
        columns.push(column);
    }
    KeySchema { columns }
}

fn column(section: Section<'_>, purpose: Purpose) -> Option<KeyColumn> {
    section.knowing("name type required type_v3 expression sort_order lock group aggregate stable_name max_inline_hunk_size deleted");
    if section.flag("deleted") == Some(true) || section.require("name").is_none() {
        return None;
    }
    let name = section
        .read("name", "a string that is not empty", |node| node.as_str().filter(|name| !name.is_empty()))?;
    let refuse =
        |message: String, help: &str| section.report(Diagnostic::error(message).at(section.span).help(help));
    for key in ["expression", "sort_order"] {
        if purpose == Purpose::Stream && section.get(key).is_some() {
            refuse(format!("column `{name}` of a stream cannot have `{key}`"), "remove it");
        }
    }
    let expression = section.text("expression").filter(|_| purpose == Purpose::Key).map(Expression::parse);

    let required = section.flag("required");
    let choices: Vec<_> =
        SimpleType::ALL.iter().map(|&simple| (legacy_name(simple.name()), simple)).collect();
    let legacy = section.choice("type", &choices).map(ColumnType::from);
    let ty = match (section.get("type_v3"), &legacy) {
        (Some(node), _) => full_type(node, section)?,
        (None, Some(ty)) if required == Some(true) || !legacy_form(ty).1 => ty.clone(),
        (None, Some(ty)) => ColumnType::Optional(Box::new(ty.clone())),
        (None, None) => return section.require("type").and(None),
    };
    let (implied_name, implied_required) = legacy_form(&ty);
    if legacy.is_some_and(|legacy| legacy_form(&legacy).0 != implied_name)
        || required.is_some_and(|r| r != implied_required)
    {
        let help = format!("that type goes with `type = \"{implied_name}\"; required = %{implied_required}`");
        refuse(format!("the keys of column `{name}` disagree with its type, {ty}"), &help);
    } else if ty == ColumnType::Yson && purpose != Purpose::Table {
        refuse(
            format!("column `{name}` holds any YSON, so it cannot be required"),
            "write `type = \"any\"` alone",
        );
    }
    Some(KeyColumn { column: Column::new(name, ty), expression })
}

fn full_type(node: &Node, parent: Section<'_>) -> Option<ColumnType> {
    let section = Section { node: Some(node), span: node.span, ..parent };
    let name = match node.as_str() {
        Some(name) => name,
        None if node.as_map().is_some() => {
            section.require("type_name").and_then(|_| section.text("type_name"))?
        }
        None => {
            parent.wrong("type_v3", node, "a type's name or a map with `type_name`");
            return None;
        }
    };
    section.knowing("type_name item key value members elements precision scale tag");
    let inner = |section: Section<'_>, key| full_type(section.require(key)?, section);
    let boxed = |key| inner(section, key).map(Box::new);
    let parts = |key| {
        section.require(key)?;
        let part = move |item| Section::new(Some(item), key, item.span, section.log).knowing("name type");
        Some(section.list(key)?.iter().map(part))
    };
    let members = || {
        let member = |part: Section<'_>| Some(Column::new(part.required_text("name"), inner(part, "type")?));
        parts("members")?.map(member).collect::<Option<_>>().map(ColumnType::Struct)
    };
    let elements =
        || parts("elements")?.map(|part| inner(part, "type")).collect::<Option<_>>().map(ColumnType::Tuple);
    let digits = |key, least: u8, most: u8| {
        let within =
            |node: &Node| node.as_u64()?.try_into().ok().filter(|digits| (least..=most).contains(digits));
        section.require(key).and_then(|_| section.read(key, &format!("from {least} to {most}"), within))
    };
    match name {
        "optional" => boxed("item").map(ColumnType::Optional),
        "list" => boxed("item").map(ColumnType::List),
        "dict" => Some(ColumnType::Dict(boxed("key")?, boxed("value")?)),
        "struct" => members(),
        "tuple" => elements(),
        "variant" if section.get("elements").is_some() => elements().map(Box::new).map(ColumnType::Variant),
        "variant" => members().map(Box::new).map(ColumnType::Variant),
        "tagged" => Some(ColumnType::Tagged(section.required_text("tag"), boxed("item")?)),
        "decimal" => {
            let precision = digits("precision", 1, 76)?;
            Some(ColumnType::Decimal { precision, scale: digits("scale", 0, precision)? })
        }
        _ => {
            let found = SimpleType::from_name(name).map(ColumnType::from);
            if found.is_none() {
                let names = SimpleType::ALL.iter().map(|simple| simple.name()).chain(COMPOSITE);
                let error = Diagnostic::error(format!("`type_v3` has no type `{name}`")).at(node.span);
                section.report(match names.clone().find(|known| legacy_name(known) == name) {
                    Some(known) => error.help(format!("there it is spelled `{known}`")),
                    None => error.suggest(name, names),
                });
            }
            found
        }
    }
}
