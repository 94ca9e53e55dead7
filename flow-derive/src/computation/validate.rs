//! Signatures that cannot be a handler's, whatever their types are.

use quote::ToTokens;
use syn::visit_mut::VisitMut;
use syn::{Error, FnArg, GenericParam, PathArguments, Safety, Signature, Type};

pub(super) fn signature(signature: &Signature, errors: &mut Vec<Error>) {
    let mut refuse = |tokens: &dyn ToTokens, message: &str| errors.push(Error::new_spanned(tokens, message));
    if let Safety::Unsafe(word) = &signature.safety {
        refuse(word, "a handler cannot be `unsafe`; put an `unsafe` block inside it");
    }
    if let Some(generic) =
        signature.generics.params.iter().find(|it| !matches!(it, GenericParam::Lifetime(_)))
    {
        refuse(
            generic,
            "a handler cannot be generic; write one for each type, and call a generic function from them",
        );
    }
    if signature.inputs.is_empty() {
        let message = "a handler's first parameter says what calls it: add a `Message`, `Timer`, `Record`, `Batch` or `Visit`";
        refuse(&signature.ident, message);
    }
    for input in &signature.inputs {
        let FnArg::Typed(input) = input else {
            refuse(input, "a handler is a free function; keep its data in a `State` or a `Resource`");
            continue;
        };
        if let Some(attribute) = input.attrs.iter().find(|attribute| attribute.path().is_ident("cfg")) {
            refuse(attribute, "a handler's parameter cannot be conditional; put `#[cfg]` on the function");
        }
        if let Type::Reference(reference) = &*input.ty {
            let message =
                "a handler takes its parameters by value: remove the `&`, and put any `mut` before the name";
            refuse(reference, message);
        } else if let Some(opaque) = impl_trait(&input.ty) {
            refuse(&opaque, "a handler cannot be generic; name the type");
        } else if let Some((keeper, borrowed)) = borrowed_and_kept(&input.ty) {
            let message = format!(
                "{keeper} outlives the rows that it was made from, so it cannot borrow; use `String` for `&str`, \
                 and `Vec<u8>` for `&[u8]`"
            );
            refuse(&borrowed, &message);
        }
    }
}

pub(super) fn impl_trait(ty: &Type) -> Option<syn::TypeImplTrait> {
    struct Finder(Option<syn::TypeImplTrait>);

    impl VisitMut for Finder {
        fn visit_type_impl_trait_mut(&mut self, found: &mut syn::TypeImplTrait) {
            self.0 = Some(found.clone());
        }
    }

    let mut finder = Finder(None);
    finder.visit_type_mut(&mut ty.clone());
    finder.0
}

/// The compiler would refuse it too, but in words about lifetimes of traits that users never see.
fn borrowed_and_kept(ty: &Type) -> Option<(&'static str, syn::TypeReference)> {
    #[derive(Default)]
    struct Finder {
        /// What keeps the type that is being visited.
        keeper: Option<&'static str>,
        found: Option<(&'static str, syn::TypeReference)>,
    }

    impl VisitMut for Finder {
        fn visit_path_segment_mut(&mut self, segment: &mut syn::PathSegment) {
            let is_outermost = self.keeper.is_none();
            match (segment.ident.to_string().as_str(), &mut segment.arguments) {
                ("MapState" | "ListState", _) if is_outermost => self.keeper = Some("a collection"),
                // The key of a `Closed` comes first, and may borrow.
                ("Window" | "Closed", PathArguments::AngleBracketed(list)) if is_outermost => {
                    self.keeper = Some("a window's accumulator");
                    if let Some(last) = list.args.last_mut() {
                        return self.visit_generic_argument_mut(last);
                    }
                }
                _ => {}
            }
            self.visit_path_arguments_mut(&mut segment.arguments);
        }

        fn visit_type_reference_mut(&mut self, found: &mut syn::TypeReference) {
            self.found = self.keeper.map(|keeper| (keeper, found.clone()));
        }
    }

    let mut finder = Finder::default();
    finder.visit_type_mut(&mut ty.clone());
    finder.found
}
