//! The parameters of the derived type, and where its fields use them.
//!
//! This works on tokens, so it also sees into types that macros make.

use proc_macro2::{Group, Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{DeriveInput, GenericParam};

pub(super) struct Generics<'a> {
    name: &'a Ident,
    declared: &'a syn::Generics,
}

/// What a field's type mentions.
#[derive(Default)]
pub(super) struct Mentions {
    pub type_params: Vec<Ident>,
    pub const_params: bool,
    pub lifetimes: bool,
    pub static_lifetime: Option<Span>,
    /// The derived type.
    pub itself: Option<Span>,
}

impl Mentions {
    /// Whether the type is known only once the derived type is used.
    pub fn is_generic(&self) -> bool {
        self.const_params || !self.type_params.is_empty()
    }
}

impl<'a> Generics<'a> {
    pub fn new(input: &'a DeriveInput) -> Self {
        Self { name: &input.ident, declared: &input.generics }
    }

    /// The derived type with its parameters.
    pub fn self_type(&self) -> TokenStream {
        let (name, arguments) = (self.name, self.declared.split_for_impl().1);
        quote!(#name #arguments)
    }

    pub fn has_lifetimes(&self) -> bool {
        self.declared.lifetimes().next().is_some()
    }

    pub fn type_params(&self) -> impl Iterator<Item = &Ident> {
        self.declared.type_params().map(|param| &param.ident)
    }

    /// `impl<…> Trait for Type<…> where …`, with more parameters and bounds than the type's own.
    pub fn header(&self, name: TokenStream, params: &[TokenStream], bounds: &[TokenStream]) -> TokenStream {
        let (lifetimes, rest) =
            (self.declared.lifetimes(), self.header_after_lifetimes(&name, params, bounds));
        quote!(#[automatically_derived] impl<#(#lifetimes,)* #rest)
    }

    /// The header of `Read<'__r, how>`, in which each of the type's lifetimes is `'__r`.
    pub fn read_header(
        &self,
        how: TokenStream,
        params: &[TokenStream],
        bounds: &[TokenStream],
    ) -> TokenStream {
        let rest =
            self.reading(&self.header_after_lifetimes(&quote!(__flow::Read<'__r, #how>), params, bounds));
        quote!(#[automatically_derived] impl<'__r, #rest)
    }

    fn header_after_lifetimes(
        &self,
        name: &TokenStream,
        params: &[TokenStream],
        bounds: &[TokenStream],
    ) -> TokenStream {
        let own_params = self.declared.params.iter().filter_map(|param| match param {
            GenericParam::Type(syn::TypeParam { ident, bounds, .. }) => Some(quote!(#ident: #bounds)),
            GenericParam::Const(syn::ConstParam { ident, ty, .. }) => Some(quote!(const #ident: #ty)),
            GenericParam::Lifetime(_) => None,
        });
        let own_bounds = self.declared.where_clause.iter().flat_map(|clause| &clause.predicates);
        let self_type = self.self_type();
        quote!(#(#own_params,)* #(#params),*> #name for #self_type where #(#own_bounds,)* #(#bounds,)*)
    }

    /// `tokens`, borrowing from the column that is read.
    pub fn reading(&self, tokens: &impl ToTokens) -> TokenStream {
        self.with_lifetime(tokens.to_token_stream(), "__r")
    }

    /// `tokens`, fit to stand outside the impls.
    pub fn as_static(&self, tokens: &impl ToTokens) -> TokenStream {
        self.with_lifetime(tokens.to_token_stream(), "static")
    }

    fn with_lifetime(&self, tokens: TokenStream, lifetime: &str) -> TokenStream {
        replace_words(tokens, &mut |word, context| {
            (context == Context::Lifetime && self.is_lifetime(word))
                .then(|| Ident::new(lifetime, word.span()).into_token_stream())
        })
    }

    fn is_lifetime(&self, word: &Ident) -> bool {
        self.declared.lifetimes().any(|param| param.lifetime.ident == *word)
    }

    /// `ty` with `Self` spelled out, and what it mentions.
    pub fn resolve(&self, ty: &syn::Type) -> (TokenStream, Mentions) {
        let mut mentions = Mentions::default();
        let ty = replace_words(ty.to_token_stream(), &mut |word, context| {
            if context == Context::Alone && (word == self.name || word == "Self") {
                mentions.itself = Some(word.span());
            }
            (word == "Self").then(|| self.self_type())
        });
        replace_words(ty.clone(), &mut |word, context| {
            match context {
                Context::Lifetime if word == "static" => mentions.static_lifetime = Some(word.span()),
                Context::Lifetime => mentions.lifetimes |= self.is_lifetime(word),
                Context::InPath => {}
                _ if self.type_params().any(|param| param == word) => mentions.type_params.push(word.clone()),
                _ => mentions.const_params |= self.declared.const_params().any(|param| param.ident == *word),
            }
            None
        });
        (ty, mentions)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Context {
    Lifetime,
    /// After `::`.
    InPath,
    /// Before `::`.
    PathStart,
    Alone,
}

fn replace_words(
    tokens: TokenStream,
    replace: &mut dyn FnMut(&Ident, Context) -> Option<TokenStream>,
) -> TokenStream {
    let tokens: Vec<_> = tokens.into_iter().collect();
    let is = |index: Option<usize>, wanted| matches!(index.and_then(|index| tokens.get(index)), Some(TokenTree::Punct(mark)) if mark.as_char() == wanted);
    let replaced = tokens.iter().enumerate().map(|(index, token)| match token {
        TokenTree::Group(group) => {
            let mut inner = Group::new(group.delimiter(), replace_words(group.stream(), replace));
            inner.set_span(group.span());
            inner.into_token_stream()
        }
        TokenTree::Ident(word) => {
            let context = match index.checked_sub(1) {
                before if is(before, '\'') => Context::Lifetime,
                before if is(before, ':') => Context::InPath,
                _ if is(Some(index + 1), ':') => Context::PathStart,
                _ => Context::Alone,
            };
            replace(word, context).unwrap_or_else(|| word.to_token_stream())
        }
        _ => token.to_token_stream(),
    });
    replaced.collect()
}
