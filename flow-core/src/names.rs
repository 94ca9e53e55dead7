//! Names in messages: near misses and lists.

/// The known name that `name` is most likely a misspelling of.
pub fn nearest<'a>(name: &str, known: &[&'a str]) -> Option<&'a str> {
    known
        .iter()
        .filter_map(|&known| Some((near_miss(name, known)?, known)))
        .min_by_key(|&(edits, _)| edits)
        .map(|(_, known)| known)
}

/// How many edits turn `name` into `known`, if few enough to be a typing mistake. Case is ignored, `-` equals
/// `_`, and swapping two neighbours is one edit.
///
/// It is `const` because the compile-time checks suggest names too.
pub const fn near_miss(name: &str, known: &str) -> Option<usize> {
    const LONGEST: usize = 95;
    let (name, known) = (name.as_bytes(), known.as_bytes());
    let allowed = if name.len() < 6 { 1 } else { name.len() / 3 };
    if name.len() > LONGEST || known.len() > LONGEST || name.len().abs_diff(known.len()) > allowed {
        return None;
    }
    // The last three rows of the usual table of distances between prefixes.
    let mut rows = [[0; LONGEST + 1]; 3];
    let mut i = 0;
    while i <= name.len() {
        let (row, above, two_above) = (i % 3, (i + 2) % 3, (i + 1) % 3);
        let mut j = 0;
        while j <= known.len() {
            let mut edits = i + j;
            if i > 0 && j > 0 {
                edits = rows[above][j - 1] + !alike(name[i - 1], known[j - 1]) as usize;
                edits = least(edits, least(rows[above][j], rows[row][j - 1]) + 1);
            }
            if i > 1 && j > 1 && alike(name[i - 1], known[j - 2]) && alike(name[i - 2], known[j - 1]) {
                edits = least(edits, rows[two_above][j - 2] + 1);
            }
            rows[row][j] = edits;
            j += 1;
        }
        i += 1;
    }
    let edits = rows[name.len() % 3][known.len()];
    if edits <= allowed && edits < name.len() { Some(edits) } else { None }
}

const fn alike(a: u8, b: u8) -> bool {
    a.eq_ignore_ascii_case(&b) || matches!((a, b), (b'-', b'_') | (b'_', b'-'))
}

const fn least(a: usize, b: usize) -> usize {
    if a < b { a } else { b }
}

/// `` `a`, `b` and `c` ``.
pub fn list(names: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    let names: Vec<_> = names.into_iter().map(|name| format!("`{name}`")).collect();
    match names.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => names.concat(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suggests_only_near_misses() {
        let known = ["hit", "hit_id", "hit_time", "join", "/join-state"];
        for (name, near) in
            [("jion", "join"), ("hitId", "hit_id"), ("hits", "hit"), ("join_state", "/join-state")]
        {
            assert_eq!(nearest(name, &known), Some(near));
        }
        assert_eq!(nearest("payload", &known), None);
        assert_eq!(nearest("a", &["b"]), None);
    }
}
