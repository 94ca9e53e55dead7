//! From tokens to a model of a handler, which keeps the tokens that errors point at.

use flow_core::check::OverrideKey;
use flow_core::window::LONGEST_WINDOW;
use flow_core::yson::duration::format;
use proc_macro2::{Span, TokenStream};
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::meta::ParseNestedMeta;
use syn::parse::Parser;
use syn::visit_mut::VisitMut;
use syn::{
    Attribute, Error, Expr, ExprLit, FnArg, Ident, ItemFn, Lifetime, Lit, LitStr, Pat, PatType, ReturnType,
    Token, Type,
};

use super::asynchronous::{self, AsyncKeys};
use super::order::{self, DeclaredOrder};
use super::window::{DeclaredWindow, WindowKeys};
use crate::attribute::{duration, each_flow_key, flag, key, set_once, text};

pub(super) struct HandlerFn {
    pub id: LitStr,
    pub spec: SpecChoice,
    /// Whether it is left out when the program runs with a spec that lacks its computation.
    pub optional: bool,
    pub key: Option<KeyFields>,
    pub window: Option<DeclaredWindow>,
    pub ordered: Option<DeclaredOrder>,
    /// It is there if the function is `async`.
    pub calls: Option<AsyncKeys>,
    pub function: Ident,
    /// Never empty.
    pub params: Vec<Parameter>,
    pub returns: Option<Type>,
}

/// `key = …`.
pub(super) struct KeyFields {
    pub tokens: TokenStream,
    pub fields: Vec<Ident>,
}

#[derive(Default)]
struct HandlerKeys {
    id: Option<LitStr>,
    spec: Option<SpecChoice>,
    optional: Option<()>,
    key: Option<KeyFields>,
    window: Option<DeclaredWindow>,
    ordered: Option<DeclaredOrder>,
    calls: AsyncKeys,
}

/// Which spec a handler is checked against while it compiles.
pub(super) enum SpecChoice {
    /// `pipeline.yson` beside `Cargo.toml`, if there is one.
    Default,
    /// `spec = "…"`, relative to the source file.
    Path(LitStr),
    /// `spec = false`.
    None,
}

pub(super) struct Parameter {
    /// Its variable, or else its pattern as written.
    pub name: String,
    /// `pattern: Type` as written, without attributes.
    pub tokens: TokenStream,
    /// With the function's own lifetimes left to inference, so that it can be named outside the function.
    pub ty: Type,
    pub overrides: Vec<(OverrideKey, LitStr)>,
    pub wall_clock: bool,
    /// In seconds.
    pub ttl: Option<u64>,
}

const KEYS: [&str; 12] = [
    "id",
    "key",
    "tumbling",
    "zone",
    "sliding",
    "every",
    "session",
    "ordered",
    "concurrency",
    "timeout",
    "optional",
    "spec",
];

const OVERRIDES: [OverrideKey; 4] =
    [OverrideKey::Stream, OverrideKey::State, OverrideKey::Timer, OverrideKey::Resource];

/// Takes the `#[flow(…)]` attributes off the function's parameters.
pub(super) fn handler(
    arguments: TokenStream,
    function: &mut ItemFn,
    errors: &mut Vec<Error>,
) -> Option<HandlerFn> {
    let HandlerKeys { id, spec, optional, key, window, ordered, calls } = self::arguments(arguments, errors);
    let is_async = function.sig.asyncness.is_some();
    if is_async {
        let words = window.iter().map(|it| &it.key).chain(ordered.iter().map(|it| &it.key));
        errors.extend(words.map(asynchronous::needs_state));
    } else {
        errors.extend(calls.on_plain_function());
    }
    let mut params = Vec::new();
    let is_last = is_last_attribute(function);
    for input in &mut function.sig.inputs {
        let FnArg::Typed(input) = input else { continue };
        params.push(parameter(input, errors));
        input.attrs.retain(|attribute| !(is_last && attribute.path().is_ident("flow")));
    }
    let returns = match &function.sig.output {
        ReturnType::Default => None,
        ReturnType::Type(_, ty) => Some(infer_lifetimes(ty)),
    };
    let (spec, optional) = (spec.unwrap_or(SpecChoice::Default), optional.is_some());
    Some(HandlerFn {
        id: id?,
        spec,
        optional,
        key,
        window,
        ordered,
        calls: is_async.then_some(calls),
        function: function.sig.ident.clone(),
        params,
        returns,
    })
}

/// A function may serve several computations. Only the last of its attributes may change it.
pub(super) fn is_last_attribute(function: &ItemFn) -> bool {
    let is_computation =
        |attribute: &Attribute| attribute.path().segments.last().is_some_and(|it| it.ident == "computation");
    !function.attrs.iter().any(is_computation)
}

fn arguments(tokens: TokenStream, errors: &mut Vec<Error>) -> HandlerKeys {
    let (mut keys, mut window_keys) = (HandlerKeys::default(), WindowKeys::default());
    let parser = syn::meta::parser(|meta| {
        if meta.path.is_ident("ttl") {
            let message = "`ttl` goes on a state's parameter: `#[flow(ttl = \"24h\")] seen: State<Seen>`";
            return Err(meta.error(message));
        }
        match key(&meta, &KEYS)? {
            "id" => set_once(&mut keys.id, text(&meta)?, &meta),
            "key" => set_once(&mut keys.key, key_fields(&meta)?, &meta),
            "ordered" => set_once(&mut keys.ordered, order::parse(&meta)?, &meta),
            "concurrency" => keys.calls.read_concurrency(&meta),
            "timeout" => keys.calls.read_timeout(&meta),
            "optional" => set_once(&mut keys.optional, (), &meta),
            "spec" => set_once(&mut keys.spec, spec_choice(&meta)?, &meta),
            word => window_keys.read(word, &meta),
        }
    });
    let parsed =
        parser.parse2(tokens.clone()).and_then(|()| window_keys.finish()).map(|found| keys.window = found);
    if let Ok(bare) = syn::parse2::<LitStr>(tokens) {
        errors.push(Error::new(bare.span(), format!("write `id = {}`", bare.token())));
    } else if let Err(error) = parsed {
        errors.push(error);
    } else if keys.id.is_none() {
        let message = "say which computation this belongs to: `#[computation(id = \"…\")]`";
        errors.push(Error::new(Span::call_site(), message));
    }
    keys
}

fn spec_choice(meta: &ParseNestedMeta<'_>) -> syn::Result<SpecChoice> {
    match meta.value().and_then(|value| value.parse()) {
        Ok(Lit::Str(path)) => Ok(SpecChoice::Path(path)),
        Ok(Lit::Bool(flag)) if !flag.value => Ok(SpecChoice::None),
        _ => Err(meta.error("expected `spec = \"path/from/this/file.yson\"` or `spec = false`")),
    }
}

fn key_fields(meta: &ParseNestedMeta<'_>) -> syn::Result<KeyFields> {
    const FORMS: &str = "write `key = field`, `key = (field, other)`, or `key = ()` for one key for all rows";
    let value: Expr = meta.value().and_then(|value| value.parse()).map_err(|_| meta.error(FORMS))?;
    let rest = meta.input.fork();
    let next =
        rest.parse::<Token![,]>().and_then(|_| rest.parse::<Ident>()).ok().filter(|_| !rest.peek(Token![=]));
    if let Some(next) = next.filter(|next| !["optional", "ordered"].iter().any(|flag| next == flag)) {
        let message =
            format!("put several fields in parentheses: `key = ({}, {next})`", value.to_token_stream());
        return Err(Error::new(next.span(), message));
    }
    let parts = match &value {
        Expr::Array(array) => {
            let fields: Vec<_> =
                array.elems.iter().map(|field| field.to_token_stream().to_string()).collect();
            return Err(Error::new_spanned(
                array,
                format!("use parentheses: `key = ({})`", fields.join(", ")),
            ));
        }
        Expr::Tuple(tuple) => tuple.elems.iter().collect(),
        Expr::Paren(inner) => vec![&*inner.expr],
        other => vec![other],
    };
    let mut fields: Vec<Ident> = Vec::new();
    for part in parts {
        let problem = match (syn::parse2::<Ident>(part.to_token_stream()), part) {
            (Ok(field), _) if !fields.contains(&field) => {
                fields.push(field);
                continue;
            }
            (Ok(field), _) => format!("`{field}` is in the key twice"),
            (_, Expr::Lit(ExprLit { lit: Lit::Str(text), .. })) => {
                format!("name the field without quotes: `{}`", text.value())
            }
            _ => format!(
                "a key is made of the row's own fields; {FORMS}\nhelp: an earlier handler can emit a row that has this value as a field"
            ),
        };
        return Err(Error::new_spanned(part, problem));
    }
    Ok(KeyFields { tokens: value.to_token_stream(), fields })
}

fn parameter(input: &PatType, errors: &mut Vec<Error>) -> Parameter {
    let mut overrides: Vec<(OverrideKey, LitStr)> = Vec::new();
    let (mut wall_clock, mut ttl) = (None, None);
    each_flow_key(&input.attrs, errors, |meta| {
        let words = [&OVERRIDES.map(OverrideKey::word)[..], &["wall_clock", "ttl"]].concat();
        let word = key(meta, &words)?;
        let key = match OVERRIDES.into_iter().find(|key| key.word() == word) {
            Some(key) => key,
            None if word == "ttl" => return set_once(&mut ttl, ttl_seconds(meta)?, meta),
            None => return set_once(&mut wall_clock, flag(meta)?, meta),
        };
        let value = text(meta)?;
        // Whether this parameter can stand for several streams is a matter of its type.
        let may_repeat = matches!(key, OverrideKey::Stream | OverrideKey::Timer);
        if overrides
            .iter()
            .any(|(known, name)| *known == key && (!may_repeat || name.value() == value.value()))
        {
            return Err(meta.error(format_args!("`{word}` is given twice")));
        }
        overrides.push((key, value));
        Ok(())
    });
    let name = match &*input.pat {
        Pat::Ident(variable) => variable.ident.unraw().to_string(),
        pattern => pattern.to_token_stream().to_string(),
    };
    let tokens = PatType { attrs: Vec::new(), ..input.clone() }.into_token_stream();
    Parameter {
        name,
        tokens,
        ty: infer_lifetimes(&input.ty),
        overrides,
        wall_clock: wall_clock.is_some(),
        ttl,
    }
}

fn ttl_seconds(meta: &ParseNestedMeta<'_>) -> syn::Result<u64> {
    let (ttl, span) = duration(meta)?;
    let problem = match ttl {
        ttl if ttl.is_zero() => "cannot be zero; write a length such as \"24h\"".to_owned(),
        ttl if ttl > LONGEST_WINDOW => format!("can be at most \"{}\"", format(LONGEST_WINDOW)),
        ttl if ttl.subsec_nanos() > 0 => {
            format!("follows the watermark, which counts whole seconds; write \"{}s\"", ttl.as_secs() + 1)
        }
        ttl => return Ok(ttl.as_secs()),
    };
    Err(Error::new(span, format!("`ttl` {problem}")))
}

fn infer_lifetimes(ty: &Type) -> Type {
    struct Infer;

    impl VisitMut for Infer {
        fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
            if lifetime.ident != "static" {
                lifetime.ident = Ident::new("_", lifetime.ident.span());
            }
        }
    }

    let mut ty = ty.clone();
    Infer.visit_type_mut(&mut ty);
    ty
}
