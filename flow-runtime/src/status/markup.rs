//! HTML in which text cannot become markup: tags and attribute names are literals, and all else is escaped.

use std::fmt;

#[derive(Default)]
pub(super) struct Markup(String);

impl Markup {
    pub(super) fn element(
        tag: &'static str,
        attributes: &[(&'static str, &dyn fmt::Display)],
        content: impl Into<Markup>,
    ) -> Self {
        let attribute =
            |(name, value): &(_, &dyn fmt::Display)| format!(" {name}=\"{}\"", escape(&value.to_string()));
        let attributes: String = attributes.iter().map(attribute).collect();
        Self(format!("<{tag}{attributes}>{}</{tag}>", content.into()))
    }

    pub(super) fn tag(tag: &'static str, content: impl Into<Markup>) -> Self {
        Self::element(tag, &[], content)
    }

    pub(super) fn classed(tag: &'static str, class: &str, content: impl Into<Markup>) -> Self {
        Self::element(tag, &[("class", &class)], content)
    }
}

impl From<&str> for Markup {
    fn from(text: &str) -> Self {
        Self(escape(text))
    }
}

impl From<String> for Markup {
    fn from(text: String) -> Self {
        Self(escape(&text))
    }
}

impl<const N: usize> From<[Markup; N]> for Markup {
    fn from(parts: [Markup; N]) -> Self {
        parts.into_iter().collect()
    }
}

impl FromIterator<Markup> for Markup {
    fn from_iter<I: IntoIterator<Item = Markup>>(parts: I) -> Self {
        Self(parts.into_iter().map(|part| part.0).collect())
    }
}

impl fmt::Display for Markup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
