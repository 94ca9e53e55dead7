//! Where an input or output is, as the command line says it.

use std::ffi::OsStr;
use std::fmt;
use std::path::PathBuf;

use super::address::without_password;
use super::custom::{CustomLocation, Schemes};
use super::file::path::FileLocation;
use super::kafka::Topic;
use super::postgres::TableAddress;
use super::s3::S3Location;
use crate::error::Error;
use crate::format::FileKind;

#[derive(Clone, Debug)]
pub(crate) enum Location {
    /// Standard input or output.
    Standard(FileKind),
    Files(FileLocation),
    Kafka(Box<Topic>),
    Postgres(Box<TableAddress>),
    S3(S3Location),
    Custom(CustomLocation),
}

impl Location {
    /// An app's own schemes go before those that are built in.
    pub(crate) fn parse_with(argument: &OsStr, schemes: &Schemes) -> Result<Self, Error> {
        let custom = argument.to_str().and_then(|address| schemes.find(address));
        custom.map_or_else(|| Self::parse(argument), |custom| Ok(Self::Custom(custom)))
    }

    pub(crate) fn parse(argument: &OsStr) -> Result<Self, Error> {
        let Some(text) = argument.to_str() else {
            return Ok(Self::Files(FileLocation { path: argument.into(), forced: None }));
        };
        let prefixed = text.split_once(':').and_then(|(name, rest)| Some((FileKind::named(name)?, rest)));
        let (forced, rest) = prefixed.map_or((None, text), |(kind, rest)| (Some(kind), rest));
        let scheme = rest.split_once("://").map(|(scheme, _)| scheme);
        match (rest, scheme) {
            ("", _) => Err(Error::Usage(format!(
                "`{text}` names no place: give a file, a directory, a glob, or - for a standard stream"
            ))),
            ("-", _) => Ok(Self::Standard(forced.unwrap_or(FileKind::JSON))),
            (_, Some("s3")) => S3Location::parse(rest, forced).map(Self::S3),
            (_, Some("kafka")) if forced.is_none() => Ok(Self::Kafka(Topic::from_url(rest)?.into())),
            (_, Some("kafka")) => {
                Err(Error::Usage(format!("{}: Kafka takes no format prefix", Topic::from_url(rest)?)))
            }
            (_, Some("postgres" | "postgresql")) => match (forced, TableAddress::parse(rest)?) {
                (None, table) => Ok(Self::Postgres(table.into())),
                (_, table) => Err(Error::Usage(format!("{table}: PostgreSQL takes no format prefix"))),
            },
            (_, Some(scheme))
                if scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-_:".contains(&byte)) =>
            {
                Err(Error::Usage(format!(
                    "{}: {scheme}:// is not supported; use a local path, or a pipe and -",
                    without_password(text)
                )))
            }
            _ => Ok(Self::Files(FileLocation { path: with_home(rest), forced })),
        }
    }

    /// One of the directories that a directory or a prefix has when it is partitioned by these columns.
    pub(crate) fn sample_partition(&self, columns: &[String]) -> Option<Self> {
        let path: String = columns.iter().map(|column| format!("{column}=VALUE/")).collect();
        match self {
            Self::Files(files) if files.is_directory() => {
                Some(Self::Files(FileLocation { path: files.path.join(path), ..files.clone() }))
            }
            Self::S3(prefix) if prefix.is_prefix() => Some(Self::S3(prefix.below(&path))),
            _ => None,
        }
    }

    /// Whether it is a standard stream, a pipe or a device, which cannot be exactly once.
    pub(crate) fn is_stream(&self) -> bool {
        match self {
            Self::Standard(_) => true,
            Self::Files(files) => files.is_stream(),
            Self::Kafka(_) | Self::Postgres(_) | Self::S3(_) | Self::Custom(_) => false,
        }
    }
}

/// Of the common shells, only Bash expands a `~` that follows `NAME=`.
fn with_home(path: &str) -> PathBuf {
    match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Standard(_) => formatter.write_str("-"),
            Self::Files(files) => files.path.display().fmt(formatter),
            Self::Kafka(topic) => topic.fmt(formatter),
            Self::Postgres(table) => table.fmt(formatter),
            Self::S3(objects) => objects.fmt(formatter),
            Self::Custom(custom) => custom.fmt(formatter),
        }
    }
}
