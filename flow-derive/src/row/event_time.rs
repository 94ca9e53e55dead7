//! `#[flow(event_time)]`: its description in the row's, and the checks that need the field's type.

use proc_macro2::TokenStream;
use quote::quote;

use super::model::{DerivedType, Field, kept};
use super::verdict::{call_at, spelled};
use crate::tokens::{optional, variant};

impl Field {
    fn unit(&self) -> TokenStream {
        let format = self.options.unit.map(|(_, format)| variant(format));
        optional(format.map(|format| quote!(__flow::TimeFormat::#format)))
    }

    /// The event time that the field is or, if it is flattened, brings in.
    fn event_time(&self) -> Option<TokenStream> {
        let (value, ty) = (self.as_value(), &self.ty);
        if self.options.flatten.is_some() {
            return Some(match self.mentions.is_generic() {
                true => quote!(<#ty as __flow::FlowRow>::INFO.event_time),
                false => quote!(__flow::Probe::<#ty>::EVENT_TIME),
            });
        }
        self.options.event_time?;
        let bound = self.options.out_of_order.map(|(_, bound)| (bound.as_secs(), bound.subsec_nanos()));
        let bound = optional(bound.map(|(secs, nanos)| quote!((#secs, #nanos))));
        let (column, unit) = (self.column.value(), self.unit());
        Some(quote!(__flow::event_time(#column, #value::TYPE, #unit, #bound)))
    }
}

/// The checks as items, and the expression for `RowInfo::event_time`.
pub(super) fn expand(input: &DerivedType<'_>, fields: &[Field]) -> (TokenStream, TokenStream) {
    let check = |field: &Field| {
        let own = field.event_time()?;
        if field.options.flatten.is_none() {
            let (shown, value, unit) = (spelled(field.ty.clone()), field.as_value(), field.unit());
            return Some(call_at(&field.ty, "check_event_time", quote!(#shown, #value::TYPE, #unit)));
        }
        let others =
            kept(fields).filter(|other| other.options.flatten.is_none() || other.index < field.index);
        let others = others.filter_map(Field::event_time);
        Some(call_at(&field.ty, "check_one_event_time", quote!(#own, &[#(#others),*])))
    };
    let checks = kept(fields).filter_map(check);
    let candidates = kept(fields).filter_map(Field::event_time);
    // The type of a generic field is known only where the struct is used.
    if kept(fields).any(|field| field.mentions.is_generic() && field.event_time().is_some()) {
        return (quote!(), quote!({ #(#checks;)* __flow::first_event_time(&[#(#candidates),*]) }));
    }
    (
        input.generics.as_static(&quote!(#(const _: () = #checks;)*)),
        input.generics.as_static(&quote!(__flow::first_event_time(&[#(#candidates),*]))),
    )
}
