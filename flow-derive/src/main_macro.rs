//! `main!`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::parse::Parser;
use syn::{LitBool, LitStr};

use crate::attribute::{key, set_once, text};
use crate::runtime_path::runtime_path;
use crate::spec_file::{MacroUse, SpecFile};

pub(crate) fn main(arguments: TokenStream) -> TokenStream {
    expand(arguments).unwrap_or_else(|error| {
        let error = error.into_compile_error();
        quote!(#error fn main() {})
    })
}

fn expand(arguments: TokenStream) -> syn::Result<TokenStream> {
    let (mut spec, mut allocator) = (None::<LitStr>, None::<LitBool>);
    let parser = syn::meta::parser(|meta| match key(&meta, &["spec", "allocator"])? {
        0 => set_once(&mut spec, text(&meta)?, &meta),
        _ => set_once(&mut allocator, meta.value()?.parse()?, &meta),
    });
    parser.parse2(arguments)?;

    let Some(SpecFile { name, bytes, is_absent, .. }) = SpecFile::load(spec.as_ref(), MacroUse::Main)? else {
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
    let app = if is_absent {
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
