//! A computation's view, written out as a constant expression.

use flow_core::check::{
    ColumnView, ComputationView, EntryView, Need, NeedPurpose, SectionView, TableView, TimeView,
};
use flow_core::schema::{ColumnInfo, FieldInfo, TypeInfo};
use flow_core::spec::{Kind, TimeFormat};
use flow_core::yson::Span;
use proc_macro2::TokenStream;
use quote::{ToTokens, quote};

use crate::tokens::{optional, variant};

pub(super) fn computation(view: &ComputationView<'_>) -> TokenStream {
    let view = view.constant();
    quote!({
        use __flow::core::{check, schema, spec, yson};
        #view
    })
}

trait ToConstant {
    fn constant(&self) -> TokenStream;
}

/// Lists every field, so that one that is added to a struct and not here fails to compile.
macro_rules! structs {
    ($($module:ident :: $name:ident $(<$lifetime:lifetime>)? { $($field:ident),* })*) => {$(
        impl ToConstant for $name$(<$lifetime>)? {
            fn constant(&self) -> TokenStream {
                let Self { $($field),* } = self;
                let fields = [$({
                    let value = $field.constant();
                    quote!($field: #value)
                }),*];
                quote!($module::$name { #(#fields),* })
            }
        }
    )*};
}

structs! {
    check::ComputationView<'_> {
        id, kind, class_span, dependencies_span, merges, key, plain_key, inputs, outputs, timers, visitors, states, joiners,
        resources
    }
    check::SectionView<'_> { span, entries }
    check::EntryView<'_> { name, span, schema, needs, key, time, wall_clock, parents, watches, class }
    check::TimeView<'_> { column, format, needs_assigner, bound, span, bound_span }
    check::TableView<'_> { title, span, columns }
    check::ColumnView<'_> { name, ty, span }
    check::Need<'_> { column, by, purpose, span, sole_user }
    schema::ColumnInfo<'_> { name, field, ty, has_default, doc }
    yson::Span { start, end }
}

macro_rules! literals {
    ($($ty:ty),*) => {$(
        impl ToConstant for $ty {
            fn constant(&self) -> TokenStream {
                self.to_token_stream()
            }
        }
    )*};
}

literals!(bool, u64, usize, &str);

impl<T: ToConstant> ToConstant for &[T] {
    fn constant(&self) -> TokenStream {
        let items = self.iter().map(T::constant);
        quote!(&[#(#items),*])
    }
}

impl<T: ToConstant> ToConstant for Option<T> {
    fn constant(&self) -> TokenStream {
        optional(self.as_ref().map(T::constant))
    }
}

impl ToConstant for Kind {
    fn constant(&self) -> TokenStream {
        let kind = variant(self);
        quote!(spec::Kind::#kind)
    }
}

impl ToConstant for TimeFormat {
    fn constant(&self) -> TokenStream {
        let format = variant(self);
        quote!(spec::TimeFormat::#format)
    }
}

impl ToConstant for NeedPurpose<'_> {
    fn constant(&self) -> TokenStream {
        let (name, inner) = match self {
            Self::Key(ty) => (quote!(Key), ty.constant()),
            Self::EventTime(format) => (quote!(EventTime), format.constant()),
        };
        quote!(check::NeedPurpose::#name(#inner))
    }
}

impl ToConstant for FieldInfo<'_> {
    fn constant(&self) -> TokenStream {
        let (name, inner) = match self {
            Self::Column(column) => (quote!(Column), column.constant()),
            Self::Flatten(fields) => (quote!(Flatten), fields.constant()),
        };
        quote!(schema::FieldInfo::#name(#inner))
    }
}

impl ToConstant for TypeInfo<'_> {
    fn constant(&self) -> TokenStream {
        let lent = |ty: &TypeInfo<'_>| {
            let ty = ty.constant();
            quote!(&#ty)
        };
        let (name, fields) = match *self {
            Self::Text | Self::UnixTime | Self::Invalid => {
                let name = variant(self);
                return quote!(schema::TypeInfo::#name);
            }
            Self::Decimal { precision, scale } => {
                return quote!(schema::TypeInfo::Decimal { precision: #precision, scale: #scale });
            }
            Self::Simple(simple) => {
                let simple = variant(simple);
                (quote!(Simple), vec![quote!(schema::SimpleType::#simple)])
            }
            Self::Optional(item) => (quote!(Optional), vec![lent(item)]),
            Self::List(item) => (quote!(List), vec![lent(item)]),
            Self::Dict(key, value) => (quote!(Dict), vec![lent(key), lent(value)]),
            Self::Struct(members) => (quote!(Struct), vec![members.constant()]),
            Self::Tuple(elements) => (quote!(Tuple), vec![elements.constant()]),
            Self::Variant(alternatives) => (quote!(Variant), vec![lent(alternatives)]),
            Self::Tagged(tag, item) => (quote!(Tagged), vec![tag.constant(), lent(item)]),
        };
        quote!(schema::TypeInfo::#name(#(#fields),*))
    }
}
