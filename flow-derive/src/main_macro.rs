//! `main!`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;
use syn::parse::{Parse, Parser};
use syn::punctuated::Punctuated;
use syn::{Ident, LitBool, LitStr, Token};

use crate::attribute::{key, set_once, text};
use crate::runtime_path::runtime_path;
use crate::spec_file::SpecFile;

pub(crate) fn main(arguments: TokenStream) -> TokenStream {
    expand(arguments).unwrap_or_else(|error| {
        let error = error.into_compile_error();
        quote!(#error fn main() {})
    })
}

fn expand(arguments: TokenStream) -> syn::Result<TokenStream> {
    let (mut spec, mut allocator) = (None::<LitStr>, None::<LitBool>);
    let mut pipelines = None::<Punctuated<Ident, Token![,]>>;
    let parser = syn::meta::parser(|meta| match key(&meta, &["spec", "allocator", "pipelines"])? {
        "spec" => set_once(&mut spec, text(&meta)?, &meta),
        "allocator" => set_once(&mut allocator, meta.value()?.parse()?, &meta),
        _ => {
            let list = meta.value()?;
            let modules;
            syn::bracketed!(modules in list);
            if modules.is_empty() {
                return Err(
                    meta.error("list the modules that are pipelines: `pipelines = [orders, refunds]`")
                );
            }
            set_once(&mut pipelines, modules.parse_terminated(Ident::parse, Token![,])?, &meta)
        }
    });
    parser.parse2(arguments)?;

    let Some(SpecFile { name, bytes, is_absent, .. }) = SpecFile::load(spec.as_ref(), "main!")? else {
        return Ok(quote!(
            fn main() {}
        ));
    };
    let runtime = runtime_path();
    let allocator = allocator.is_none_or(|flag| flag.value).then(|| {
        quote! {
            const _: () = {
                #[global_allocator]
                static ALLOCATOR: #runtime::__private::Allocator = #runtime::__private::Allocator;
            };
        }
    });
    let app = if let Some(modules) = pipelines {
        if !is_absent {
            let reason = format!(
                "{name} is the spec of one pipeline; remove it or `pipelines`, and give it as --config"
            );
            return Err(syn::Error::new_spanned(modules, reason));
        }
        let modules: Vec<_> = modules.into_iter().collect();
        let names = modules.iter().map(|module| module.unraw().to_string());
        quote!({
            // A misspelt module fails to compile here.
            #(#[allow(unused_imports)] use self::#modules::{};)*
            #runtime::App::of_modules(&[#((#names, ::core::concat!(::core::module_path!(), "::", ::core::stringify!(#modules)))),*])
        })
    } else if is_absent {
        quote!(#runtime::App::from_code().built_in(::core::env!("CARGO_MANIFEST_DIR")))
    } else {
        quote!(#runtime::App::new(#name, &#bytes[..]))
    };
    Ok(quote! {
        #allocator

        fn main() -> ::std::process::ExitCode {
            #app.main()
        }
    })
}
