//! Reading the spec while a macro expands.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{env, fs, io};

use flow_core::check::SpecText;
use flow_core::const_text::ConstText;
use flow_core::spec::{Diagnostic, Spec, SpecSource};
use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::{Error, LitStr};

const DEFAULT_NAME: &str = "pipeline.yson";

pub(crate) struct SpecFile {
    /// What the source code calls it.
    pub name: String,
    /// An `include_bytes!` of it, which also makes Cargo build again when it changes.
    pub bytes: TokenStream,
    /// Whether there is no `pipeline.yson`, so that the spec comes from the handlers.
    pub is_absent: bool,
    /// `None` if it is absent, and in an editor that does not tell macros which file they are in.
    pub parsed: Option<(Spec, SpecSource)>,
}

impl SpecFile {
    /// `path` is from the source file, and `user` tells this use of a macro from the others in its crate. `None` means
    /// that the spec is unusable, and that one of those has said why.
    pub(crate) fn load(path: Option<&LitStr>, user: &str) -> syn::Result<Option<Self>> {
        let name = path.map_or_else(|| DEFAULT_NAME.to_owned(), LitStr::value);
        let (directory, bytes) = match path {
            None => (
                Some(PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default())),
                quote!(::core::include_bytes!(
                    ::core::concat!(::core::env!("CARGO_MANIFEST_DIR"), "/", #name)
                )),
            ),
            Some(path) => {
                let source_file = Span::call_site().unwrap().local_file();
                (
                    source_file.and_then(|file| Some(file.parent()?.to_owned())),
                    quote!(::core::include_bytes!(#path)),
                )
            }
        };
        let found = Self { name: name.clone(), bytes, is_absent: false, parsed: None };
        let Some(directory) = directory else { return Ok(Some(found)) };
        let file = directory.join(&name);
        let problems = match fs::read(&file) {
            Err(error) if path.is_none() && error.kind() == io::ErrorKind::NotFound => {
                return Ok(Some(Self { bytes: quote!(&[]), is_absent: true, ..found }));
            }
            // `cargo run -- spec > pipeline.yson` makes an empty file before anything is compiled.
            Ok(contents) if path.is_none() && contents.is_empty() => {
                return Ok(Some(Self { is_absent: true, ..found }));
            }
            Ok(contents) => {
                let source = SpecSource::new(&name, contents);
                match Spec::parse(&source) {
                    (Some(spec), _) => return Ok(Some(Self { parsed: Some((spec, source)), ..found })),
                    (None, diagnostics) => {
                        diagnostics.errors().map(|error| describe(error, &source)).collect()
                    }
                }
            }
            Err(error) => vec![unreadable(&name, &error)],
        };
        if !is_first_to_report(&file, user) {
            return Ok(None);
        }
        let span = path.map_or_else(Span::call_site, LitStr::span);
        let mut errors = problems.into_iter().map(|problem| Error::new(span, problem));
        let mut all = errors.next().expect("a spec is refused only with an error");
        all.extend(errors);
        Err(all)
    }
}

/// A problem in the form that the compile-time assertions use.
pub(crate) fn describe(problem: &Diagnostic, source: &SpecSource) -> String {
    let notes: String = problem.notes.iter().map(|note| format!("\nnote: {note}")).collect();
    let mut text = ConstText::new();
    SpecText { name: &source.name, bytes: &source.bytes }.write_problem(
        &mut text,
        &format!("{}{notes}", problem.message),
        problem.span.unwrap_or_default(),
        problem.help.as_deref().unwrap_or_default(),
    );
    text.as_str().to_owned()
}

fn unreadable(name: &str, error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::NotFound => {
            format!("there is no spec at `{name}`\nhelp: the path starts from this source file's directory")
        }
        _ => format!("cannot read the spec `{name}`: {error}"),
    }
}

/// Every handler meets a broken spec, and only the first should say so. An editor keeps this process alive and
/// expands macros again and again, for many crates, so the first one goes on saying so.
fn is_first_to_report(file: &Path, user: &str) -> bool {
    static REPORTERS: Mutex<BTreeMap<(String, PathBuf), String>> = Mutex::new(BTreeMap::new());
    let file = fs::canonicalize(file).unwrap_or_else(|_| file.to_owned());
    let key = (env::var("CARGO_CRATE_NAME").unwrap_or_default(), file);
    let mut reporters = REPORTERS.lock().unwrap_or_else(PoisonError::into_inner);
    *reporters.entry(key).or_insert_with(|| user.to_owned()) == user
}
