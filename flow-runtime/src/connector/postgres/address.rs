//! `postgres://USER@HOST:PORT/DATABASE?table=NAME&…`

use std::fmt;

use percent_encoding::percent_decode_str;

use crate::connector::address::{unknown_parameter, without_password};
use crate::error::Error;

const FORM: &str = "expected postgres://USER@HOST:PORT/DATABASE?table=NAME";
const PARAMETERS: [&str; 5] = ["table", "key", "sslmode", "sslrootcert", "passfile"];
const DEFAULT_PORT: u16 = 5432;
/// The server cuts longer names short, and says so only in a notice.
const LONGEST_NAME: usize = 63;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct TableAddress {
    /// As it was given, up to the `?`.
    server: String,
    pub(super) user: Option<String>,
    /// A name, an IP address, or the directory of a socket.
    pub(super) host: String,
    pub(super) port: u16,
    pub(super) database: String,
    pub(super) schema: Option<String>,
    pub(super) table: String,
    /// With none, rows are appended.
    pub(super) key: Vec<String>,
    pub(super) sslmode: Option<String>,
    pub(super) sslrootcert: Option<String>,
    pub(super) passfile: Option<String>,
}

impl TableAddress {
    pub(crate) fn parse(text: &str) -> Result<Self, Error> {
        let shown = without_password(text);
        let parsed = match shown == text {
            true => Self::from_parts(text),
            false => Err(
                "other users can read a command line, so a password is not taken there: set PGPASSWORD, or \
                          put it in ~/.pgpass. Any other `@` is written %40"
                    .to_owned(),
            ),
        };
        parsed.map_err(|reason| Error::Usage(format!("{shown}: {reason}")))
    }

    fn from_parts(text: &str) -> Result<Self, String> {
        let (server, query) = text.split_once('?').unwrap_or((text, ""));
        let (authority, database) =
            server.split_once("://").and_then(|it| it.1.split_once('/')).ok_or(FORM)?;
        let (user, place) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (host, port) = match place.rsplit_once(':').filter(|_| !place.ends_with(']')) {
            Some((host, port)) => (host, port.parse().map_err(|_| format!("the port is no number; {FORM}"))?),
            None => (place, DEFAULT_PORT),
        };
        if host.is_empty() || host.contains(',') || database.is_empty() {
            return Err(FORM.to_owned());
        }
        let mut address = Self {
            server: server.to_owned(),
            user: Some(decoded(user)?).filter(|user| !user.is_empty()),
            host: decoded(host.trim_start_matches('[').trim_end_matches(']'))?,
            port,
            database: decoded(database)?,
            ..Self::default()
        };
        let mut given = Vec::new();
        for parameter in query.split('&').filter(|it| !it.is_empty()) {
            let (name, value) = parameter.split_once('=').unwrap_or((parameter, ""));
            if given.contains(&name) {
                return Err(format!("`{name}` is given twice"));
            }
            address.set(name, decoded(value)?)?;
            given.push(name);
        }
        if given.contains(&"table") { Ok(address) } else { Err(format!("it names no table; {FORM}")) }
    }

    /// Whether both name one table, as far as that can be told without asking the server.
    pub(super) fn is_same_table(&self, other: &Self) -> bool {
        (&self.host, self.port) == (&other.host, other.port) && self.is_namesake(other)
    }

    /// Whether they differ at most in their servers.
    pub(super) fn is_namesake(&self, other: &Self) -> bool {
        let schemas = [self, other].map(|address| address.schema.as_deref().unwrap_or("public"));
        (&self.database, &self.table) == (&other.database, &other.table) && schemas[0] == schemas[1]
    }

    fn set(&mut self, name: &str, value: String) -> Result<(), String> {
        match name {
            "table" => {
                let (schema, table) = value.split_once('.').map_or((None, &*value), |it| (Some(it.0), it.1));
                schema.into_iter().chain([table]).try_for_each(check_name)?;
                (self.schema, self.table) = (schema.map(str::to_owned), table.to_owned());
            }
            "key" => {
                self.key = value.split(',').map(str::to_owned).collect();
                self.key.iter().try_for_each(|column| check_name(column))?;
            }
            "sslmode" => self.sslmode = Some(value),
            "sslrootcert" => self.sslrootcert = Some(value),
            "passfile" => self.passfile = Some(value),
            _ => return Err(unknown_parameter(name, &PARAMETERS)),
        }
        Ok(())
    }
}

/// Refuses a name that the server would change or cannot hold.
pub(super) fn check_name(name: &str) -> Result<(), String> {
    match name.len() {
        1..=LONGEST_NAME if !name.contains('\0') => Ok(()),
        _ => Err(format!(
            "{name:?} cannot be a name in PostgreSQL, which takes 1 to {LONGEST_NAME} bytes and no NUL"
        )),
    }
}

fn decoded(text: &str) -> Result<String, String> {
    let decoded = percent_decode_str(text).decode_utf8();
    decoded.map(Into::into).map_err(|_| format!("`{text}` does not stand for UTF-8"))
}

impl fmt::Display for TableAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let schema = self.schema.as_ref().map(|schema| format!("{schema}.")).unwrap_or_default();
        write!(formatter, "{}?table={schema}{}", self.server, self.table)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_part_is_decoded() {
        let address = TableAddress::parse("postgresql://a%40b@[::1]:6/d%2Fb?key=x,y&table=s.t.%22u").unwrap();
        assert_eq!((address.user.as_deref(), &*address.host, address.port), (Some("a@b"), "::1", 6));
        assert_eq!((&*address.database, address.schema.as_deref()), ("d/b", Some("s")));
        assert_eq!((&*address.table, address.key), ("t.\"u", vec!["x".to_owned(), "y".to_owned()]));

        let address = TableAddress::parse("postgres://%2Frun%2Fpg/db?table=t").unwrap();
        assert_eq!((address.user, &*address.host, address.port), (None, "/run/pg", DEFAULT_PORT));
    }

    #[test]
    fn mistakes_are_named_and_passwords_are_not() {
        for (text, expected) in [
            ("postgres://u:hunter2@h/db?table=t", "PGPASSWORD"),
            ("postgres://u:a/b?hunter2@h/db?table=t", "PGPASSWORD"),
            ("postgres://u@h/db?table=t&password=hunter2", "PGPASSWORD"),
            ("postgres://u@h/db", "names no table"),
            ("postgres://u@h?table=t", "DATABASE"),
            ("postgres://u@h:x/db?table=t", "port"),
            ("postgres://u@h/db?table=t&keys=a", "did you mean `key`"),
            ("postgres://u@h/db?table=t&table=u", "twice"),
            ("postgres://u@h/db?table=t&key=", "1 to 63 bytes"),
            ("postgres://u@h/db?table=a%00", "no NUL"),
            (&format!("postgres://u@h/db?table={}", "t".repeat(64)), "1 to 63 bytes"),
        ] {
            let message = TableAddress::parse(text).unwrap_err().to_string();
            assert!(message.contains(expected) && !message.contains("hunter2"), "{message}");
        }
    }
}
