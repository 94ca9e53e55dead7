//! Structs whose fields are columns.

use heck::ToSnakeCase;
use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::LitStr;

use super::event_time;
use super::model::{Body, DerivedType, Field, kept};
use super::verdict::{call_at, natural};
use crate::tokens::{locals, optional};

impl Field {
    /// `<Type as Value<…>>`
    pub(super) fn as_value(&self) -> TokenStream {
        let (ty, how) = (&self.ty, self.how());
        quote!(<#ty as __flow::Value<#how>>)
    }

    /// Its place in the reader and in the builder.
    fn slot(&self) -> Ident {
        format_ident!("field_{}", self.index)
    }

    /// A generic field's reader or builder is a parameter of the struct's. The field's own parameters would not do:
    /// they may borrow, and readers and builders are `'static`.
    fn parameter(&self) -> Option<Ident> {
        self.mentions.is_generic().then(|| format_ident!("__P{}", self.index))
    }

    /// What a generic field needs in order to have the trait that `bound` makes of a way to keep it.
    fn bounds(&self, bound: impl Fn(TokenStream) -> TokenStream) -> Vec<TokenStream> {
        let ty = &self.ty;
        if self.mentions.lifetimes {
            // A bound on the whole type would hide that its reader is the same for every lifetime.
            let bound = bound(natural());
            let params = self.mentions.type_params.iter();
            return params.map(|param| quote!(#param: #bound + __flow::ListItem)).collect();
        }
        let (bound, row) = (bound(self.how()), self.options.flatten.map(|_| quote!(+ __flow::FlowRow)));
        self.mentions.is_generic().then(|| quote!(#ty: #bound #row)).into_iter().collect()
    }

    /// `result?`, with the column named in the error.
    fn tried(&self, result: &TokenStream) -> TokenStream {
        let column = self.column.value();
        match self.options.flatten {
            Some(_) => quote!(#result?),
            None => quote!(__flow::in_column(#result, #column)?),
        }
    }

    fn info(&self) -> TokenStream {
        let (value, name, field) = (self.as_value(), self.column.value(), self.name());
        if self.options.flatten.is_some() {
            return quote!(__flow::FieldInfo::Flatten(__flow::members_of(#value::TYPE)));
        }
        let (has_default, doc) = (self.options.default.is_some(), optional(self.doc.as_ref()));
        quote! {
            __flow::FieldInfo::Column(__flow::ColumnInfo {
                name: #name, field: #field, ty: #value::TYPE, has_default: #has_default, doc: #doc,
            })
        }
    }
}

/// The struct as one column, which is also how a row's columns are read and built.
pub(super) fn column(input: &DerivedType<'_>, fields: &[Field]) -> TokenStream {
    [reader(input, fields), builder(input, fields), value(input, fields), read(input, fields)]
        .into_iter()
        .collect()
}

/// The type of a field's `Reader` or `Builder`, outside the struct's impls.
fn part_type(input: &DerivedType<'_>, field: &Field, part: &TokenStream) -> TokenStream {
    let value = input.generics.as_static(&field.as_value());
    field.parameter().map_or_else(|| quote!(#value::#part), ToTokens::into_token_stream)
}

fn reader(input: &DerivedType<'_>, fields: &[Field]) -> TokenStream {
    let [array, members] = locals(["array", "members"]);
    let params: Vec<_> = kept(fields).filter_map(Field::parameter).collect();
    let slots: Vec<_> = kept(fields).map(Field::slot).collect();
    let types =
        kept(fields).map(|field| match (part_type(input, field, &quote!(Reader)), &field.options.default) {
            (ty, Some(_)) => quote!(::core::option::Option<#ty>),
            (ty, None) => ty,
        });
    let values = kept(fields).map(|field| match (field.column.value(), &field.options.default) {
        _ if field.options.flatten.is_some() => quote!(#members.flattened()?),
        (column, Some(_)) => quote!(#members.if_present(#column)?),
        (column, None) => quote!(#members.column(#column)?),
    });
    quote! {
        pub struct __Reader<#(#params),*> { #(#slots: #types,)* }

        #[automatically_derived]
        impl<#(#params: __flow::Reader),*> __flow::Reader for __Reader<#(#params),*> {
            fn new(#array: &dyn __flow::Array) -> __flow::Result<Self> {
                let #members = __flow::Members::of(#array);
                __flow::Ok(Self { #(#slots: #values,)* })
            }
        }
    }
}

fn builder(input: &DerivedType<'_>, fields: &[Field]) -> TokenStream {
    let [len, shape] = locals(["len", "shape"]);
    let params: Vec<_> = kept(fields).filter_map(Field::parameter).collect();
    let slots: Vec<_> = kept(fields).map(Field::slot).collect();
    let types: Vec<_> = kept(fields).map(|field| part_type(input, field, &quote!(Builder))).collect();
    let (counts, adders): (Vec<_>, Vec<_>) = (kept(fields).zip(&types))
        .map(|(field, ty)| match field.options.flatten {
            Some(_) => (quote!(<#ty as __flow::Builder>::MEMBERS), quote!(flattened)),
            None => (quote!(1), quote!(column)),
        })
        .unzip();
    quote! {
        pub struct __Builder<#(#params),*> { #(#slots: #types,)* }

        #[automatically_derived]
        impl<#(#params: __flow::Builder),*> __flow::Builder for __Builder<#(#params),*> {
            const MEMBERS: __flow::usize = 0 #(+ #counts)*;

            fn new(#len: __flow::usize) -> Self {
                Self { #(#slots: __flow::Builder::new(#len),)* }
            }

            #[inline]
            fn append_blank(&mut self) {
                #(__flow::Builder::append_blank(&mut self.#slots);)*
            }

            #[inline]
            fn bytes(&self) -> __flow::usize {
                0 #(+ __flow::Builder::bytes(&self.#slots))*
            }

            fn truncate(&mut self, #len: __flow::usize) {
                #(__flow::Builder::truncate(&mut self.#slots, #len);)*
            }

            fn finish(&mut self, #shape: __flow::ArrayShape<'_>) -> __flow::ArrayRef {
                __flow::Assembly::new(#shape) #(.#adders(&mut self.#slots))* .finish()
            }
        }
    }
}

fn value(input: &DerivedType<'_>, fields: &[Field]) -> TokenStream {
    let [builder, value, visit] = locals(["builder", "value", "_visit"]);
    let natural = natural();
    let bounds: Vec<_> =
        kept(fields).flat_map(|field| field.bounds(|how| quote!(__flow::Value<#how>))).collect();
    let header = input.generics.header(quote!(__flow::Value<#natural>), &[], &bounds);
    let generic: Vec<_> =
        kept(fields).filter(|field| field.mentions.is_generic()).map(Field::as_value).collect();
    let values: Vec<_> = kept(fields).map(Field::as_value).collect();
    let members: Vec<_> = kept(fields).map(|field| &field.member).collect();
    let ty = if matches!(input.body, Body::Tuple(_)) {
        quote!(__flow::TypeInfo::Tuple(&[#(#values::TYPE),*]))
    } else {
        let infos = kept(fields).map(Field::info);
        quote!(__flow::TypeInfo::Struct(&[#(#infos),*]))
    };
    // The columns of a generic field are known only where the struct is used.
    let checks = name_checks(fields);
    let (checks_now, checks_on_use) =
        if generic.is_empty() { (input.generics.as_static(&checks), quote!()) } else { (quote!(), checks) };
    let appends = kept(fields).map(|field| {
        let (as_value, slot, member) = (field.as_value(), field.slot(), &field.member);
        field.tried(&quote!(#as_value::append(&mut #builder.#slot, &#value.#member)))
    });
    let null_tests = kept(fields)
        .map(|field| if field.options.flatten.is_some() { quote!(has_only_nulls) } else { quote!(is_null) });
    let tracked = kept(fields).map(|field| {
        let (as_value, member, column) = (field.as_value(), &field.member, field.column.value());
        match field.options.flatten {
            Some(_) => quote!(#as_value::tracked(&mut #value.#member, #visit)),
            None => quote!(#as_value::tracked(&mut #value.#member, &mut __flow::within(#column, #visit))),
        }
    });
    let snake_name = input.name.to_snake_case();
    quote! {
        #checks_now

        #header {
            const TYPE: __flow::TypeInfo<'static> = { #checks_on_use #ty };
            const NAME: __flow::Option<&'static __flow::str> = __flow::Some(#snake_name);
            type Reader = __Reader<#(#generic::Reader),*>;
            type Builder = __Builder<#(#generic::Builder),*>;

            #[inline(always)]
            fn append(#builder: &mut Self::Builder, #value: &Self) -> __flow::Result<()> {
                #(#appends;)*
                __flow::Ok(())
            }

            #[inline(always)]
            fn buffers(#value: &Self, #visit: &mut impl __flow::FnMut(&[__flow::u8])) {
                #(#values::buffers(&#value.#members, #visit);)*
            }

            #[inline(always)]
            fn tracked(#value: &mut Self, #visit: __flow::VisitTracked<'_>) {
                #(#tracked;)*
            }

            #[inline]
            fn has_only_nulls(#value: &Self) -> __flow::bool {
                true #(&& #values::#null_tests(&#value.#members))*
            }
        }
    }
}

/// Compares each flattened field's columns with the plain ones and with those of the flattened fields before it.
fn name_checks(fields: &[Field]) -> TokenStream {
    let is_generic = kept(fields).any(|field| field.mentions.is_generic());
    let check = |field: &Field| {
        let others =
            kept(fields).filter(|other| other.options.flatten.is_none() || other.index < field.index);
        let (own, others) = (field.info(), others.map(Field::info));
        let call = call_at(&field.ty, "check_names", quote!(&[#own], &[#(#others),*]));
        if is_generic { quote!(#call;) } else { quote!(const _: () = #call;) }
    };
    kept(fields).filter(|field| field.options.flatten.is_some()).map(check).collect()
}

fn read(input: &DerivedType<'_>, fields: &[Field]) -> TokenStream {
    let [reader, row, column] = locals(["reader", "row", "column"]);
    let bounds = kept(fields).flat_map(|field| field.bounds(|how| quote!(__flow::Read<'__r, #how>)));
    let bounds: Vec<_> = bounds.chain(fields.iter().filter_map(Field::default_bound)).collect();
    let header = input.generics.read_header(natural(), &[], &bounds);
    let members = fields.iter().map(|field| &field.member);
    let values = fields.iter().map(|field| {
        let (ty, how, slot) = (input.generics.reading(&field.ty), field.how(), field.slot());
        let read = |source| field.tried(&quote!(<#ty as __flow::Read<'__r, #how>>::read(#source, #row)));
        let default = input.generics.reading(&field.default_value());
        if field.options.skip.is_some() {
            default
        } else if field.options.default.is_some() {
            let present = read(quote!(#column));
            quote!(match &#reader.#slot { __flow::Some(#column) => #present, __flow::None => #default })
        } else {
            read(quote!(&#reader.#slot))
        }
    });
    quote! {
        #header {
            #[inline(always)]
            fn read(#reader: &'__r Self::Reader, #row: __flow::usize) -> __flow::Result<Self> {
                __flow::Ok(Self { #(#members: #values,)* })
            }
        }
    }
}

/// `FlowRow`, in terms of the struct's impls as a column.
pub(super) fn row(input: &DerivedType<'_>, fields: &[Field]) -> TokenStream {
    let [batch, reader, builder, row, schema, reuse] =
        locals(["batch", "reader", "builder", "row", "schema", "reuse"]);
    let (generics, options, type_name, natural) = (&input.generics, &input.options, &input.name, natural());
    let default_bounds = fields.iter().filter_map(Field::default_bound).map(|bound| generics.reading(&bound));
    let bounds: Vec<_> = kept(fields)
        .flat_map(|field| field.bounds(|how| quote!(for<'__r> __flow::Read<'__r, #how>)))
        .chain(default_bounds.map(|bound| quote!(for<'__r> #bound)))
        .chain(generics.type_params().map(|param| quote!(#param: 'static)))
        .collect();
    let header = generics.header(quote!(__flow::FlowRow), &[], &bounds);
    let (borrowed, as_value) =
        (generics.reading(&generics.self_type()), quote!(<Self as __flow::Value<#natural>>));
    let snake_name = type_name.to_snake_case();
    let stream = options.stream.as_ref().map_or_else(|| snake_name.clone(), LitStr::value);
    let (time_checks, event_time) = event_time::expand(input, fields);
    let (state, exact) = (optional(options.state.as_ref().map(LitStr::value)), options.exact.is_some());
    let flattened = kept(fields).filter(|field| field.options.flatten.is_some()).map(Field::as_value);
    let borrows = generics.has_lifetimes();
    let read_owned = if borrows {
        quote!(__flow::Err(__flow::cannot_own(<Self as __flow::FlowRow>::INFO)))
    } else {
        quote!(__flow::read_row(#reader, #row))
    };
    quote! {
        #time_checks

        #header {
            type Of<'__r> = #borrowed;
            type Reader = #as_value::Reader;
            type Builder = __flow::RowBuilder<#as_value::Builder>;

            const INFO: &'static __flow::RowInfo<'static> = &__flow::RowInfo {
                type_name: #type_name,
                stream: #stream,
                state: #state,
                snake_name: #snake_name,
                event_time: #event_time,
                positional: false,
                exact: #exact,
                borrows: #borrows,
                invalid: __flow::any_invalid(&[#as_value::TYPE, #(#flattened::TYPE),*]),
                fields: __flow::members_of(#as_value::TYPE),
            };

            fn reader(#batch: &__flow::RecordBatch) -> __flow::Result<Self::Reader> {
                __flow::row_reader(#batch, <Self as __flow::FlowRow>::INFO)
            }

            #[inline(always)]
            fn read(#reader: &Self::Reader, #row: __flow::usize) -> __flow::Result<Self::Of<'_>> {
                __flow::read_row(#reader, #row)
            }

            #[inline(always)]
            fn read_owned(#reader: &Self::Reader, #row: __flow::usize) -> __flow::Result<Self> {
                #read_owned
            }

            fn builder_for(#row: __flow::usize) -> Self::Builder {
                __flow::RowBuilder::new(#row)
            }

            #[inline(always)]
            fn append(#builder: &mut Self::Builder, #row: &Self::Of<'_>) -> __flow::Result<()> {
                #builder.append(#row)
            }

            #[inline(always)]
            fn append_self(#builder: &mut Self::Builder, #row: &Self) -> __flow::Result<()> {
                #builder.append(#row)
            }

            #[inline]
            fn built_bytes(#builder: &Self::Builder) -> __flow::usize {
                #builder.bytes()
            }

            fn finish_as(#builder: &mut Self::Builder, #schema: __flow::SchemaRef, #reuse: __flow::bool) -> __flow::RecordBatch {
                #builder.finish(#schema, #reuse)
            }

            #[inline]
            fn is_all_null(&self) -> __flow::bool {
                #as_value::has_only_nulls(self)
            }

            #[inline(always)]
            fn heap_buffers(&self, #row: &mut impl __flow::FnMut(&[__flow::u8])) {
                #as_value::buffers(self, #row);
            }

            #[inline(always)]
            fn tracked(&mut self, #row: __flow::VisitTracked<'_>) {
                #as_value::tracked(self, #row);
            }
        }
    }
}
