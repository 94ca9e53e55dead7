//! `#[computation]`: `parse` builds a model of the function, `validate` refuses what cannot be a handler,
//! `expand` emits the handler's loop, and `check` emits the assertions that compare it with the spec.
//! What a parameter is, is left to the runtime's traits.

mod asynchronous;
mod check;
mod expand;
mod order;
mod parse;
mod validate;
mod view;
mod window;

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Error, ItemFn};

pub(crate) fn computation(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let Ok(mut function) = syn::parse2::<ItemFn>(item.clone()) else {
        let message = "`#[computation]` goes on a free function, such as `fn on_hit(hit: Message<Hit>)`";
        let error = Error::new(proc_macro2::Span::call_site(), message).into_compile_error();
        return quote!(#item #error);
    };
    let mut errors = Vec::new();
    validate::signature(&function.sig, &mut errors);
    let handler = parse::handler(arguments, &mut function, &mut errors);
    if parse::is_last_attribute(&function) {
        asynchronous::desugar(&mut function);
    }
    // The function is emitted in any case, so that its callers and its own body get no further errors.
    let mut output = quote!(#[allow(clippy::needless_pass_by_value, clippy::too_many_arguments)]);
    match handler.filter(|_| errors.is_empty()) {
        Some(handler) => output.extend([function.to_token_stream(), expand::handler(&handler)]),
        None => {
            output.extend([quote!(#[allow(unused)] #function)]);
            output.extend(errors.into_iter().map(Error::into_compile_error));
        }
    }
    output
}
