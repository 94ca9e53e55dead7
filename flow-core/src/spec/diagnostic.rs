//! Problems with a spec, and how they are shown.

use std::fmt;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use crate::yson::{self, Span};

/// A spec as it was given.
#[derive(Clone, Debug)]
pub struct SpecSource {
    /// What messages call it; usually its path.
    pub name: String,
    /// Text or binary YSON.
    pub bytes: Vec<u8>,
}

impl SpecSource {
    /// A source with this name and contents.
    pub fn new(name: impl Into<String>, bytes: impl Into<Vec<u8>>) -> Self {
        Self { name: name.into(), bytes: bytes.into() }
    }

    /// `None` for binary YSON, which has no lines to show.
    fn text(&self) -> Option<&str> {
        str::from_utf8(&self.bytes).ok().filter(|text| !text.bytes().any(|byte| byte < b'\t'))
    }
}

/// Whether a problem stops the pipeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// It does.
    Error,
    /// It does not.
    Warning,
}

/// One problem.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    /// Whether it stops the pipeline.
    pub severity: Severity,
    /// What is wrong.
    pub message: String,
    /// Where in the spec.
    pub span: Option<Span>,
    /// Context, such as the handler concerned.
    pub notes: Vec<String>,
    /// The fix.
    pub help: Option<String>,
}

impl Diagnostic {
    /// A problem that stops the pipeline.
    pub fn error(message: impl Into<String>) -> Self {
        Self { severity: Severity::Error, message: message.into(), span: None, notes: Vec::new(), help: None }
    }

    /// A problem that does not stop the pipeline.
    pub fn warning(message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(message) }
    }

    /// Points at a part of the spec. The span of a node that was built in memory points nowhere.
    #[must_use]
    pub fn at(self, span: Span) -> Self {
        Self { span: Some(span).filter(|span| *span != Span::default()), ..self }
    }

    /// Adds context.
    #[must_use]
    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    /// Gives the fix.
    #[must_use]
    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Gives as the fix the known name that `name` is a near miss of, or else all the known names.
    #[must_use]
    pub fn suggest<'a>(self, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let known: Vec<_> = known.into_iter().collect();
        match crate::names::nearest(name, &known) {
            Some(near) => self.help(format!("did you mean `{near}`?")),
            None if known.is_empty() => self,
            None => self.help(format!("the choices are {}", crate::names::list(known))),
        }
    }

    fn group<'a>(&'a self, source: &'a SpecSource) -> Group<'a> {
        let level = if self.severity == Severity::Error { Level::ERROR } else { Level::WARNING };
        let group = Group::with_title(level.primary_title(&self.message));
        let group = match (self.span, source.text()) {
            (Some(span), Some(text)) => {
                let start = text.floor_char_boundary(span.start);
                // A value of many lines is shown by its first.
                let line_end = text[start..].find(['\r', '\n']).map_or(text.len(), |length| start + length);
                let end = text.ceil_char_boundary(span.end.clamp(start, line_end));
                let marked = AnnotationKind::Primary.span(start..end);
                group.element(Snippet::source(text).path(&source.name).annotation(marked))
            }
            (Some(span), None) => {
                group.element(Origin::path(format!("{}, byte {}", source.name, span.start)))
            }
            (None, _) => group,
        };
        group
            .elements(self.notes.iter().map(|note| Level::NOTE.message(note)))
            .elements(self.help.iter().map(|help| Level::HELP.message(help)))
    }
}

impl From<&yson::Error> for Diagnostic {
    fn from(error: &yson::Error) -> Self {
        let message = match error.path() {
            "" => error.message().to_owned(),
            path => format!("`{path}`: {}", error.message()),
        };
        Self {
            help: error.help().map(str::to_owned),
            ..Self::error(message).at(error.span().unwrap_or_default())
        }
    }
}

/// One line, without the place in the spec.
impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.notes.iter().chain(&self.help).try_for_each(|more| write!(f, "; {more}"))
    }
}

/// Any number of problems.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Diagnostics(Vec<Diagnostic>);

impl Diagnostics {
    /// Adds one.
    pub fn push(&mut self, diagnostic: Diagnostic) {
        self.0.push(diagnostic);
    }

    /// All of them.
    pub fn iter(&self) -> std::slice::Iter<'_, Diagnostic> {
        self.0.iter()
    }

    /// Those that stop the pipeline.
    pub fn errors(&self) -> impl Iterator<Item = &Diagnostic> {
        self.iter().filter(|diagnostic| diagnostic.severity == Severity::Error)
    }

    /// Whether any stops the pipeline.
    pub fn has_errors(&self) -> bool {
        self.errors().next().is_some()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each with its lines of the spec, as a compiler shows them. Empty when there are none.
    pub fn render(&self, source: &SpecSource, color: bool) -> String {
        /// Each snippet costs a pass over the source, and nobody reads this many.
        const MOST_SHOWN: usize = 200;
        let renderer = if color { Renderer::styled() } else { Renderer::plain() };
        let mut shown: Vec<_> = self.iter().collect();
        if shown.len() > MOST_SHOWN {
            shown.sort_by_key(|diagnostic| diagnostic.severity != Severity::Error);
        }
        let mut parts: Vec<_> = shown
            .iter()
            .take(MOST_SHOWN)
            .map(|diagnostic| renderer.render(&[diagnostic.group(source)]) + "\n")
            .collect();
        if shown.len() > MOST_SHOWN {
            parts.push(format!("and {} more\n", shown.len() - MOST_SHOWN));
        }
        parts.join("\n")
    }

    /// These, in the order of the spec's lines.
    pub(crate) fn sorted(diagnostics: impl IntoIterator<Item = Diagnostic>) -> Self {
        let mut all = Vec::from_iter(diagnostics);
        all.sort_by_key(|diagnostic| diagnostic.span.map_or(usize::MAX, |span| span.start));
        Self(all)
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether an error was added since there were `count` diagnostics.
    pub(crate) fn failed_since(&self, count: usize) -> bool {
        self.0[count..].iter().any(|diagnostic| diagnostic.severity == Severity::Error)
    }

    /// `value`, or the errors without the warnings.
    pub(crate) fn into_result<T>(mut self, value: T) -> Result<T, Self> {
        self.0.retain(|diagnostic| diagnostic.severity == Severity::Error);
        if self.is_empty() { Ok(value) } else { Err(self) }
    }
}

/// One line each, without the places in the spec.
impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(Diagnostic::to_string).collect::<Vec<_>>().join("\n"))
    }
}

impl Extend<Diagnostic> for Diagnostics {
    fn extend<I: IntoIterator<Item = Diagnostic>>(&mut self, more: I) {
        self.0.extend(more);
    }
}

impl IntoIterator for Diagnostics {
    type Item = Diagnostic;
    type IntoIter = std::vec::IntoIter<Diagnostic>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
