//! The `key = value` lists inside attributes.

use std::time::Duration;

use flow_core::{names, yson};
use proc_macro2::{Span, TokenTree};
use quote::ToTokens;
use syn::meta::ParseNestedMeta;
use syn::spanned::Spanned;
use syn::{Attribute, Error, LitStr, Token};

/// Calls `read` for each key of each `#[flow(…)]`. A mistake in one key does not hide those in the next.
pub(crate) fn each_flow_key(
    attributes: &[Attribute],
    errors: &mut Vec<Error>,
    mut read: impl FnMut(&ParseNestedMeta<'_>) -> syn::Result<()>,
) {
    for attribute in attributes.iter().filter(|attribute| attribute.path().is_ident("flow")) {
        let parsed = attribute.parse_nested_meta(|meta| {
            if let Err(error) = read(&meta) {
                errors.push(error);
                while !meta.input.is_empty() && !meta.input.peek(Token![,]) {
                    meta.input.parse::<TokenTree>()?;
                }
            }
            Ok(())
        });
        errors.extend(parsed.err());
    }
}

/// This key, if it is among the known ones.
pub(crate) fn key<'a>(meta: &ParseNestedMeta<'_>, known: &[&'a str]) -> syn::Result<&'a str> {
    let word = meta.path.to_token_stream().to_string();
    known.iter().copied().find(|known| *known == word).ok_or_else(|| meta.error(unknown("key", &word, known)))
}

/// The message for a word that is none of the known ones, each of which is a `what`.
pub(crate) fn unknown(what: &str, word: &str, known: &[&str]) -> String {
    match names::nearest(word, known) {
        Some(near) => format!("unknown {what} `{word}`; did you mean `{near}`?"),
        None => format!("unknown {what} `{word}`; the {what}s are {}", names::list(known)),
    }
}

/// The `= "…"` after a key.
pub(crate) fn text(meta: &ParseNestedMeta<'_>) -> syn::Result<LitStr> {
    let word = meta.path.to_token_stream();
    let expected = |span| Error::new(span, format!("expected a string: `{word} = \"…\"`"));
    let value = meta.value().map_err(|_| expected(meta.path.span()))?;
    let span = value.span();
    let text: LitStr = value.parse().map_err(|_| expected(span))?;
    if text.value().is_empty() {
        Err(Error::new(span, format!("`{word}` cannot be empty")))
    } else {
        Ok(text)
    }
}

/// A key that takes no value.
pub(crate) fn flag(meta: &ParseNestedMeta<'_>) -> syn::Result<Span> {
    if meta.input.is_empty() || meta.input.peek(Token![,]) {
        return Ok(meta.path.span());
    }
    let word = meta.path.to_token_stream();
    Err(meta.error(format_args!("`{word}` takes no value; write `#[flow({word})]`")))
}

/// The `= "10s"` after a key, and where it stands. The unit must be there, since a spec would read a bare number as
/// milliseconds.
pub(crate) fn duration(meta: &ParseNestedMeta<'_>) -> syn::Result<(Duration, Span)> {
    let text = text(meta)?;
    let written = text.value();
    let parsed = yson::duration::parse(&written).filter(|_| written.ends_with(char::is_alphabetic));
    parsed.map(|duration| (duration, text.span())).ok_or_else(|| {
        let help = "write one number and one unit, as in \"90s\"; the units are ns, us, ms, s, m, h, d and w";
        Error::new(text.span(), format!("`{written}` is not a duration; {help}"))
    })
}

pub(crate) fn set_once<T>(slot: &mut Option<T>, value: T, meta: &ParseNestedMeta<'_>) -> syn::Result<()> {
    if slot.replace(value).is_none() {
        return Ok(());
    }
    Err(Error::new_spanned(&meta.path, format!("`{}` is given twice", meta.path.to_token_stream())))
}
