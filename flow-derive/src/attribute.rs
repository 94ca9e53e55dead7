//! The `key = value` lists inside attributes.

use flow_core::names;
use proc_macro2::TokenTree;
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

/// The position of this key among the known ones.
pub(crate) fn key(meta: &ParseNestedMeta<'_>, known: &[&str]) -> syn::Result<usize> {
    let word = meta.path.to_token_stream().to_string();
    known.iter().position(|known| *known == word).ok_or_else(|| {
        meta.error(match names::nearest(&word, known) {
            Some(near) => format!("unknown key `{word}`; did you mean `{near}`?"),
            None => format!("unknown key `{word}`; the keys are {}", names::list(known)),
        })
    })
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

pub(crate) fn set_once<T>(slot: &mut Option<T>, value: T, meta: &ParseNestedMeta<'_>) -> syn::Result<()> {
    match slot.replace(value) {
        Some(_) => {
            Err(Error::new_spanned(&meta.path, format!("`{}` is given twice", meta.path.to_token_stream())))
        }
        None => Ok(()),
    }
}
