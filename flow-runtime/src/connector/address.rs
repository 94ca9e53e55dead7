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
    let secret_value = secret_value(text);
    let mut end = secret_value.unwrap_or(text.len());
    if secret_value.is_some() {
        shown.replace_range(end.., HIDDEN);
    }
    if let Some((start, at)) = login_password(text).filter(|&(start, _)| start < end) {
        end = if at < end { at } else { shown.len() };
        shown.replace_range(start..end, HIDDEN);
    }
    shown
}

/// What to change, if more than a secret may be hidden, so that two places could be shown alike.
pub(super) fn advice_if_ambiguous(text: &str) -> Option<&'static str> {
    if secret_value(text).is_some_and(|at| text[at..].contains(['&', ';'])) {
        Some("put the secret parameter last")
    } else if login_password(text).is_some_and(|(start, end)| text[start..end].contains(['/', '?'])) {
        Some("write an `@` after the host as %40, and a password's `/` and `?` as %2F and %3F")
    } else {
        None
    }
}

/// The start and end of all that may be the password in `://USER:PASSWORD@`.
fn login_password(text: &str) -> Option<(usize, usize)> {
    let user = text.find("://")? + "://".len();
    let start = user + text[user..].find(':')? + 1;
    Some((start, start + text[start..].rfind('@')?))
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
fn an_address_is_ambiguous_if_more_than_a_secret_is_hidden() {
    for (text, is_ambiguous) in [
        ("x://h?token=t&topic=a", true),
        ("x://h?topic=a&token=t/u", false),
        ("x://h:993/inbox?user=ann@h", true),
        ("x://h:993/inbox?user=ann%40h", false),
        ("x://h/inbox?user=ann@h", false),
        ("x://ann:p@w@h:993/inbox", false),
    ] {
        assert_eq!(advice_if_ambiguous(text).is_some(), is_ambiguous, "{text}");
    }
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
