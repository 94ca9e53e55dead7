//! What is particular to an `async fn`: `concurrency`, `timeout`, and the form in which the function is emitted.

use std::time::Duration;

use flow_core::check::AsyncCalls;
use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::meta::ParseNestedMeta;
use syn::{Error, ItemFn, LitInt, ReturnType, parse_quote};

use super::validate::impl_trait;
use crate::attribute::{duration, set_once};
use crate::tokens::optional;

/// Each value comes with the word that names it.
#[derive(Default)]
pub(super) struct AsyncKeys {
    concurrency: Option<(TokenStream, usize)>,
    timeout: Option<(TokenStream, Duration)>,
}

impl AsyncKeys {
    pub(super) fn read_concurrency(&mut self, meta: &ParseNestedMeta<'_>) -> syn::Result<()> {
        const MOST: usize = AsyncCalls::MOST_CONCURRENCY;
        const FORM: &str = "write how many calls may be in flight at once, as in `concurrency = 100`";
        let written: LitInt = meta.value().and_then(|value| value.parse()).map_err(|_| meta.error(FORM))?;
        let Some(number) = written.base10_parse().ok().filter(|number| (1..=MOST).contains(number)) else {
            return Err(Error::new(written.span(), format!("`concurrency` goes from 1 to {MOST}; {FORM}")));
        };
        set_once(&mut self.concurrency, (meta.path.to_token_stream(), number), meta)
    }

    pub(super) fn read_timeout(&mut self, meta: &ParseNestedMeta<'_>) -> syn::Result<()> {
        let (timeout, span) = duration(meta)?;
        if timeout.is_zero() {
            let message = "`timeout` cannot be zero; write a length such as \"2s\", or remove it to wait without a limit";
            return Err(Error::new(span, message));
        }
        set_once(&mut self.timeout, (meta.path.to_token_stream(), timeout), meta)
    }

    /// The errors for writing these keys on a function that is not `async`.
    pub(super) fn on_plain_function(&self) -> impl Iterator<Item = Error> {
        let words = [self.concurrency.as_ref().map(|it| &it.0), self.timeout.as_ref().map(|it| &it.0)];
        words.into_iter().flatten().map(|word| {
            let message = format!(
                "`{word}` is for the calls of an `async fn`; make the handler one, or remove `{word}`"
            );
            Error::new_spanned(word, message)
        })
    }

    /// An expression of the type `AsyncCalls`.
    pub(super) fn constant(&self) -> TokenStream {
        let concurrency = optional(self.concurrency.as_ref().map(|(_, number)| number));
        let timeout = optional(self.timeout.as_ref().map(|(_, timeout)| {
            let (seconds, nanos) = (timeout.as_secs(), timeout.subsec_nanos());
            quote!(::core::time::Duration::new(#seconds, #nanos))
        }));
        quote!(__flow::core::check::AsyncCalls { concurrency: #concurrency, timeout: #timeout })
    }
}

/// The error for a window or `ordered`, whose key is `word`, on an `async fn`.
pub(super) fn needs_state(word: &TokenStream) -> Error {
    let message = format!(
        "an `async` handler cannot have `{word}`, since its calls overlap\nhelp: emit a row from here, and write \
         `{word}` on a plain `fn` of another computation"
    );
    Error::new_spanned(word, message)
}

/// Rewrites an `async fn` as a `fn` that returns a future, because only there may `Message<T>` leave out its lifetime.
pub(super) fn desugar(function: &mut ItemFn) {
    if function.sig.asyncness.take().is_none() {
        return;
    }
    let output = match &function.sig.output {
        ReturnType::Default => parse_quote!(()),
        ReturnType::Type(_, ty) => (**ty).clone(),
    };
    // An `async` block takes its type from its first `return`, and `?` and coercions need to know that type.
    let typed_return = impl_trait(&output).is_none().then(|| {
        quote!(if let ::core::option::Option::Some(__flow_never) = ::core::option::Option::None::<#output> {
            return __flow_never;
        })
    });
    let statements = &function.block.stmts;
    function.block.stmts = parse_quote!(async move { #typed_return #(#statements)* });
    function.sig.output = parse_quote!(-> impl ::core::future::Future<Output = #output>);
    function.attrs.push(parse_quote!(#[allow(clippy::manual_async_fn)]));
}
