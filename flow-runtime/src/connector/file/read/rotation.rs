//! The names that log rotation gives to a file and to its copies.

use std::path::Path;

use crate::format::FileKind;

/// Rotation renumbers a few files. A larger number is a date or a sequence number, which stays as it is.
const MOST_NUMBERED: u32 = 100;

/// A name that a file may have had before rotation, less any `.gz` or `.zst`.
pub(super) struct EarlierName {
    pub name: Vec<u8>,
    /// The file was given a higher number and then compressed, as `app.log.1` becomes `app.log.2.gz`.
    pub is_renumbered: bool,
}

/// `name` itself, and `name` less a suffix, such as that of `app.csv.1`, `app.csv.old` or `app-2024-03-01.csv`.
pub(super) fn earlier_names(name: &[u8]) -> Vec<EarlierName> {
    let plain = without_compression(name);
    let mut names = vec![EarlierName { name: plain.to_vec(), is_renumbered: false }];
    for at in (1..plain.len()).filter(|&at| b".-_".contains(&plain[at])) {
        let (stem, suffix) = plain.split_at(at);
        names.push(EarlierName { name: stem.to_vec(), is_renumbered: false });
        let Some((number, extension)) = split_number(&suffix[1..]) else { continue };
        if !extension.is_empty() {
            names.push(EarlierName { name: [stem, extension].concat(), is_renumbered: false });
        }
        let number = str::from_utf8(number).ok().and_then(|digits| digits.parse().ok());
        let is_compressed = plain.len() < name.len();
        let number = number.filter(|&number| is_compressed && suffix[0] == b'.' && number <= MOST_NUMBERED);
        names.extend((0..number.unwrap_or(0)).map(|lower: u32| EarlierName {
            name: [stem, format!(".{lower}").as_bytes(), extension].concat(),
            is_renumbered: true,
        }));
    }
    names
}

pub(super) fn name_of(path: &Path) -> &[u8] {
    path.file_name().unwrap_or_default().as_encoded_bytes()
}

/// A `key=value` directory gives its rows a value, so rotation moves no file into or out of it.
pub(super) fn is_partition_directory(directory: &Path) -> bool {
    name_of(directory).contains(&b'=')
}

/// Whether `name` has a number or a date that `original` lacks.
pub(super) fn is_numbered(name: &[u8], original: &[u8]) -> bool {
    let digits = |name: &[u8]| name.iter().filter(|byte| byte.is_ascii_digit()).count();
    digits(name) > digits(original)
}

pub(super) fn without_compression(name: &[u8]) -> &[u8] {
    let is_compressed =
        FileKind::JSON.compressed_like(Path::new(&*String::from_utf8_lossy(name))).compression.is_some();
    &name[..name.iter().rposition(|&byte| is_compressed && byte == b'.').unwrap_or(name.len())]
}

/// Splits `2024-03-01.csv` into the number or date that it starts with, and the extension if there is one.
fn split_number(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let length = text.iter().take_while(|byte| byte.is_ascii_digit() || b".-_:TZ".contains(byte)).count();
    let end =
        if length == text.len() { length } else { text[..length].iter().rposition(|&it| it == b'.')? };
    text.first()?.is_ascii_digit().then(|| text.split_at(end))
}

/// Whether `name` is what an editor calls the old version of `original`, such as `a.csv.bak` or `a.csv~`.
/// Rotation numbers or dates its files.
pub(super) fn is_backup(name: &[u8], original: &[u8]) -> bool {
    let suffix = without_compression(name).strip_prefix(original);
    suffix.is_some_and(|suffix| !suffix.is_empty() && !suffix.iter().any(u8::is_ascii_digit))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn may_come_from(name: &str, original: &str) -> bool {
        earlier_names(name.as_bytes()).iter().any(|earlier| earlier.name == original.as_bytes())
    }

    #[test]
    fn rotated_names_lead_back_to_their_original() {
        for name in [
            "app.csv.1",
            "app.csv.gz",
            "app.csv.12.zst",
            "app.csv-20240301",
            "app.csv.old",
            "app.1.csv",
            "app-2.csv.gz",
            "app_2024-03-01T10.00.00Z.csv",
        ] {
            assert!(may_come_from(name, "app.csv"), "{name}");
        }
        assert!(may_come_from("app.csv.3.gz", "app.csv.1"));
        assert!(may_come_from("app.2.csv.gz", "app.1.csv"));
        assert!(may_come_from("syslog.1", "syslog"));
    }

    #[test]
    fn the_files_of_a_series_are_not_rotations_of_each_other() {
        for (name, other) in [
            ("part-2.csv", "part-1.csv"),
            ("part-2.csv.gz", "part-1.csv"),
            ("part-00002", "part-00001"),
            ("data.csv.2", "data.csv.1"),
            ("10.csv", "1.csv"),
            ("app-east.csv", "app.csv"),
            ("app.csv", "app.csv.1"),
        ] {
            assert!(!may_come_from(name, other), "{name} from {other}");
        }
    }
}
