//! The derived type, with the tokens that errors point at, and the rules that need no knowledge of types.

use flow_core::schema::SimpleType;
use proc_macro2::{Span, TokenStream};
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::{Attribute, Data, DataEnum, DeriveInput, Error, Fields, Ident, LitStr, Member};

use super::generics::{Generics, Mentions};
use super::options::{AttributeSite, Case, Options};

pub(super) struct DerivedType<'a> {
    /// Without `r#`.
    pub name: String,
    pub generics: Generics<'a>,
    pub options: Options,
    pub body: Body,
}

pub(super) enum Body {
    /// A struct with named fields or none: a row, and a `struct` column.
    Row(Vec<Field>),
    Tuple(Vec<Field>),
    /// A tuple struct with one field that is not skipped.
    Newtype(Vec<Field>),
    /// The type that it is kept as, as if that were a field.
    Via(Box<Field>),
    Enum(Vec<EnumVariant>),
}

pub(super) struct Field {
    /// Its place among all the fields, skipped ones too.
    pub index: usize,
    pub member: Member,
    pub column: LitStr,
    pub ty: TokenStream,
    pub mentions: Mentions,
    pub options: Options,
    pub doc: Option<String>,
    /// Whether it has an error already.
    pub faulty: bool,
}

pub(super) struct EnumVariant {
    pub ident: Ident,
    pub text: LitStr,
}

/// The fields that are not skipped.
pub(super) fn kept(fields: &[Field]) -> impl Iterator<Item = &Field> + Clone {
    fields.iter().filter(|field| field.options.skip.is_none())
}

impl<'a> DerivedType<'a> {
    pub fn new(input: &'a DeriveInput, errors: &mut Vec<Error>) -> Self {
        let place = match &input.data {
            _ if Options::new(&input.attrs, &AttributeSite::VIA, &mut Vec::new()).via.is_some() => {
                AttributeSite::VIA
            }
            Data::Struct(data) if matches!(data.fields, Fields::Unnamed(_)) => AttributeSite::TUPLE,
            Data::Enum(_) => AttributeSite::ENUM,
            Data::Struct(_) | Data::Union(_) => AttributeSite::ROW,
        };
        let (mut options, generics) = (Options::new(&input.attrs, &place, errors), Generics::new(input));
        let body = match (&input.data, options.via.take()) {
            (data, Some(stored)) => {
                refuse_inner_options(data, errors);
                let options = Options { column_type: options.column_type.take(), ..Options::default() };
                let mut stored = Field::new(0, Member::from(0), &stored, options, &generics);
                stored.faulty = !stored.check(errors);
                Body::Via(Box::new(stored))
            }
            (Data::Struct(data), None) => {
                let fields = fields(&data.fields, options.rename_all, &generics, errors);
                match (&data.fields, kept(&fields).count()) {
                    (Fields::Unnamed(_), 1) => Body::Newtype(fields),
                    (Fields::Unnamed(_), 2..) => Body::Tuple(fields),
                    _ => Body::Row(fields),
                }
            }
            (Data::Enum(data), None) => Body::Enum(variants(data, options.rename_all, errors)),
            (Data::Union(data), None) => {
                errors.push(Error::new(
                    data.union_token.span,
                    "a union cannot be a row or a column; use a struct",
                ));
                Body::Row(Vec::new())
            }
        };
        Self { name: input.ident.unraw().to_string(), generics, options, body }
    }
}

impl Field {
    fn new(index: usize, member: Member, ty: &syn::Type, options: Options, generics: &Generics<'_>) -> Self {
        let (ty, mentions) = generics.resolve(ty);
        let column = LitStr::new("", Span::call_site());
        Self { index, member, column, ty, mentions, options, doc: None, faulty: false }
    }

    /// As in the source, without `r#`.
    pub fn name(&self) -> String {
        match &self.member {
            Member::Named(ident) => ident.unraw().to_string(),
            Member::Unnamed(index) => index.index.to_string(),
        }
    }

    pub fn column_type(&self) -> Option<SimpleType> {
        self.options.column_type.as_ref().map(|&(simple, _)| simple)
    }

    /// Whether all is well.
    fn check(&self, errors: &mut Vec<Error>) -> bool {
        let before = errors.len();
        errors.extend(self.conflicts());
        let Options { event_time, unit, out_of_order, .. } = &self.options;
        let timed =
            [("unit", unit.map(|(span, _)| span)), ("out_of_order", out_of_order.map(|(span, _)| span))];
        errors.extend(timed.into_iter().filter(|_| event_time.is_none()).filter_map(|(key, span)| {
            Some(Error::new(
                span?,
                format!("`{key}` describes an event time; write `#[flow(event_time, {key} = …)]`"),
            ))
        }));
        if self.options.skip.is_none() && self.column_type() != Some(SimpleType::Yson) {
            errors.extend(self.mentions.itself.map(|span| {
                let message = "a column's type cannot contain itself; to keep this field as a document, derive \
                    serde's `Serialize` and `Deserialize` and add `#[flow(column_type = \"yson\")]`";
                Error::new(span, message)
            }));
            errors.extend(self.mentions.static_lifetime.map(|span| {
                let message = "a row borrows from its batch, which is not `'static`; give the type a lifetime \
                    parameter and use that here, or use an owned type such as `String`";
                Error::new(span, message)
            }));
        }
        if let (Some(_), Some((span, _))) = (event_time, &self.options.default) {
            errors.push(Error::new(*span, "every row needs an event time of its own; remove `default`"));
        }
        if self.column_type() == Some(SimpleType::Yson) && self.mentions.lifetimes {
            errors.push(Error::new_spanned(&self.ty, "a `yson` field cannot borrow; use an owned type"));
        }
        errors.len() == before
    }

    fn conflicts(&self) -> Vec<Error> {
        let Options { column_type, rename, default, skip, flatten, .. } = &self.options;
        let column_type = ("column_type", column_type.as_ref().map(|(_, name)| name.span()));
        let rename = ("rename", rename.as_ref().map(LitStr::span));
        let (last, reason) = match (skip, flatten) {
            (Some(_), _) => (("flatten", *flatten), "a field with `skip` has no column"),
            (_, Some(_)) => (
                ("default", default.as_ref().map(|&(span, _)| span)),
                "a field with `flatten` has no column of its own",
            ),
            _ => return Vec::new(),
        };
        let error =
            |(key, span): (&str, Option<Span>)| Some(Error::new(span?, format!("{reason}; remove `{key}`")));
        [column_type, rename, last, ("event_time", self.options.event_time)]
            .into_iter()
            .filter_map(error)
            .collect()
    }
}

fn fields(
    fields: &Fields,
    case: Option<Case>,
    generics: &Generics<'_>,
    errors: &mut Vec<Error>,
) -> Vec<Field> {
    let mut all: Vec<Field> = Vec::new();
    for (index, (source, member)) in fields.iter().zip(fields.members()).enumerate() {
        let before = errors.len();
        let place = if source.ident.is_some() { AttributeSite::FIELD } else { AttributeSite::UNNAMED_FIELD };
        let options = Options::new(&source.attrs, &place, errors);
        let mut field = Field::new(index, member, &source.ty, options, generics);
        field.faulty = !field.check(errors) || errors.len() > before;
        field.doc = doc(&source.attrs);
        field.column = match &source.ident {
            Some(ident) => outside_name(ident, &field.options, case),
            None => LitStr::new(&kept(&all).count().to_string(), Span::call_site()),
        };
        all.push(field);
    }
    let mut times = kept(&all).filter_map(|field| Some((field.name(), field.options.event_time?)));
    if let (Some((first, _)), Some((second, span))) = (times.next(), times.next()) {
        let message =
            format!("`{first}` and `{second}` are both the event time; keep `event_time` on one of them");
        errors.push(Error::new(span, message));
    }
    drop(times);
    let columns = kept(&all).filter(|field| field.options.flatten.is_none());
    refuse_repeats(columns.map(|field| (field.name(), &field.column)), "the column", errors);
    all
}

fn variants(data: &DataEnum, case: Option<Case>, errors: &mut Vec<Error>) -> Vec<EnumVariant> {
    if let Some(variant) = data.variants.iter().find(|variant| !variant.fields.is_empty()) {
        let message = "an enum is kept as the name of its variant, so a variant cannot have fields\n\
            to keep all of it, derive serde's `Serialize` and `Deserialize` in place of `FlowRow`, and put \
            `#[flow(column_type = \"yson\")]` on the field that holds it";
        errors.push(Error::new_spanned(&variant.fields, message));
    } else if data.variants.is_empty() {
        errors
            .push(Error::new(data.brace_token.span.join(), "an enum with no variants has no value to keep"));
    }
    let variant = |variant: &syn::Variant| {
        let options = Options::new(&variant.attrs, &AttributeSite::VARIANT, errors);
        EnumVariant { ident: variant.ident.clone(), text: outside_name(&variant.ident, &options, case) }
    };
    let variants: Vec<_> = data.variants.iter().map(variant).collect();
    refuse_repeats(variants.iter().map(|it| (it.ident.unraw().to_string(), &it.text)), "kept as", errors);
    variants
}

fn outside_name(ident: &Ident, options: &Options, case: Option<Case>) -> LitStr {
    let name = ident.unraw().to_string();
    let name = case.map_or_else(|| name.clone(), |case| case(&name));
    options.rename.clone().unwrap_or_else(|| LitStr::new(&name, ident.span()))
}

/// `names` has each Rust name with its name outside.
fn refuse_repeats<'a>(
    names: impl Iterator<Item = (String, &'a LitStr)>,
    role: &str,
    errors: &mut Vec<Error>,
) {
    let mut owners = std::collections::BTreeMap::new();
    for (name, outside) in names {
        if let Some(owner) = owners.insert(outside.value(), name.clone()) {
            let message = format!(
                "`{owner}` and `{name}` are both {role} `{}`; give one of them another name with \
                `#[flow(rename = \"…\")]`",
                outside.value()
            );
            errors.push(Error::new(outside.span(), message));
        }
    }
}

fn refuse_inner_options(data: &Data, errors: &mut Vec<Error>) {
    let mut refuse =
        |attributes: &[Attribute]| drop(Options::new(attributes, &AttributeSite::INSIDE_VIA, errors));
    match data {
        Data::Struct(data) => data.fields.iter().for_each(|field| refuse(&field.attrs)),
        Data::Union(data) => data.fields.named.iter().for_each(|field| refuse(&field.attrs)),
        Data::Enum(data) => {
            for variant in &data.variants {
                refuse(&variant.attrs);
                variant.fields.iter().for_each(|field| refuse(&field.attrs));
            }
        }
    }
}

fn doc(attributes: &[Attribute]) -> Option<String> {
    let line = |attribute: &Attribute| {
        let pair = attribute.meta.require_name_value().ok().filter(|pair| pair.path.is_ident("doc"))?;
        let line = syn::parse2::<LitStr>(pair.value.to_token_stream()).ok()?.value();
        Some(line.strip_prefix(' ').unwrap_or(&line).to_owned())
    };
    let doc = attributes.iter().filter_map(line).collect::<Vec<_>>().join("\n");
    Some(doc.trim().to_owned()).filter(|doc| !doc.is_empty())
}
