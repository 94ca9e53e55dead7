//! Finds the files that marks were taken in, after a restart or a log rotation.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use encoding_rs::Encoding;

use super::feed::{Feed, FileFeed, Flow, unpacked};
use super::handle::{Handle, Identity, Stamp, is_displaced, siblings};
use super::listing::Listed;
use super::mark::{Mark, Seen, WINDOW, line_checksums};
use super::text::skip_to_end_of;
use crate::connector::format::{Format, TextFormat};
use crate::error::Error;

/// Consumed text up to this long is always summed again.
const ALWAYS_SUMMED: u64 = 64 << 10;
/// In a file that has only grown, consumed text up to this long is summed again.
const SUMMED_AFTER_GROWTH: u64 = 64 << 20;
/// How much of a file is searched for lines of the one that had its name.
const SEARCHED: usize = 16 << 20;

/// A file that is looked for.
pub(super) struct Sought {
    pub mark: Mark,
    pub format: Format,
}

#[derive(Clone)]
pub(super) struct Candidate {
    pub path: PathBuf,
    pub stamp: Stamp,
}

pub(super) enum Outcome {
    Found(Candidate),
    /// A copy that ends before the mark.
    ShortCopy(Candidate),
    Missing,
}

#[derive(PartialEq)]
enum Verdict {
    Same,
    Shorter,
    Different,
}

pub(super) struct Reunion {
    encoding: Option<&'static Encoding>,
    candidates: Vec<Candidate>,
    by_identity: HashMap<Identity, usize>,
    by_path: HashMap<PathBuf, usize>,
    /// How many candidates are inputs. The rest lie beside a file that was not found among those.
    listed: usize,
    searched: HashSet<PathBuf>,
    claimed: HashSet<Identity>,
    heads: HashMap<Identity, Vec<u8>>,
}

impl Reunion {
    /// `claimed` are the files that are known to be someone else.
    pub(super) fn new(
        listed: &[Listed],
        claimed: HashSet<Identity>,
        encoding: Option<&'static Encoding>,
    ) -> Self {
        let mut reunion = Self {
            encoding,
            candidates: Vec::new(),
            by_identity: HashMap::new(),
            by_path: HashMap::new(),
            listed: listed.len(),
            searched: HashSet::new(),
            claimed,
            heads: HashMap::new(),
        };
        listed.iter().for_each(|file| reunion.add(file.path.clone(), file.stamp));
        reunion
    }

    fn add(&mut self, path: PathBuf, stamp: Stamp) {
        self.by_identity.entry(stamp.identity).or_insert(self.candidates.len());
        self.by_path.entry(path.clone()).or_insert(self.candidates.len());
        self.candidates.push(Candidate { path, stamp });
    }

    /// Surer evidence goes first, for all marks, so that no file is taken by a mere look-alike.
    pub(super) fn find(&mut self, sought: &[Sought]) -> Result<Vec<Outcome>, Error> {
        let mut outcomes: Vec<_> = sought.iter().map(|_| Outcome::Missing).collect();
        for pass in [Self::same_file, Self::same_name, Self::copies] {
            for (sought, outcome) in sought.iter().zip(&mut outcomes) {
                if matches!(outcome, Outcome::Missing) {
                    let indexes = pass(self, &sought.mark);
                    *outcome = self.claim(sought, indexes)?;
                }
            }
        }
        Ok(outcomes)
    }

    fn same_file(&mut self, mark: &Mark) -> Vec<usize> {
        let (identity, path) = (mark.stamp.unwrap_or_default().identity, mark.path());
        if !self.by_identity.contains_key(&identity) {
            self.search_beside(&path);
        }
        self.by_identity.get(&identity).copied().into_iter().collect()
    }

    fn same_name(&mut self, mark: &Mark) -> Vec<usize> {
        self.by_path.get(&mark.path()).copied().into_iter().collect()
    }

    fn copies(&mut self, mark: &Mark) -> Vec<usize> {
        let path = mark.path();
        self.search_beside(&path);
        // Two short files can be equal by chance.
        let is_telling = mark.seen.length >= WINDOW as u64;
        let plausible = |&index: &usize| {
            let Candidate { path: other, stamp } = &self.candidates[index];
            !self.claimed.contains(&stamp.identity)
                && ((is_telling && index < self.listed) || is_named_after(other, &path))
        };
        (0..self.candidates.len()).filter(|_| mark.seen.length > 0).filter(plausible).collect()
    }

    fn search_beside(&mut self, path: &Path) {
        if self.searched.insert(path.with_file_name("")) {
            siblings(path).for_each(|(path, stamp)| self.add(path, stamp));
        }
    }

    fn claim(&mut self, sought: &Sought, indexes: Vec<usize>) -> Result<Outcome, Error> {
        let mark = &sought.mark;
        let mut outcome = Outcome::Missing;
        for index in indexes {
            let candidate = self.candidates[index].clone();
            if self.claimed.contains(&candidate.stamp.identity) {
                continue;
            }
            match self.compare(sought, &candidate) {
                Ok(Verdict::Same) => {
                    outcome = Outcome::Found(candidate);
                    break;
                }
                Ok(Verdict::Shorter)
                    if mark.done
                        && mark.seen.first_line.is_some()
                        && candidate.path != mark.path()
                        && candidate.stamp.identity != mark.stamp.unwrap_or_default().identity =>
                {
                    outcome = Outcome::ShortCopy(candidate);
                }
                Ok(_) => {}
                Err(error) if is_displaced(&error) || error.kind() == io::ErrorKind::InvalidData => {}
                Err(error) if index < self.listed => return Err(Error::io("read", &candidate.path)(error)),
                Err(_) => {}
            }
        }
        if let Outcome::Found(candidate) | Outcome::ShortCopy(candidate) = &outcome {
            self.claimed.insert(candidate.stamp.identity);
        }
        Ok(outcome)
    }

    /// Whether the candidate starts with what was consumed.
    fn compare(&mut self, sought: &Sought, candidate: &Candidate) -> io::Result<Verdict> {
        let (seen, then, now) = (&sought.mark.seen, sought.mark.stamp.unwrap_or_default(), candidate.stamp);
        let verdict = |same| if same { Verdict::Same } else { Verdict::Different };
        if seen.length == 0 || (then == now && seen.length > ALWAYS_SUMMED) {
            return Ok(Verdict::Same);
        }
        let Format::Text(format) = sought.format else {
            let handle = Handle::new(candidate.path.clone(), now.identity);
            let same = |sums: Seen| (sums.head, sums.tail) == (seen.head, seen.tail);
            return Ok(verdict(now.size == seen.length && same(Seen::of_table(&handle, now.size)?)));
        };
        if !self.heads.contains_key(&now.identity) {
            self.heads.insert(now.identity, read_start(candidate, format, self.encoding, WINDOW)?);
        }
        if !seen.head.starts(&self.heads[&now.identity]) {
            return Ok(Verdict::Different);
        }
        let mut feed = open(candidate, format, self.encoding);
        let has_only_grown = then.identity == now.identity && now.size > then.size;
        match seen.whole.filter(|_| !has_only_grown || seen.length <= SUMMED_AFTER_GROWTH) {
            Some(whole) => {
                Ok(sum(&mut *feed, seen.length)?.map_or(Verdict::Shorter, |crc| verdict(crc == whole)))
            }
            None => {
                let mut buffer = Vec::new();
                feed.fill(&mut buffer, 1, true)?;
                match skip_to_end_of(seen, &mut *feed, &mut buffer, true)? {
                    false if now.size < seen.length => Ok(Verdict::Shorter),
                    same => Ok(verdict(same)),
                }
            }
        }
    }

    /// The input that has the sought file's name, if it is none of the files that were found.
    pub(super) fn usurper(&self, mark: &Mark) -> Option<&Candidate> {
        let index = *self.by_path.get(&mark.path()).filter(|&&index| index < self.listed)?;
        Some(&self.candidates[index]).filter(|candidate| !self.claimed.contains(&candidate.stamp.identity))
    }

    /// Whether the candidate looks like an edited version of the sought file, rather than a new one.
    pub(super) fn resembles(&self, sought: &Sought, candidate: &Candidate) -> bool {
        let Format::Text(format) = sought.format else { return true };
        let known = [sought.mark.seen.first_line, sought.mark.seen.last_line];
        read_start(candidate, format, self.encoding, SEARCHED)
            .is_ok_and(|text| line_checksums(&text).any(|line| known.contains(&Some(line))))
    }
}

/// Whether rotation might have given `copy` its name: `app.jsonl.1` or `app-2.jsonl` for `app.jsonl`.
pub(super) fn is_named_after(copy: &Path, original: &Path) -> bool {
    let [copy, original] =
        [copy, original].map(|path| path.file_name().unwrap_or_default().as_encoded_bytes());
    let stem = original.split(|&byte| byte == b'.').next().unwrap_or_default();
    copy.strip_prefix(stem).is_some_and(|rest| rest.first().is_none_or(|byte| !byte.is_ascii_alphanumeric()))
}

fn open(candidate: &Candidate, format: TextFormat, encoding: Option<&'static Encoding>) -> Box<dyn Feed> {
    unpacked(FileFeed::new(Handle::new(candidate.path.clone(), candidate.stamp.identity)), format, encoding)
}

/// About `length` bytes of unpacked text, or all there is.
pub(super) fn read_start(
    candidate: &Candidate,
    format: TextFormat,
    encoding: Option<&'static Encoding>,
    length: usize,
) -> io::Result<Vec<u8>> {
    let (mut feed, mut text) = (open(candidate, format, encoding), Vec::new());
    let mut goal = WINDOW;
    while feed.fill(&mut text, goal, true)? == Flow::Data && goal < length {
        goal *= 4;
    }
    Ok(text)
}

/// The checksum of the first `length` bytes, if there are as many.
fn sum(feed: &mut (dyn Feed + 'static), mut length: u64) -> io::Result<Option<u32>> {
    let (mut hasher, mut buffer) = (crc32fast::Hasher::new(), Vec::new());
    while length > 0 {
        buffer.clear();
        feed.fill(&mut buffer, length.min(256 << 10) as usize, true)?;
        let count = length.min(buffer.len() as u64);
        if count == 0 {
            return Ok(None);
        }
        hasher.update(&buffer[..count as usize]);
        length -= count;
    }
    Ok(Some(hasher.finalize()))
}
