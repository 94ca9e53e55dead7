//! The constants that make the compiler check a handler against its spec.
//!
//! A macro sees only how a type is spelled, so it cannot compare columns itself. It writes out what the spec
//! says, and the rules run in a constant, where the type's columns are known.

use flow_core::check::{ComputationView, find_computation, window_mismatch};
use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::Error;

use super::parse::{HandlerFn, SpecChoice};
use super::{view, window};
use crate::spec_file::{SpecFile, describe};
use crate::tokens::{call_at, optional};

/// Items for the block that has `__flow` and `__FLOW_INFO`.
pub(super) fn assertions(handler: &HandlerFn) -> TokenStream {
    let (file, view, error) = match against_spec(handler) {
        Ok((file, view)) => (file, view, None),
        Err(error) => (None, None, Some(error.into_compile_error())),
    };
    let has_no_file = file.as_ref().is_some_and(|file| file.is_absent);
    let (name, bytes) = file.map_or_else(|| (String::new(), quote!(&[])), |file| (file.name, file.bytes));
    let view = optional(view.map(|view| quote!(&#view)));
    let subject = |position: usize| match handler.calls {
        Some(_) => quote!(AsyncParam(#position, #has_no_file)),
        None if has_no_file => quote!(ParamWithoutFile(#position)),
        None => quote!(Param(#position)),
    };
    let params = handler.params.iter().enumerate();
    let mut assertions: Vec<_> =
        params.map(|(position, param)| assertion(&param.tokens, subject(position))).collect();
    if let Some(key) = &handler.key {
        let fields = key.fields.iter().enumerate();
        assertions.extend(fields.map(|(position, field)| assertion(field, quote!(KeyField(#position)))));
        assertions.push(assertion(&key.tokens, quote!(Key)));
    }
    assertions.extend(window_assertions(handler));
    if let Some(order) = &handler.ordered {
        assertions.push(assertion(&order.key, quote!(Ordered(#has_no_file))));
        assertions
            .extend(order.streams.iter().map(|stream| assertion(stream, quote!(OrderedStream(#stream)))));
    }
    quote! {
        #error
        const __FLOW_SPEC: __flow::core::check::SpecText<'static> =
            __flow::core::check::SpecText { name: #name, bytes: #bytes };
        const __FLOW_VIEW: ::core::option::Option<&__flow::core::check::ComputationView<'static>> = #view;
        #(#assertions)*
    }
}

fn window_assertions(handler: &HandlerFn) -> Vec<TokenStream> {
    let params = handler.params.iter().map(|param| &param.tokens).enumerate();
    let Some(window) = &handler.window else {
        let is_absent = handler.calls.is_none() && window::is_absent_from_file(&handler.id);
        let others = params.skip(1).filter(|_| is_absent);
        return others.map(|(position, param)| assertion(param, quote!(WithoutWindow(#position)))).collect();
    };
    let merging = params.filter(|_| window.shape.merges()).map(|(position, param)| {
        assertion(param, quote!(Merging(#position, __FLOW_MERGING[#position].is_some())))
    });
    merging.chain([assertion(&window.key, quote!(Window(__FLOW_INFO.window.as_ref().unwrap())))]).collect()
}

/// The spec's file, and what it says of the handler's computation.
fn against_spec(handler: &HandlerFn) -> syn::Result<(Option<SpecFile>, Option<TokenStream>)> {
    let path = match &handler.spec {
        SpecChoice::Default => None,
        SpecChoice::Path(path) => Some(path),
        SpecChoice::None => return Ok((None, None)),
    };
    let id = handler.id.value();
    let file = SpecFile::load(path, &format!("{} of {id}", handler.function))?;
    let Some(SpecFile { parsed: Some((spec, source)), .. }) = &file else { return Ok((file, None)) };
    let computation = find_computation(spec, &id)
        .map_err(|problem| Error::new(handler.id.span(), describe(&problem, source)))?;
    if let (Some(window), Some(written)) = (&handler.window, &computation.window)
        && window.shape.to_string() != *written
    {
        return Err(Error::new_spanned(
            &window.key,
            describe(&window_mismatch(computation, &window.shape), source),
        ));
    }
    let view = ComputationView::with(spec, computation, view::computation);
    Ok((file, Some(view)))
}

/// A failure underlines `place`.
fn assertion(place: &impl ToTokens, subject: TokenStream) -> TokenStream {
    let arguments =
        quote!(__FLOW_SPEC, __FLOW_VIEW, __FLOW_INFO.params, __flow::core::check::Assertion::#subject);
    let call = call_at(place, quote!(__flow::core::check::assert_param), arguments);
    quote! {
        #[allow(long_running_const_eval)]
        const _: () = #call;
    }
}
