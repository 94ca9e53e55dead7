//! Binds the keys of objects to columns.

use super::scan::{JsonError, parts, value};
use crate::format::infer;
use crate::format::keys::KeyBinder;
use crate::format::request::{ColumnMatch, MAX_COLUMNS, check_width};
use crate::format::token::{Form, Token, listed, quoted};

/// Most objects are laid out like the one before, so all that stood between its values is remembered, and
/// is compared rather than parsed.
pub(crate) struct ObjectReader<'n, 'a> {
    names: &'n KeyBinder,
    members: Vec<Member<'a>>,
    /// What follows the last value. Empty while no layout is known.
    tail: &'a [u8],
}

struct Member<'a> {
    /// The text before the value, such as `, "key": `.
    lead: &'a [u8],
    key: Token<'a>,
    value: Token<'a>,
    found: Option<ColumnMatch>,
}

impl<'n, 'a> ObjectReader<'n, 'a> {
    pub(crate) fn new(names: &'n KeyBinder) -> Self {
        Self { names, members: Vec::new(), tail: b"" }
    }

    /// Puts the values of the object at `at` into `row`, which must be all absent, and returns its end.
    #[inline]
    pub(crate) fn read(
        &mut self,
        text: &'a [u8],
        at: usize,
        row: &mut [Token<'a>],
    ) -> Result<usize, JsonError> {
        match self.read_alike(text, at, row) {
            Some(end) => Ok(end),
            None => self.read_any(text, at, row),
        }
    }

    #[inline(always)]
    fn read_alike(&self, text: &'a [u8], mut at: usize, row: &mut [Token<'a>]) -> Option<usize> {
        if self.tail.is_empty() {
            return None;
        }
        for member in &self.members {
            if !starts_with(&text[at..], member.lead) {
                return None;
            }
            let (token, end) = value(text, at + member.lead.len(), 1).ok()?;
            if let Some(found) = member.found {
                row[found.column] = token;
            }
            at = end;
        }
        starts_with(&text[at..], self.tail).then_some(at + self.tail.len())
    }

    #[inline(never)]
    fn read_any(&mut self, text: &'a [u8], at: usize, row: &mut [Token<'a>]) -> Result<usize, JsonError> {
        row.fill(Token::ABSENT);
        self.members.clear();
        self.tail = b"";
        let (mut from, mut count) = (at, 0);
        let end = parts(text, at, 0, &mut |key, value, span| {
            count += 1;
            if count <= MAX_COLUMNS {
                let found = key.text().ok().and_then(|key| self.names.find(&key));
                self.members.push(Member { lead: &text[from..span.start], key, value, found });
                from = span.end;
            }
        })?;
        let bound = check_width(count).and_then(|()| self.bind(row));
        bound.map_err(JsonError::Keys)?;
        self.tail = &text[from..end];
        Ok(end)
    }

    /// A key that is spelled exactly as its column wins over one that is not.
    fn bind(&mut self, row: &mut [Token<'a>]) -> Result<(), String> {
        for exact in [true, false] {
            for member in self.members.iter_mut().filter(|_| !exact) {
                let Some(found) = member.found.filter(|found| !found.exact) else { continue };
                let has_exact = row[found.column].form != Form::Absent;
                self.names.check_inexact(&member.key.text()?, found, has_exact)?;
                member.found.take_if(|_| has_exact);
            }
            for member in &self.members {
                let Some(found) = member.found.filter(|found| found.exact == exact) else { continue };
                if std::mem::replace(&mut row[found.column], member.value).form != Form::Absent {
                    return Err(format!("the key {} is there twice", quoted(member.key.bytes)));
                }
            }
        }
        let mut unknown = self.members.iter().filter(|member| member.found.is_none());
        let is_unrelated =
            |member: &Member<'_>| member.found.is_none() && !self.names.resembles_column(member.key.bytes);
        match unknown.next() {
            Some(member) if self.names.is_guessed => Err(infer::unknown_key(member.key.bytes)),
            Some(_)
                if !row.is_empty()
                    && unknown.count() + 1 == self.members.len()
                    && self.members.iter().all(is_unrelated) =>
            {
                Err(format!(
                    "no key of the object is a wanted column: it has {}",
                    listed(self.members.iter().map(|member| member.key.bytes))
                ))
            }
            _ => Ok(()),
        }
    }
}

/// Short prefixes are compared as two words, which is much cheaper than a call to `memcmp`.
#[inline(always)]
fn starts_with(text: &[u8], prefix: &[u8]) -> bool {
    fn ends_match<const N: usize>(left: &[u8], right: &[u8]) -> bool {
        left.first_chunk::<N>() == right.first_chunk() && left.last_chunk::<N>() == right.last_chunk()
    }
    text.get(..prefix.len()).is_some_and(|start| match prefix.len() {
        1 => start[0] == prefix[0],
        4..8 => ends_match::<4>(start, prefix),
        8..16 => ends_match::<8>(start, prefix),
        16..=32 => ends_match::<16>(start, prefix),
        _ => start == prefix,
    })
}
