//! What the user's crate calls `flow-runtime`.

use proc_macro_crate::{FoundCrate, crate_name};
use proc_macro2::TokenStream;
use quote::{format_ident, quote};

/// The path of the runtime, which the user's `Cargo.toml` may have renamed.
pub(crate) fn runtime_path() -> TokenStream {
    let name = match crate_name("flow-runtime") {
        Ok(FoundCrate::Name(name)) => format_ident!("{name}"),
        // The runtime knows itself by this name too, as do its doc tests and builds without Cargo.
        Ok(FoundCrate::Itself) | Err(_) => format_ident!("flow_runtime"),
    };
    quote!(::#name)
}
