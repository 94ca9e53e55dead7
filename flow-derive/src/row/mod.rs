//! `#[derive(FlowRow)]`: `options` and `model` read the type and refuse what cannot be, `verdict` has the
//! compiler judge each field's type, and `members` and `scalar` emit the impls. What a type is as a column is left
//! to the traits of `flow-core`.

mod event_time;
mod generics;
mod members;
mod model;
mod options;
mod scalar;
mod verdict;

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{DeriveInput, Error};

use self::model::{Body, DerivedType};
use crate::runtime_path::runtime_path;

pub(crate) fn derive(input: &DeriveInput) -> TokenStream {
    let (mut errors, is_plain) = (Vec::new(), input.generics.params.is_empty());
    let input = DerivedType::new(input, &mut errors);
    let runtime = input.options.runtime.as_ref().map_or_else(runtime_path, ToTokens::to_token_stream);
    let verdicts = verdict::expand(&input);
    let impls = match &input.body {
        _ if !errors.is_empty() => stand_ins(&input),
        Body::Row(fields) => {
            [members::column(&input, fields), members::row(&input, fields)].into_iter().collect()
        }
        Body::Tuple(fields) => members::column(&input, fields),
        Body::Newtype(fields) => scalar::newtype(&input, fields),
        Body::Via(stored) => scalar::via(&input, stored),
        Body::Enum(variants) => scalar::unit_enum(&input, variants),
    };
    let is_scalar = matches!(input.body, Body::Newtype(_) | Body::Via(_) | Body::Enum(_));
    let key = (is_scalar && is_plain && errors.is_empty()).then(|| {
        let ty = input.generics.self_type();
        quote!(__flow::scalar_key!(#ty);)
    });
    let errors = errors.into_iter().map(Error::into_compile_error);
    let list_item = input.generics.header(quote!(__flow::ListItem), &[], &[]);
    quote! {
        #(#errors)*
        const _: () = {
            use #runtime::__private::core::row::derived as __flow;
            use __flow::Otherwise as _;

            #verdicts
            #impls
            #list_item {}
            #key
        };
    }
}

/// Impls for a type that has an error, so that its uses get no further ones.
fn stand_ins(input: &DerivedType<'_>) -> TokenStream {
    let generics = &input.generics;
    let value = generics.header(quote!(__flow::Value<__flow::As<__K>>), &[quote!(__K)], &[]);
    let read = generics.read_header(quote!(__flow::As<__K>), &[quote!(__K)], &[]);
    let row = members::row(input, &[]);
    quote! {
        #value {
            const TYPE: __flow::TypeInfo<'static> = __flow::TypeInfo::Invalid;
            type Reader = ();
            type Builder = ();

            fn append(_: &mut (), _: &Self) -> __flow::Result<()> {
                __flow::Invalid::fail()
            }
        }

        #read {
            fn read(_: &(), _: __flow::usize) -> __flow::Result<Self> {
                __flow::Invalid::fail()
            }
        }

        #row
    }
}
