//! Types that are kept as another: newtypes, types with `via`, and enums.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};

use super::model::{DerivedType, EnumVariant, Field, kept};
use super::verdict::{call_at, natural};
use crate::tokens::locals;

pub(super) fn newtype(input: &DerivedType<'_>, fields: &[Field]) -> TokenStream {
    let [value, stored] = locals(["value", "stored"]);
    let inner = kept(fields).next().expect("a newtype keeps one field");
    let (member, members) = (&inner.member, fields.iter().map(|field| &field.member));
    let values = fields.iter().map(|field| match field.options.skip {
        Some(_) => field.default_value(),
        None => stored.to_token_stream(),
    });
    let conversion = Conversion {
        store: quote!(&#value.#member),
        store_mut: Some(quote!(&mut #value.#member)),
        load: quote!(__flow::Ok(Self { #(#members: #values),* })),
        load_bounds: fields.iter().filter_map(Field::default_bound).collect(),
    };
    conversion.through_field(input, inner)
}

pub(super) fn via(input: &DerivedType<'_>, field: &Field) -> TokenStream {
    let [value, stored] = locals(["value", "stored"]);
    let (ty, name) = (&field.ty, &input.name);
    let store = call_at(ty, "stored", quote!(#value));
    let conversion = Conversion {
        store: quote!(&#store),
        store_mut: None,
        load: call_at(ty, "convert", quote!(#stored, #name)),
        load_bounds: Vec::new(),
    };
    conversion.through_field(input, field)
}

pub(super) fn unit_enum(input: &DerivedType<'_>, variants: &[EnumVariant]) -> TokenStream {
    let [value, stored] = locals(["value", "stored"]);
    let idents: Vec<_> = variants.iter().map(|variant| &variant.ident).collect();
    let texts: Vec<_> = variants.iter().map(|variant| variant.text.value()).collect();
    let conversion = Conversion {
        store: quote!(&match #value { #(Self::#idents { .. } => #texts,)* }),
        store_mut: None,
        load: quote! {
            match #stored {
                #(#texts => __flow::Ok(Self::#idents {}),)*
                _ => __flow::Err(__flow::unknown_variant(#stored, &[#(#texts),*])),
            }
        },
        load_bounds: Vec::new(),
    };
    let (how, params) = (quote!(__flow::As<__K>), [quote!(__K: __flow::Textual)]);
    conversion.expand(&Stored {
        value_header: input.generics.header(quote!(__flow::Value<#how>), &params, &[]),
        read_header: input.generics.read_header(how.clone(), &params, &[]),
        value: quote!(<&'static __flow::str as __flow::Value<#how>>),
        read: quote!(<&'__r __flow::str as __flow::Read<'__r, #how>>),
        how,
    })
}

struct Conversion {
    /// From `value`, a reference to what is stored.
    store: TokenStream,
    /// The same to change in place, if what is stored is a part of `value`.
    store_mut: Option<TokenStream>,
    /// From `stored`, a `Result<Self>`.
    load: TokenStream,
    load_bounds: Vec<TokenStream>,
}

/// The headers of a type's impls, and the impls of the stored type that they call.
struct Stored {
    value_header: TokenStream,
    read_header: TokenStream,
    /// The argument of `Value` in those headers.
    how: TokenStream,
    value: TokenStream,
    read: TokenStream,
}

impl Conversion {
    /// Unless `field` has a `column_type`, the type takes any that the field's type does.
    fn through_field(&self, input: &DerivedType<'_>, field: &Field) -> TokenStream {
        let (outer, params) = match field.column_type() {
            Some(_) => (natural(), Vec::new()),
            None => (quote!(__flow::As<__K>), vec![quote!(__K)]),
        };
        let (ty, how, generics) = (&field.ty, field.how_or(outer.clone()), &input.generics);
        let (value, read) = (quote!(__flow::Value<#how>), quote!(__flow::Read<'__r, #how>));
        let read_bounds = [&self.load_bounds[..], &[quote!(#ty: #read)]].concat();
        self.expand(&Stored {
            value_header: generics.header(quote!(__flow::Value<#outer>), &params, &[quote!(#ty: #value)]),
            read_header: generics.read_header(outer.clone(), &params, &read_bounds),
            value: quote!(<#ty as #value>),
            read: generics.reading(&quote!(<#ty as #read>)),
            how: outer,
        })
    }

    fn expand(&self, stored: &Stored) -> TokenStream {
        let Self { store, load, .. } = self;
        let Stored { value_header, read_header, how, value: as_value, read: as_read } = stored;
        let [value, stored, builder, reader, row] = locals(["value", "stored", "builder", "reader", "row"]);
        // A plain `Self::Reader` could also be a variant.
        let this = quote!(<Self as __flow::Value<#how>>);
        let tracked = self.store_mut.iter().map(|inner| {
            quote! {
                #[inline(always)]
                fn tracked(#value: &mut Self, #row: __flow::VisitTracked<'_>) {
                    #as_value::tracked(#inner, #row);
                }
            }
        });
        quote! {
            #value_header {
                const TYPE: __flow::TypeInfo<'static> = #as_value::TYPE;
                type Reader = #as_value::Reader;
                type Builder = #as_value::Builder;

                #[inline]
                fn append(#builder: &mut #this::Builder, #value: &Self) -> __flow::Result<()> {
                    #as_value::append(#builder, #store)
                }

                #[inline]
                fn is_null(#value: &Self) -> __flow::bool {
                    #as_value::is_null(#store)
                }

                #(#tracked)*
            }

            #read_header {
                #[inline]
                fn read(#reader: &'__r #this::Reader, #row: __flow::usize) -> __flow::Result<Self> {
                    let #stored = #as_read::read(#reader, #row)?;
                    #load
                }
            }
        }
    }
}
