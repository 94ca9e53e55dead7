//! What `#[flow(…)]` says of a type, a field or a variant.

use std::time::Duration;

use flow_core::event_time::TimeFormat;
use flow_core::names;
use flow_core::schema::SimpleType;
use heck::{
    ToKebabCase, ToLowerCamelCase, ToShoutyKebabCase, ToShoutySnakeCase, ToSnakeCase, ToUpperCamelCase,
};
use proc_macro2::Span;
use quote::ToTokens;
use syn::meta::ParseNestedMeta;
use syn::parse::Parse;
use syn::spanned::Spanned;
use syn::{Attribute, Error, ExprPath, LitStr, Path, Token, Type};

use crate::attribute::{duration, each_flow_key, flag, key, set_once, text, unknown};

/// What an attribute stands on.
pub(super) struct AttributeSite {
    name: &'static str,
    keys: &'static [&'static str],
}

impl AttributeSite {
    pub const ROW: Self =
        Self { name: "the struct itself", keys: &["stream", "state", "exact", "rename_all", "via", "crate"] };
    pub const FIELD: Self = Self {
        name: "a field",
        keys: &["column_type", "rename", "default", "skip", "flatten", "event_time", "unit", "out_of_order"],
    };
    pub const TUPLE: Self = Self { name: "a tuple struct", keys: &["via", "crate"] };
    pub const UNNAMED_FIELD: Self =
        Self { name: "a field of a tuple struct", keys: &["column_type", "skip"] };
    pub const ENUM: Self = Self { name: "an enum", keys: &["rename_all", "via", "crate"] };
    pub const VARIANT: Self = Self { name: "a variant", keys: &["rename"] };
    pub const VIA: Self = Self { name: "a type that has `via`", keys: &["via", "column_type", "crate"] };
    pub const INSIDE_VIA: Self = Self { name: "the parts of a type that has `via`", keys: &[] };

    /// This key, if it belongs here.
    fn key(&self, meta: &ParseNestedMeta<'_>) -> syn::Result<&'static str> {
        let word = meta.path.to_token_stream().to_string();
        let homes = [(Self::FIELD, "a named field"), (Self::ROW, "a struct with named fields")];
        match homes.iter().find(|(home, _)| home.keys.contains(&&*word) && !self.keys.contains(&&*word)) {
            Some(_) if self.keys.is_empty() => {
                Err(meta.error("this has no effect, since `via` converts the whole type; remove it"))
            }
            Some((_, home)) => Err(meta.error(format_args!("`{word}` goes on {home}, not on {}", self.name))),
            None => key(meta, self.keys),
        }
    }
}

#[derive(Default)]
pub(super) struct Options {
    pub stream: Option<LitStr>,
    pub state: Option<LitStr>,
    pub exact: Option<Span>,
    pub rename_all: Option<Case>,
    pub via: Option<Type>,
    pub runtime: Option<Path>,
    pub column_type: Option<(SimpleType, LitStr)>,
    pub rename: Option<LitStr>,
    /// The key, and the function if it is not `Default::default`.
    pub default: Option<(Span, Option<ExprPath>)>,
    pub skip: Option<Span>,
    pub flatten: Option<Span>,
    pub event_time: Option<Span>,
    /// This and the next have the span of their key.
    pub unit: Option<(Span, TimeFormat)>,
    pub out_of_order: Option<(Span, Duration)>,
}

impl Options {
    pub fn new(attributes: &[Attribute], place: &AttributeSite, errors: &mut Vec<Error>) -> Self {
        let mut options = Self::default();
        each_flow_key(attributes, errors, |meta| match place.key(meta)? {
            "stream" => set_once(&mut options.stream, text(meta)?, meta),
            "state" => set_once(&mut options.state, text(meta)?, meta),
            "exact" => set_once(&mut options.exact, flag(meta)?, meta),
            "rename_all" => set_once(&mut options.rename_all, case(&text(meta)?)?, meta),
            "via" => set_once(&mut options.via, code(meta, "via = String")?, meta),
            "crate" => set_once(&mut options.runtime, code(meta, "crate = path::to::flow_runtime")?, meta),
            "column_type" => set_once(&mut options.column_type, column_type(text(meta)?)?, meta),
            "rename" => set_once(&mut options.rename, text(meta)?, meta),
            "default" => {
                let function = meta.input.peek(Token![=]).then(|| code(meta, "default = path::to::function"));
                set_once(&mut options.default, (meta.path.span(), function.transpose()?), meta)
            }
            "event_time" => set_once(&mut options.event_time, flag(meta)?, meta),
            "unit" => set_once(&mut options.unit, (meta.path.span(), unit(&text(meta)?)?), meta),
            "out_of_order" => {
                set_once(&mut options.out_of_order, (meta.path.span(), duration(meta)?.0), meta)
            }
            "skip" => set_once(&mut options.skip, flag(meta)?, meta),
            _ => set_once(&mut options.flatten, flag(meta)?, meta),
        });
        options
    }
}

/// A path or a type, bare or in quotes as serde has them.
fn code<T: Parse>(meta: &ParseNestedMeta<'_>, example: &str) -> syn::Result<T> {
    let expected = |span| Error::new(span, format!("expected something like `{example}`"));
    let value = meta.value().map_err(|_| expected(meta.path.span()))?;
    let span = value.span();
    let parsed = if value.peek(LitStr) { value.parse::<LitStr>()?.parse() } else { value.parse() };
    parsed.ok().filter(|_| value.is_empty() || value.peek(Token![,])).ok_or_else(|| expected(span))
}

fn unit(name: &LitStr) -> syn::Result<TimeFormat> {
    let units = TimeFormat::ALL.into_iter().filter_map(|format| Some((format.unit()?.0, format)));
    let found = units.clone().find(|(known, _)| *known == name.value()).map(|(_, format)| format);
    let known = names::list(units.map(|(known, _)| known));
    let message = || format!("unknown unit `{}`; the units are {known}", name.value());
    found.ok_or_else(|| Error::new(name.span(), message()))
}

/// Turns a Rust name into a column's or a variant's.
pub(super) type Case = fn(&str) -> String;

fn case(name: &LitStr) -> syn::Result<Case> {
    const CASES: [(&str, Case); 8] = [
        ("lowercase", str::to_lowercase),
        ("UPPERCASE", str::to_uppercase),
        ("PascalCase", str::to_upper_camel_case),
        ("camelCase", str::to_lower_camel_case),
        ("snake_case", str::to_snake_case),
        ("SCREAMING_SNAKE_CASE", str::to_shouty_snake_case),
        ("kebab-case", str::to_kebab_case),
        ("SCREAMING-KEBAB-CASE", str::to_shouty_kebab_case),
    ];
    let found = CASES.iter().find(|(known, _)| *known == name.value());
    let message = || unknown("case", &name.value(), &CASES.map(|(known, _)| known));
    found.map(|&(_, case)| case).ok_or_else(|| Error::new(name.span(), message()))
}

/// The types that `column_type` can name.
pub(super) fn column_types() -> impl Iterator<Item = SimpleType> {
    SimpleType::ALL.iter().copied().filter(|simple| !matches!(simple, SimpleType::Null | SimpleType::Void))
}

fn column_type(name: LitStr) -> syn::Result<(SimpleType, LitStr)> {
    let written = name.value();
    // A spec's `type` key spells two of the types otherwise than its `type_v3` key.
    let wanted = match &*written {
        "boolean" => "bool",
        "any" => "yson",
        other => other,
    };
    if let Some(simple) = column_types().find(|simple| simple.name() == wanted) {
        return Ok((simple, name));
    }
    let rust_type = match wanted.split(['<', '(']).next() {
        Some("decimal") => "a `Decimal<PRECISION, SCALE>`",
        Some("optional") => "an `Option`",
        Some("list") => "a `Vec`",
        Some("dict") => "a `BTreeMap` or a `HashMap`",
        Some("struct") => "a struct with `#[derive(FlowRow)]`",
        Some("tuple") => "a tuple",
        _ => {
            let known: Vec<_> = column_types().map(SimpleType::name).collect();
            return Err(Error::new(name.span(), unknown("column type", &written, &known)));
        }
    };
    Err(Error::new(name.span(), format!("`column_type` names only simple types; make the field {rust_type}")))
}
