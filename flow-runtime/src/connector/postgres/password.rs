//! Finding a password where libpq would.

use std::path::PathBuf;
use std::{env, fs};

use super::address::TableAddress;
use super::spool::failed;
use crate::connector::BoxError;

/// A parameter of the address or else a variable of the environment, unless that is empty.
pub(super) fn given_or(parameter: &Option<String>, variable: &str) -> Option<String> {
    parameter.clone().or_else(|| env::var(variable).ok()).filter(|value| !value.is_empty())
}

/// It is looked up for every connection, so a password in a file may change while a run goes on.
pub(super) fn find(address: &TableAddress, user: &str) -> Result<Option<String>, BoxError> {
    if let Some(password) = given_or(&None, "PGPASSWORD") {
        return Ok(Some(password));
    }
    let named = given_or(&address.passfile, "PGPASSFILE").map(PathBuf::from);
    let Some(path) = named.or_else(|| Some(env::home_dir()?.join(".pgpass")).filter(|it| it.exists())) else {
        return Ok(None);
    };
    let text = fs::read(&path).map_err(failed("read", &path))?;
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(&fs::metadata(&path)?) & 0o077 != 0 {
        tracing::warn!(
            "{} is ignored, since other users have access to it; run `chmod 600` on it",
            path.display()
        );
        return Ok(None);
    }
    let port = address.port.to_string();
    Ok(first_match(&String::from_utf8_lossy(&text), [&address.host, &port, &address.database, user]))
}

/// Each line is `HOST:PORT:DATABASE:USER:PASSWORD`, where `*` matches anything and a backslash escapes.
fn first_match(file: &str, wanted: [&str; 4]) -> Option<String> {
    file.lines().filter(|line| !line.starts_with('#')).find_map(|mut line| {
        for wanted in wanted {
            let is_any = line.starts_with("*:");
            let (value, rest) = field(line);
            line = rest.filter(|_| is_any || value == wanted)?;
        }
        Some(field(line).0)
    })
}

/// The first field, and what follows its colon.
fn field(line: &str) -> (String, Option<&str>) {
    let (mut value, mut chars) = (String::new(), line.chars());
    while let Some(char) = chars.next() {
        match char {
            ':' => return (value, Some(chars.as_str())),
            '\\' => value.push(chars.next().unwrap_or('\\')),
            _ => value.push(char),
        }
    }
    (value, None)
}

#[test]
fn the_first_line_that_matches_gives_the_password() {
    let file = "#*:*:*:*:no\nh:1:db\n\\*:*:*:*:star\n\\:\\:1:*:db:ann:a\\:b\\\\\r\n*:5432:*:*:any\n";
    assert_eq!(first_match(file, ["::1", "5432", "db", "ann"]).unwrap(), "a:b\\");
    assert_eq!(first_match(file, ["h", "5432", "db", "ann"]).unwrap(), "any");
    assert_eq!(first_match(file, ["h", "1", "db", "ann"]), None);
}
