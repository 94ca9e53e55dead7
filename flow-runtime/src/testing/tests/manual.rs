//! The code of `docs/connectors.md`.

use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::{Line, app, lines};
use crate::connector::{BoxError, Next, Sink, SinkContext, SinkEncoder, Source, SourceContext};
use crate::operator::tests::assert_shows;
use crate::testing::{Crash, check_sink, check_source};
use crate::{App, RunOptions};

/// The lines of a file. A position is a number of bytes.
struct Lines {
    file: BufReader<File>,
    offset: u64,
}

impl Source for Lines {
    type Position = u64;

    fn open(&mut self, from: Option<u64>, _: &SourceContext) -> Result<(), BoxError> {
        self.offset = self.file.seek(SeekFrom::Start(from.unwrap_or(0)))?;
        Ok(())
    }

    fn read(&mut self, _: &SourceContext) -> Result<Next<u64>, BoxError> {
        let mut rows = Vec::new();
        let mut text = String::new();
        while rows.len() < 1000 && self.file.read_line(&mut text)? > 0 {
            self.offset += text.len() as u64;
            rows.push(Line { text: text.trim_end().to_owned() });
            text.clear();
        }
        Ok(if rows.is_empty() { Next::End } else { Next::Rows(rows.into(), self.offset) })
    }
}

/// A file for each checkpoint, which is hidden until it is committed.
struct Files {
    directory: PathBuf,
    text: String,
}

impl Sink for Files {
    type Rows = Vec<Line>;
    type Receipt = u64;

    fn open(&mut self, _: &SinkContext) -> Result<SinkEncoder<Vec<Line>>, BoxError> {
        Ok(SinkEncoder::rows())
    }

    fn write(&mut self, rows: Vec<Line>) -> Result<(), BoxError> {
        Ok(rows.iter().try_for_each(|row| writeln!(self.text, "{}", row.text))?)
    }

    fn prepare(&mut self, checkpoint: u64) -> Result<u64, BoxError> {
        let mut file = File::create(self.directory.join(format!(".{checkpoint}")))?;
        file.write_all(std::mem::take(&mut self.text).as_bytes())?;
        Ok(file.sync_all().map(|()| checkpoint)?)
    }

    fn commit(&mut self, checkpoint: u64) -> Result<(), BoxError> {
        let [hidden, shown] = [".", ""].map(|dot| self.directory.join(format!("{dot}{checkpoint}")));
        Ok(if hidden.exists() { fs::rename(hidden, shown) } else { Ok(()) }?)
    }
}

#[rustfmt::skip]
fn with_schemes(app: App) -> App {
    app.source_scheme("lines", |address| {
        Ok(Lines { file: BufReader::new(File::open(&address["lines://".len()..])?), offset: 0 })
    })
    .sink_scheme("files", |address| Ok(Files { directory: address["files://".len()..].into(), text: String::new() }))
}

fn visible(directory: &Path) -> Vec<Line> {
    let names =
        fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut numbers: Vec<u64> = names.filter_map(|name| name.parse().ok()).collect();
    numbers.sort_unstable();
    let text: String =
        numbers.iter().map(|it| fs::read_to_string(directory.join(it.to_string())).unwrap()).collect();
    text.lines().map(|text| Line { text: text.to_owned() }).collect()
}

fn write_lines(path: &Path, count: usize) {
    fs::write(path, lines(0..count).into_iter().map(|line| line.text + "\n").collect::<String>()).unwrap();
}

#[test]
fn the_page_shows_this_code() {
    assert_shows(include_str!("../../../../docs/connectors.md"), include_str!("manual.rs"));
}

#[test]
#[rustfmt::skip]
fn both_pass_their_checks() {
    let (path, rows) = (tempfile::NamedTempFile::new().unwrap(), lines(0..6));
    write_lines(path.path(), 20);
    check_source(|| Lines { file: BufReader::new(File::open(&path).unwrap()), offset: 0 });
    check_sink(&rows, Crash::Leak, |directory| Files { directory: directory.into(), text: String::new() }, visible);
}

#[test]
fn a_run_reaches_them_by_their_schemes_and_resumes() {
    let root = tempfile::tempdir().unwrap();
    let [input, output, state] = ["input", "output", "state"].map(|name| root.path().join(name));
    fs::create_dir(&output).unwrap();
    for count in [2500, 2500, 6000] {
        write_lines(&input, count);
        let options = RunOptions::new()
            .input("line", format!("lines://{}", input.display()))
            .output("line", format!("files://{}", output.display()))
            .state(&state)
            .keep_open();
        with_schemes(app()).start(options).unwrap().wait().unwrap();
        assert!(visible(&output) == lines(0..count));
    }
    let options = RunOptions::new().input("line", "files://ann:hunter2@host");
    let error = with_schemes(app()).start(options).err().unwrap();
    assert_eq!(error.to_string(), "files://ann:***@host can be written, but not read");
}
