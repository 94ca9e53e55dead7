//! Gives generated code the spans of what the user wrote, so that errors underline that.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};

/// A call whose errors underline `place`.
pub(super) fn call_at(place: &impl ToTokens, function: TokenStream, arguments: TokenStream) -> TokenStream {
    let function = spanning(place, function);
    spanning(place, quote!(#function(#arguments)))
}

/// Makes `tokens` start where `place` starts, and end where it ends. A macro cannot join spans, but the parser does.
pub(super) fn spanning(place: &impl ToTokens, tokens: TokenStream) -> TokenStream {
    let spans: Vec<_> = place.to_token_stream().into_iter().map(|token| token.span()).collect();
    let mut tokens: Vec<_> = tokens.into_iter().collect();
    if let ([first, .., last], Some(&start), Some(&end)) = (&mut tokens[..], spans.first(), spans.last()) {
        first.set_span(start);
        last.set_span(end);
    }
    tokens.into_iter().collect()
}
