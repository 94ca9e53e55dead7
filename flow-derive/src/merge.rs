//! `#[derive(Merge)]`.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, parse_quote};

use crate::runtime_path::runtime_path;

pub(crate) fn derive(input: &DeriveInput) -> TokenStream {
    let Data::Struct(data) = &input.data else {
        let message = "only a struct can be merged field by field; write `impl Merge` for this type";
        return Error::new(input.ident.span(), message).into_compile_error();
    };
    let (runtime, name, mut generics) = (runtime_path(), &input.ident, input.generics.clone());
    if generics.type_params().next().is_some() {
        let types = data.fields.iter().map(|field| &field.ty);
        let bounds = types.map(|ty| -> syn::WherePredicate { parse_quote!(#ty: #runtime::Merge) });
        generics.make_where_clause().predicates.extend(bounds);
    }
    let (parameters, arguments, bounds) = generics.split_for_impl();
    let merges = data.fields.iter().zip(data.fields.members()).map(|(field, member)| {
        let ty = &field.ty;
        let merge = quote_spanned!(ty.span()=> <#ty as __FlowMerge>::merge);
        quote!(#merge(&mut self.#member, &__other.#member);)
    });
    quote! {
        const _: () = {
            use #runtime::Merge as __FlowMerge;

            #[automatically_derived]
            impl #parameters __FlowMerge for #name #arguments #bounds {
                #[inline]
                fn merge(&mut self, __other: &Self) {
                    #(#merges)*
                }
            }
        };
    }
}
