//! How each field is kept, and one error for each field that cannot be kept so.

use flow_core::schema::SimpleType;
use proc_macro2::{Delimiter, Group, Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};

use super::model::{Body, DerivedType, Field, kept};
use super::options::column_types;
use crate::tokens::variant;

pub(super) fn natural() -> TokenStream {
    quote!(__flow::As<__flow::kind::Natural>)
}

fn as_type(simple: SimpleType) -> TokenStream {
    let kind = variant(simple);
    if simple == SimpleType::Yson { quote!(__flow::AsYson) } else { quote!(__flow::As<__flow::kind::#kind>) }
}

impl Field {
    /// The argument of `Value` for this field.
    pub fn how(&self) -> TokenStream {
        self.how_or(natural())
    }

    /// The same, with `otherwise` for a field that has no `column_type`.
    pub fn how_or(&self, otherwise: TokenStream) -> TokenStream {
        let (wanted, fits) = (self.column_type().map_or(otherwise, as_type), self.fits());
        if self.mentions.is_generic() {
            return wanted;
        }
        quote!(<__flow::Verdict<#fits> as __flow::Select<#wanted>>::How)
    }

    fn fits(&self) -> Ident {
        format_ident!("__FITS_{}", self.index)
    }

    /// What a field that is skipped, or whose column is absent, is set to.
    pub fn default_value(&self) -> TokenStream {
        match &self.options.default {
            Some((_, Some(function))) => quote_spanned!(ends(function).1=> #function()),
            Some((key, None)) => quote_spanned!(*key=> __flow::default()),
            None => quote_spanned!(self.options.skip.unwrap_or_else(Span::call_site)=> __flow::default()),
        }
    }

    /// The bound that [`Self::default_value`] needs.
    pub fn default_bound(&self) -> Option<TokenStream> {
        let is_used =
            self.options.default.as_ref().map_or(self.options.skip.is_some(), |(_, path)| path.is_none());
        let ty = &self.ty;
        (is_used && self.mentions.is_generic()).then(|| quote!(#ty: ::core::default::Default))
    }
}

/// The constants that [`Field::how`] uses, and the checks of them. A generic field is checked by its bound.
pub(super) fn expand(input: &DerivedType<'_>) -> TokenStream {
    let fields = match &input.body {
        Body::Row(fields) | Body::Tuple(fields) | Body::Newtype(fields) => fields,
        Body::Via(stored) => std::slice::from_ref(&**stored),
        Body::Enum(_) => &[],
    };
    let verdict = |field: &Field| {
        let (ty, fits) = (input.generics.as_static(&field.ty), field.fits());
        let (answer, check) = match field.options.flatten {
            Some(_) => (quote!(__flow::Probe::<#ty>::IS_ROW), check_flattened(field)),
            None => {
                (probe(&ty, &field.column_type().map_or_else(natural, as_type)), check_column(field, &ty))
            }
        };
        quote! {
            const #fits: __flow::bool = #answer;
            const _: () = #check;
        }
    };
    kept(fields).filter(|field| !field.faulty && !field.mentions.is_generic()).map(verdict).collect()
}

fn probe(ty: &TokenStream, how: &TokenStream) -> TokenStream {
    quote!(__flow::Probe::<#ty, #how>::IS_VALUE)
}

fn check_flattened(field: &Field) -> TokenStream {
    let message = format!(
        "`{}` has no columns to flatten\n`flatten` needs a struct with named fields and `#[derive(FlowRow)]`",
        spelled(field.ty.clone())
    );
    let fits = field.fits();
    call_at(&field.ty, "refuse", quote!(#fits, #message))
}

fn check_column(field: &Field, ty: &TokenStream) -> TokenStream {
    let (shown, fits) = (spelled(field.ty.clone()), field.fits());
    // Asked about a borrowed type, serde's traits fail with an error of their own.
    let candidates = column_types().filter(|&simple| simple != SimpleType::Yson || !field.mentions.lifetimes);
    let offer = |simple, text: String| {
        let possible = probe(ty, &as_type(simple));
        quote!((#text, #possible))
    };
    let Some((wanted, name)) = &field.options.column_type else {
        // A type that has any other column type has a natural one too.
        let offers = candidates.filter(|simple| matches!(simple, SimpleType::Uuid | SimpleType::Yson));
        let offers = offers.map(|it| offer(it, format!("`#[flow(column_type = {:?})]`", it.name())));
        let message = format!("`{shown}` has no column type of its own");
        let advice = "\na type of your own needs `#[derive(FlowRow)]`; those of chrono, jiff and uuid need \
            flow-runtime's feature of that name\n`#[flow(skip)]` leaves a field out";
        let arguments = quote!(#fits, #message, "\nit can be kept with ", &[#(#offers),*], #advice);
        return call_at(&field.ty, "check_field", arguments);
    };
    let offers = candidates.map(|it| offer(it, format!("{:?}", it.name())));
    let message = format!("`{shown}` cannot be kept as `{}`", wanted.name());
    let advice = match wanted {
        SimpleType::Yson => "\na `yson` field needs serde's `Serialize` and `Deserialize`",
        _ => "",
    };
    call_at(name, "check_field", quote!(#fits, #message, "\n`column_type` can be ", &[#(#offers),*], #advice))
}

/// A call of a check that, if it fails, underlines `place`.
pub(super) fn call_at(place: &impl ToTokens, function: &str, arguments: TokenStream) -> TokenStream {
    let (first, last) = ends(place);
    let (function, mut arguments) =
        (Ident::new(function, first), Group::new(Delimiter::Parenthesis, arguments));
    arguments.set_span(last);
    quote_spanned!(first=> __flow::#function #arguments)
}

fn ends(tokens: &impl ToTokens) -> (Span, Span) {
    let mut spans = tokens.to_token_stream().into_iter().map(|token| token.span());
    let first = spans.next().unwrap_or_else(Span::call_site);
    (first, spans.last().unwrap_or(first))
}

/// A type as rustfmt would write it.
pub(super) fn spelled(ty: TokenStream) -> String {
    let (mut text, mut after_word) = (String::new(), false);
    for token in ty {
        let is_word = matches!(token, TokenTree::Ident(_) | TokenTree::Literal(_));
        let is_slice =
            matches!(&token, TokenTree::Group(group) if group.delimiter() != Delimiter::Parenthesis);
        if after_word && (is_word || is_slice) || text.ends_with([',', ';']) {
            text.push(' ');
        }
        after_word = is_word;
        text += &match token {
            TokenTree::Group(group) => match (group.delimiter(), spelled(group.stream())) {
                (Delimiter::Parenthesis, inner) => format!("({inner})"),
                (Delimiter::Bracket, inner) => format!("[{inner}]"),
                (Delimiter::Brace, inner) => format!("{{ {inner} }}"),
                (Delimiter::None, inner) => inner,
            },
            other => other.to_string(),
        };
    }
    text
}
