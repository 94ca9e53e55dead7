//! Addresses in messages, which must not show the password that one may hold.

use flow_core::names::{list, nearest};

const HIDDEN: &str = "***";
const SECRET_WORDS: [&str; 8] =
    ["pass", "pwd", "secret", "token", "signature", "apikey", "api_key", "credential"];

/// The text with `***` for what may be a password, whether or not it is a valid address.
///
/// A password may itself hold any character, so more is hidden rather than less.
pub(crate) fn without_password(text: &str) -> String {
    let mut shown = text.to_owned();
    let parameters = text.find("://").map_or(0, |at| at + "://".len());
    let secret_value = secret_value(text);
    let after_user = text[parameters..].find(':').map(|at| parameters + at + 1).filter(|_| parameters > 0);
    let in_authority = after_user.zip(text.rfind('@')).filter(|(start, end)| start <= end);
    let mut end = secret_value.unwrap_or(text.len());
    if secret_value.is_some() {
        shown.replace_range(end.., HIDDEN);
    }
    if let Some((start, at)) = in_authority.filter(|&(start, _)| start < end) {
        end = if at < end { at } else { shown.len() };
        shown.replace_range(start..end, HIDDEN);
    }
    shown
}

/// Whether parameters follow a secret one, so that two places may be shown alike.
pub(super) fn hides_parameters(text: &str) -> bool {
    secret_value(text).is_some_and(|at| text[at..].contains(['&', ';']))
}

/// Where the value of the first secret parameter starts.
fn secret_value(text: &str) -> Option<usize> {
    let parameters = text.find("://").map_or(0, |at| at + "://".len());
    text.match_indices('=').filter(|&(at, _)| at >= parameters).find_map(|(at, _)| {
        let (before, key) = text[..at].trim_end().rsplit_once(['?', '&', ';', ' '])?;
        let is_secret = SECRET_WORDS.iter().any(|word| key.to_ascii_lowercase().contains(word));
        (is_secret && !before.is_empty() && !key.ends_with("file")).then_some(at + 1)
    })
}

/// Why a parameter that is none of the known ones is refused.
pub(super) fn unknown_parameter(name: &str, known: &[&str]) -> String {
    match nearest(name, known) {
        Some(near) => format!("there is no parameter `{name}`; did you mean `{near}`?"),
        None => format!("there is no parameter `{name}`; there are {}", list(known)),
    }
}

#[test]
fn only_parameters_after_a_secret_are_lost() {
    assert!(hides_parameters("x://h?token=t&topic=a") && !hides_parameters("x://h?topic=a&token=t"));
}

#[test]
fn passwords_are_hidden_and_the_rest_is_kept() {
    for (text, shown) in [
        ("postgres://ann@db:5432/shop?table=t", "postgres://ann@db:5432/shop?table=t"),
        ("jdbc:postgresql://ann:pw@db/shop", "jdbc:postgresql://ann:***@db/shop"),
        ("out=x://ann:p@/?#:w@db/shop", "out=x://ann:***@db/shop"),
        ("x://db/shop?user=ann&Password=p&w", "x://db/shop?user=ann&Password=***"),
        ("x://ann:pw@db/shop?password=pw", "x://ann:***@db/shop?password=***"),
        ("x://db:1/shop?password=p@w", "x://db:***"),
        ("x://db/shop?passfile=secrets", "x://db/shop?passfile=secrets"),
        ("out=host=db password = pw", "out=host=db password =***"),
        ("passes=day=1/a:b@c.csv", "passes=day=1/a:b@c.csv"),
    ] {
        assert_eq!(without_password(text), shown);
    }
}
