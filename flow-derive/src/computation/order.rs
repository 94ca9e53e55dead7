//! `ordered`, and `ordered = [first, second]`.

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::meta::ParseNestedMeta;
use syn::{Error, ExprArray, Ident, LitStr, Token};

pub(super) struct DeclaredOrder {
    /// The word `ordered`.
    pub key: TokenStream,
    pub streams: Vec<LitStr>,
}

pub(super) fn parse(meta: &ParseNestedMeta<'_>) -> syn::Result<DeclaredOrder> {
    const FORMS: &str =
        "write `ordered`, or `ordered = [first, second]` to say which stream goes first at equal times";
    let mut order = DeclaredOrder { key: meta.path.to_token_stream(), streams: Vec::new() };
    if meta.input.is_empty() || meta.input.peek(Token![,]) {
        return Ok(order);
    }
    let list: ExprArray = meta.value().and_then(|value| value.parse()).map_err(|_| meta.error(FORMS))?;
    for item in &list.elems {
        // A stream whose id is no identifier is written in quotes.
        let stream = syn::parse2::<Ident>(item.to_token_stream())
            .map(|name| LitStr::new(&name.unraw().to_string(), name.span()))
            .or_else(|_| syn::parse2(item.to_token_stream()))
            .map_err(|_| Error::new_spanned(item, format!("expected a stream's name; {FORMS}")))?;
        if order.streams.iter().any(|known| known.value() == stream.value()) {
            return Err(Error::new(stream.span(), format!("`{}` is in the list twice", stream.value())));
        }
        order.streams.push(stream);
    }
    Ok(order)
}
