//! The code that stands beside a handler: its description, its loop, and its entry in the program's list.

use heck::ToSnakeCase;
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{GenericArgument, PathArguments, Type};

use super::asynchronous::AsyncKeys;
use super::parse::{HandlerFn, Parameter, SpecChoice};
use super::window::DeclaredWindow;
use crate::runtime_path::runtime_path;
use crate::tokens::{call_at, locals, optional, spanning, variant};

pub(super) fn handler(handler: &HandlerFn) -> TokenStream {
    let runtime = runtime_path();
    let HandlerFn { id, function, params, optional: is_optional, .. } = handler;
    let name = function.unraw().to_string();
    let line = quote_spanned!(function.span()=> ::core::line!());
    let positions = 0..params.len();
    let descriptions = params.iter().enumerate().map(|(position, param)| {
        let param = as_trait(&param.ty, position);
        quote!(#param::DESCRIPTION)
    });
    let infos = params.iter().enumerate().map(|(position, param)| param_info(handler, param, position));
    let spec_file = optional(if let SpecChoice::Path(path) = &handler.spec { Some(path) } else { None });
    let window = optional(handler.window.as_ref().map(DeclaredWindow::constant));
    let streams = handler.ordered.as_ref().map(|order| &order.streams);
    let ordered = optional(streams.map(|streams| quote!(&[#(#streams),*])));
    let calls = optional(handler.calls.as_ref().map(AsyncKeys::constant));
    let merging = merging(handler);
    let body = body(handler);
    let assertions = super::check::assertions(handler);
    quote! {
        const _: () = {
            use #runtime::__private as __flow;

            const __FLOW_PARAMS: &[(__flow::core::check::ParamType<'static>, __flow::Hook)] = &[#(#descriptions),*];
            const __FLOW_INFO: __flow::core::check::HandlerInfo<'static> = __flow::core::check::HandlerInfo {
                computation: #id,
                function: #name,
                file: ::core::file!(),
                line: #line,
                window: #window,
                ordered: #ordered,
                calls: #calls,
                params: &[#(#infos),*],
            };
            const __FLOW_MERGING: &[::core::option::Option<__flow::NewColumn>] = #merging;
            static __FLOW_HANDLER: __flow::Handler = __flow::Handler {
                info: __FLOW_INFO,
                module: ::core::module_path!(),
                optional: #is_optional,
                spec_file: #spec_file,
                hooks: &[#(__FLOW_PARAMS[#positions].1),*],
                merging: __FLOW_MERGING,
                function: || ::core::any::Any::type_id(&#function),
                body: #body,
            };
            __flow::inventory::submit!(__flow::Registered(&__FLOW_HANDLER));
            #assertions
        };
    }
}

/// For each parameter, how to make a window's state that merges, if the handler's window needs that and its type can.
fn merging(handler: &HandlerFn) -> TokenStream {
    if !handler.window.as_ref().is_some_and(|window| window.shape.merges()) {
        return quote!(&[]);
    }
    let types = handler.params.iter().map(|param| &param.ty);
    quote!({
        use __flow::Unmerged as _;
        &[#(__flow::MergeProbe::<#types>::MERGING),*]
    })
}

/// `<Type as Trigger>` or `<Type as Param>`. The compiler reports an unmet bound at the type, once.
fn as_trait(ty: &impl ToTokens, position: usize) -> TokenStream {
    if position == 0 { quote!(<#ty as __flow::Trigger>) } else { quote!(<#ty as __flow::Param>) }
}

/// As [`as_trait`], for the uses after the first, which must not repeat its error.
fn as_checked_trait(param: &Parameter, position: usize) -> TokenStream {
    let ty = &param.ty;
    as_trait(&spanning(ty, quote!(<[(); __FLOW_PARAMS.len()] as __flow::Once<#ty>>::Checked)), position)
}

fn param_info(handler: &HandlerFn, param: &Parameter, position: usize) -> TokenStream {
    let name = &param.name;
    let overrides = param.overrides.iter().map(|(key, value)| {
        let key = variant(key);
        quote!((__flow::core::check::OverrideKey::#key, #value))
    });
    let key = optional(handler.key.as_ref().filter(|_| position == 0).map(|key| {
        let fields = key.fields.iter().map(|field| field.unraw().to_string());
        quote!(&[#(#fields),*])
    }));
    let (wall_clock, argument) =
        (param.wall_clock, argument_name(&param.ty).unwrap_or_else(|| "resource".to_owned()));
    let ttl = optional(param.ttl);
    quote! {
        __flow::core::check::ParamInfo {
            name: #name,
            ty: __FLOW_PARAMS[#position].0,
            overrides: &[#(#overrides),*],
            key: #key,
            wall_clock: #wall_clock,
            ttl: #ttl,
            argument: #argument,
        }
    }
}

/// `geo_index` of `Resource<maps::GeoIndex>`. An alias that has no argument gives its own name.
fn argument_name(ty: &Type) -> Option<String> {
    let Type::Path(path) = ty else { return None };
    let last = path.path.segments.last()?;
    let argument = match &last.arguments {
        PathArguments::AngleBracketed(list) => list.args.iter().find_map(|argument| match argument {
            GenericArgument::Type(Type::Path(inner)) => inner.path.segments.last(),
            _ => None,
        }),
        _ => None,
    };
    Some(argument.unwrap_or(last).ident.unraw().to_string().to_snake_case())
}

/// Binds each parameter once, then calls the function for each row or, if it is `async`, for the only one.
fn body(handler: &HandlerFn) -> TokenStream {
    let [call, first, cause] = locals(["__flow_call", "__flow_first", "__flow_cause"]);
    let (mut bindings, mut items) = (Vec::new(), Vec::new());
    for (position, param) in handler.params.iter().enumerate().skip(1) {
        let bound = format_ident!("__flow_bound_{position}", span = Span::mixed_site());
        let as_param = as_checked_trait(param, position);
        bindings.push(quote!(let mut #bound = #as_param::bind(#call, #position);));
        // An argument repeats any error in its type, and errors with one text and one span are shown once.
        items.push(call_at(&param.ty, quote!(#as_param::item), quote!(&mut #bound, #cause)));
    }
    let trigger = as_checked_trait(&handler.params[0], 0);
    let function = &handler.function;
    let returns = handler.returns.as_ref().map_or_else(Span::call_site, Spanned::span);
    let outcome = quote_spanned!(Span::call_site().located_at(returns)=> <_ as __flow::HandlerResult<{ __FLOW_PARAMS[0].0.kind.can_reject() }>>);
    let called = quote!(#function(#first, #(#items),*));
    if handler.calls.is_some() {
        return quote! {
            __flow::HandlerBody::Async(|#call| ::std::boxed::Box::pin(async move {
                #(#bindings)*
                let (#first, #cause) = #trigger::only(#call)?;
                #outcome::into_result(#called.await)
            }))
        };
    }
    quote! {
        __flow::HandlerBody::Plain(|#call| {
            #(#bindings)*
            #trigger::for_each(#call, |#first, #cause| #outcome::into_result(#called))
        })
    }
}
