//! Small pieces of generated code. Some get the spans of what the user wrote, so that errors underline that.

use std::fmt::Debug;

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, format_ident, quote};

/// An expression of an `Option`, which means the same whatever the user's module calls `Some` and `None`.
pub(crate) fn optional(value: Option<impl ToTokens>) -> TokenStream {
    match value {
        Some(value) => quote!(::core::option::Option::Some(#value)),
        None => quote!(::core::option::Option::None),
    }
}

/// The name of a variant that has no fields.
pub(crate) fn variant(value: impl Debug) -> Ident {
    format_ident!("{}", format!("{value:?}"))
}

/// Variables that the user's paths, such as that of a `default`, cannot refer to.
pub(crate) fn locals<const N: usize>(names: [&str; N]) -> [Ident; N] {
    names.map(|name| Ident::new(name, Span::mixed_site()))
}

/// A call whose errors underline `place`.
pub(crate) fn call_at(place: &impl ToTokens, function: TokenStream, arguments: TokenStream) -> TokenStream {
    let function = spanning(place, function);
    spanning(place, quote!(#function(#arguments)))
}

/// Makes `tokens` start where `place` starts, and end where it ends. A macro cannot join spans, but the parser does.
pub(crate) fn spanning(place: &impl ToTokens, tokens: TokenStream) -> TokenStream {
    let spans: Vec<_> = place.to_token_stream().into_iter().map(|token| token.span()).collect();
    let mut tokens: Vec<_> = tokens.into_iter().collect();
    if let ([first, .., last], Some(&start), Some(&end)) = (&mut tokens[..], spans.first(), spans.last()) {
        first.set_span(start);
        last.set_span(end);
    }
    tokens.into_iter().collect()
}
