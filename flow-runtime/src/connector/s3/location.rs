//! The address of an object, a prefix or a glob in a bucket.

use std::fmt;

use crate::connector::address::without_password;
use crate::connector::file::path::FileLocation;
use crate::connector::file::read::listing::Selection;
use crate::error::Error;
use crate::format::FileKind;

pub(super) const SCHEME: &str = "s3://";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct S3Location {
    pub(super) bucket: String,
    /// A prefix is empty or ends with a slash.
    pub(super) key: String,
    /// What a prefix such as `csv:` asked for.
    pub(super) forced: Option<FileKind>,
}

impl S3Location {
    pub(in crate::connector) fn parse(address: &str, forced: Option<FileKind>) -> Result<Self, Error> {
        let refuse = |reason| Err(Error::Usage(format!("{}: {reason}", without_password(address))));
        let path = address.strip_prefix(SCHEME).unwrap_or(address);
        let (bucket, key) = path.split_once('/').unwrap_or((path, ""));
        if !bucket.starts_with(|char: char| char.is_ascii_alphanumeric())
            || !bucket.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
        {
            return refuse(
                "expected s3://BUCKET/KEY; the server and the credentials go in AWS_ENDPOINT_URL, AWS_ACCESS_KEY_ID \
                 and AWS_SECRET_ACCESS_KEY",
            );
        }
        // Clients and servers do not agree on what these mean.
        if key.split_terminator('/').any(|name| matches!(name, "" | "." | ".."))
            || key.contains(char::is_control)
        {
            return refuse("a key cannot have `//`, a control character, or `.` or `..` between slashes");
        }
        Ok(Self { bucket: bucket.to_owned(), key: key.to_owned(), forced })
    }

    /// The prefix that is `path` further down.
    pub(in crate::connector) fn below(&self, path: &str) -> Self {
        Self { key: format!("{}{path}", self.key), ..self.clone() }
    }

    pub(in crate::connector) fn is_prefix(&self) -> bool {
        self.key.is_empty() || self.key.ends_with('/')
    }

    /// The keys that it stands for as an input.
    pub(super) fn selection(&self) -> Result<Selection, Error> {
        Selection::parse(&FileLocation { path: self.key.clone().into(), forced: self.forced }, |_| false)
    }

    pub(super) fn kind_in_prefix(&self) -> FileKind {
        self.forced.unwrap_or(FileKind::PARQUET)
    }
}

impl fmt::Display for S3Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{SCHEME}{}/{}", self.bucket, self.key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_a_bucket_and_a_plain_key() {
        for (address, key) in [("s3://b", ""), ("s3://b/", ""), ("s3://b/a b/%2F?#.csv", "a b/%2F?#.csv")] {
            assert_eq!(S3Location::parse(address, None).unwrap().key, key);
        }
        for address in ["s3://", "s3:///a", "s3://../a", "s3://b//a", "s3://b/a/../c", "s3://id:hunter2@b/a"]
        {
            let message = S3Location::parse(address, None).unwrap_err().to_string();
            assert!(message.starts_with("s3://") && !message.contains("hunter2"), "{message}");
        }
    }
}
