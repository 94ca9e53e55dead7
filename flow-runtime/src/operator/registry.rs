//! The handlers that a program has.

use std::any::{TypeId, type_name};
use std::fmt;
use std::pin::Pin;

use flow_core::check::HandlerInfo;

use super::call::Call;
use super::failure::Failure;
use super::hook::Hook;
use super::window::{NewColumn, WindowHook};

/// One `#[computation]` function.
pub struct Handler {
    /// Its signature.
    pub info: HandlerInfo<'static>,
    /// The path of the module that it stands in.
    pub module: &'static str,
    /// Whether a spec may lack its computation.
    pub optional: bool,
    /// From `spec = "…"`.
    pub spec_file: Option<&'static str>,
    /// One for each parameter.
    pub hooks: &'static [Hook],
    /// Where its attribute has a window that merges: for each parameter, how to make that window's state.
    pub merging: &'static [Option<NewColumn>],
    /// The type of the function item, by which a list of functions finds its handlers.
    pub function: fn() -> TypeId,
    /// How the function is called.
    pub body: HandlerBody,
}

/// The code that `#[computation]` puts around a function.
#[derive(Clone, Copy)]
pub enum HandlerBody {
    /// Calls it for each row of a call.
    Plain(fn(&Call<'_>) -> Result<(), Failure>),
    /// Calls an `async fn` for the only row of a call.
    Async(for<'a> fn(&'a Call<'a>) -> CallFuture<'a>),
}

type CallFuture<'a> = Pin<Box<dyn Future<Output = Result<(), Failure>> + 'a>>;

impl Handler {
    /// It is there if the handler takes a `Window` or a `Closed`.
    pub(super) fn window_hook(&self) -> Option<WindowHook> {
        self.hooks.iter().find_map(|hook| if let Hook::Window(hook) = hook { Some(*hook) } else { None })
    }
}

/// A handler's entry in the program-wide list.
pub struct Registered(pub &'static Handler);

inventory::collect!(Registered);

/// A list of handlers, for an [`App`](crate::App) or a test that should not use all that the program has.
///
/// ```
/// # use flow_runtime::{Handlers, prelude::*};
/// # #[derive(FlowRow)] struct Word { word: String }
/// #[computation(id = "count", spec = false)]
/// fn on_word(word: Message<Word>) {}
///
/// let handlers = Handlers::new().with(on_word);
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Handlers(pub(crate) Vec<&'static Handler>);

impl Handlers {
    /// An empty list.
    pub fn new() -> Self {
        Self::default()
    }

    /// Every `#[computation]` function that is linked into the program.
    pub fn all() -> Self {
        let mut handlers: Vec<_> = inventory::iter::<Registered>().map(|entry| entry.0).collect();
        handlers.sort_by_key(|handler| (handler.info.file, handler.info.line, handler.info.computation));
        Self(handlers)
    }

    pub(crate) fn has_async(&self) -> bool {
        self.0.iter().any(|handler| handler.info.calls.is_some())
    }

    /// Keeps the handlers of a module, and of the modules inside it.
    pub(crate) fn keep_module(&mut self, path: &str) {
        let is_inside = |rest: &str| rest.is_empty() || rest.starts_with("::");
        self.0.retain(|handler| handler.module.strip_prefix(path).is_some_and(is_inside));
    }

    /// Adds a function.
    ///
    /// # Panics
    ///
    /// If the function has no `#[computation]` attribute.
    #[track_caller]
    pub fn with<F: 'static>(mut self, _function: F) -> Self {
        let before = self.0.len();
        self.0.extend(Self::all().0.into_iter().filter(|handler| (handler.function)() == TypeId::of::<F>()));
        let name = type_name::<F>();
        assert!(self.0.len() > before, "`{name}` is not a handler: put `#[computation(id = \"…\")]` on it");
        self
    }
}

impl fmt::Debug for Handlers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|handler| handler.info.function)).finish()
    }
}
