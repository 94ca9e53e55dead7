//! What goes wrong in parsing and in conversion.

use std::fmt;

use super::Span;

/// Input that is not YSON, or a value that does not suit a Rust type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Details {
    message: String,
    help: Option<String>,
    span: Option<Span>,
    path: String,
}

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self(Box::new(Details { message: message.into(), ..Details::default() }))
    }

    /// Keeps a span that is already known, which is the more exact one.
    pub(crate) fn at(mut self, span: Span) -> Self {
        self.0.span.get_or_insert(span);
        self
    }

    pub(crate) fn with_help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    /// Notes that the error lies under this key or index.
    pub(super) fn under(mut self, step: impl fmt::Display) -> Self {
        let separator = if self.0.path.is_empty() { "" } else { "." };
        self.0.path = format!("{step}{separator}{}", self.0.path);
        self
    }

    /// What is wrong, without the place or the fix.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The fix, where one is known.
    pub fn help(&self) -> Option<&str> {
        self.0.help.as_deref()
    }

    /// The bytes at fault.
    pub fn span(&self) -> Option<Span> {
        self.0.span
    }

    /// The keys and indexes that lead to the value at fault, such as `limits.2.name`. Empty for the root.
    pub fn path(&self) -> &str {
        &self.0.path
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.0.path.is_empty() {
            write!(f, "`{}`: ", self.0.path)?;
        }
        f.write_str(&self.0.message)?;
        self.0.help.iter().try_for_each(|help| write!(f, "; {help}"))
    }
}

impl std::error::Error for Error {}

impl serde::de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(message.to_string())
    }

    fn missing_field(field: &'static str) -> Self {
        Self::new(format!("the key `{field}` is missing"))
    }
}

impl serde::ser::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(message.to_string())
    }
}
