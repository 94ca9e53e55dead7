//! Drives sources and sinks through their traits, as the engine does.

#[cfg(feature = "avro")]
mod avro;
mod csv;
mod fuzz;
mod identity;
mod json;
mod live;
mod locations;
mod output;
mod partitions;
mod peers;
mod resume;
mod rotation;
mod round_trip;
mod tables;
mod text;
mod values;
mod yson;

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use flow_core::schema::{Column, ColumnType, Schema, SimpleType};

use super::input::{Change, Decoded, InputConnector, InputContext, Mode, Partition, Position, Read, Reader};
use super::output::{Delivery, OutputConnector, OutputContext};
use super::{FileOptions, Location, open_sink, open_source};
use crate::disk::RealDisk;
use crate::error::Error;

/// From `name:type` pairs. `time` is a `UnixTime`, `?` makes a column nullable and `=` gives it a default.
fn schema(columns: &str) -> Schema {
    let column = |text: &str| {
        let (name, ty) = text.split_once(':').unwrap();
        let bare = ty.trim_end_matches(['?', '=']);
        let simple = SimpleType::from_name(if bare == "time" { "uint64" } else { bare }).unwrap().into();
        let mut column = Column::new(name, if ty.contains('?') { optional(simple) } else { simple });
        (column.unix_time, column.has_default) = (bare == "time", ty.contains('='));
        column
    };
    Schema::new(columns.split_whitespace().map(column).collect())
}

fn optional(ty: ColumnType) -> ColumnType {
    ColumnType::Optional(Box::new(ty))
}

/// Each row as `a|1|∅`, spelled by Arrow rather than by our printers.
fn shown(batch: &RecordBatch) -> Vec<String> {
    let options = FormatOptions::new().with_null("∅");
    // Arrow prints no named time zone.
    let without_zone = |column: &ArrayRef| match *column.data_type() {
        DataType::Timestamp(unit, _) => cast(column, &DataType::Timestamp(unit, None)).unwrap(),
        _ => Arc::clone(column),
    };
    let columns: Vec<_> = batch.columns().iter().map(without_zone).collect();
    let columns: Vec<_> = columns.iter().map(|it| ArrayFormatter::try_new(it, &options).unwrap()).collect();
    let row = |row| columns.iter().map(|column| column.value(row).to_string()).collect::<Vec<_>>().join("|");
    (0..batch.num_rows()).map(row).collect()
}

#[track_caller]
fn assert_mentions(message: &str, parts: &[&str]) {
    for part in parts {
        assert!(message.contains(part), "no {part:?} in: {message}");
    }
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

struct TestFolder(tempfile::TempDir);

impl TestFolder {
    fn new() -> Self {
        crate::cli::spell_settings_as_flags();
        Self(tempfile::Builder::new().prefix("flow").tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// `csv:name` keeps its prefix in front.
    fn location(&self, name: &str) -> Location {
        let (prefix, name) = name
            .split_inclusive(':')
            .next()
            .filter(|it| it.ends_with(':'))
            .map_or(("", name), |it| (it, &name[it.len()..]));
        Location::parse(format!("{prefix}{}", self.path(name).display()).as_ref()).unwrap()
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> Location {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
        Location::parse(self.path(name).as_os_str()).unwrap()
    }

    fn append(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let file = fs::File::options().append(true).create(true).open(self.path(name));
        file.unwrap().write_all(bytes.as_ref()).unwrap();
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn names(&self, directory: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(directory)).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }
}

type Positions = Vec<(String, Position)>;

/// How to read.
#[derive(Clone)]
struct Setup {
    schema: Option<Schema>,
    options: FileOptions,
    mode: Mode,
    keep_going: bool,
    piece_bytes: usize,
}

/// What reading gave.
#[derive(Debug, Default)]
struct ReadOutput {
    rows: Vec<String>,
    /// Each as `location: reason`.
    rejects: Vec<String>,
    raw_rejects: Vec<Vec<u8>>,
    batches: Vec<RecordBatch>,
}

impl Setup {
    fn new(columns: &str) -> Self {
        Self::of(Some(schema(columns)))
    }

    fn of(schema: Option<Schema>) -> Self {
        Self {
            schema,
            options: FileOptions::default(),
            mode: Mode::Finite,
            keep_going: true,
            piece_bytes: 1 << 20,
        }
    }

    fn in_mode(self, mode: Mode) -> Self {
        Self { mode, ..self }
    }

    fn context(&self, resumed: &Positions) -> InputContext {
        InputContext {
            run: Default::default(),
            name: "input".to_owned(),
            schema: self.schema.clone(),
            mode: self.mode,
            keep_going: self.keep_going,
            durable: true,
            resumed: resumed.iter().map(|(id, position)| (id.clone(), position.clone().into())).collect(),
            waker: Waker::noop().clone(),
        }
    }

    fn start(&self, locations: &[Location], resumed: &Positions) -> Result<TestRun, Error> {
        Ok(TestRun {
            source: open_source(locations, &self.options, self.context(resumed))?,
            gone: Vec::new(),
            piece_bytes: self.piece_bytes,
            readers: Vec::new(),
            positions: resumed.iter().cloned().collect(),
            decoded: Vec::new(),
        })
    }

    /// One whole run, which moves `positions` on.
    fn resume(&self, location: &Location, positions: &mut Positions) -> Result<ReadOutput, String> {
        let mut run =
            self.start(std::slice::from_ref(location), positions).map_err(|error| error.to_string())?;
        let output = run.drain().map_err(|error| error.to_string())?;
        *positions = run.positions();
        Ok(output)
    }

    fn read(&self, location: &Location) -> Result<ReadOutput, String> {
        self.resume(location, &mut Vec::new())
    }

    /// Reads one file, and checks that neither the size of pieces nor a stop after any row matters.
    #[track_caller]
    fn read_every_way(&self, location: &Location) -> Result<ReadOutput, String> {
        let whole = self.read(location);
        let comparable = |output: &ReadOutput| (output.rows.clone(), output.rejects.clone());
        for piece_bytes in [1, 37] {
            let cut = Self { piece_bytes, ..self.clone() }.read(location);
            // A refusal quotes as much of its line as had been read.
            assert_eq!(
                cut.as_ref().ok().map(comparable),
                whole.as_ref().ok().map(comparable),
                "pieces of {piece_bytes} bytes: {:?}",
                cut.as_ref().err()
            );
        }
        let whole = whole?;
        let mut run = self.start(std::slice::from_ref(location), &Vec::new()).unwrap();
        run.drain().unwrap();
        let (mut rows, mut rejects) = (0, 0);
        for (id, decoded) in &run.decoded {
            for row in 1..=decoded.batch.num_rows() {
                let rest = self
                    .resume(location, &mut vec![(id.clone(), decoded.origin.position_after(row))])
                    .unwrap();
                let passed =
                    rejects + decoded.rejects.iter().filter(|reject| reject.before_row < row).count();
                assert_eq!(rest.rows, whole.rows[rows + row..], "resumed after row {}", rows + row);
                assert_eq!(rest.rejects, whole.rejects[passed..], "resumed after row {}", rows + row);
            }
            (rows, rejects) = (rows + decoded.batch.num_rows(), rejects + decoded.rejects.len());
        }
        assert_eq!(comparable(&self.resume(location, &mut run.positions()).unwrap()), Default::default());
        Ok(whole)
    }

    #[track_caller]
    fn output(&self, name: &str, content: impl AsRef<[u8]>) -> ReadOutput {
        self.read_every_way(&TestFolder::new().write(name, content)).unwrap()
    }

    /// The rows of a file that has no bad ones.
    #[track_caller]
    fn rows(&self, name: &str, content: impl AsRef<[u8]>) -> Vec<String> {
        let output = self.output(name, content);
        assert_eq!(output.rejects, [""; 0]);
        output.rows
    }

    /// Why a whole file is refused.
    #[track_caller]
    fn refusal(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        self.read(&TestFolder::new().write(name, content)).unwrap_err()
    }

    /// The one bad row of a file.
    #[track_caller]
    fn reject(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let [reject] = self.output(name, content).rejects.try_into().unwrap();
        reject
    }
}

struct TestRun {
    source: Box<dyn InputConnector>,
    piece_bytes: usize,
    readers: Vec<(Arc<dyn Partition>, Box<dyn Reader>)>,
    gone: Vec<String>,
    positions: BTreeMap<String, Position>,
    decoded: Vec<(String, Decoded)>,
}

impl TestRun {
    fn note_changes(&mut self) -> Result<(), Error> {
        for change in self.source.changes()? {
            match change {
                Change::Added(partition) => {
                    let reader = partition.open(self.positions.get(partition.id()))?;
                    self.readers.push((partition, reader));
                }
                Change::Grew(_) => {}
                Change::Gone(id) => self.gone.push(id),
            }
        }
        Ok(())
    }

    /// Reads all that there is now, partition after partition.
    fn drain(&mut self) -> Result<ReadOutput, Error> {
        self.note_changes()?;
        let (mut output, mut next) = (ReadOutput::default(), 0);
        while next < self.readers.len() {
            let id = &self.readers[next].0.id().to_owned();
            loop {
                let piece = match self.readers[next].1.read(self.piece_bytes)? {
                    Read::Piece(piece) => piece,
                    Read::Pending => {
                        std::thread::yield_now();
                        self.note_changes()?;
                        continue;
                    }
                    Read::End if self.gone.contains(id) => {
                        break self.readers.retain(|(it, _)| it.id() != id);
                    }
                    Read::CaughtUp | Read::End => break next += 1,
                };
                for decoded in piece.decode()? {
                    output.rows.extend(shown(&decoded.batch));
                    for reject in &decoded.rejects {
                        let location = reject.location.to_string();
                        let file = Path::new(&location).file_name().unwrap().display();
                        output.rejects.push(format!("{file}: {}", reject.reason));
                        output.raw_rejects.push(reject.raw.clone());
                    }
                    output.batches.push(decoded.batch.clone());
                    self.positions.insert(id.clone(), decoded.origin.end());
                    self.decoded.push((id.clone(), decoded));
                }
            }
        }
        for id in self.gone.extract_if(.., |id| self.readers.iter().all(|(it, _)| it.id() != id)) {
            self.positions.remove(&id);
        }
        Ok(output)
    }

    /// Follows until so many rows have come. The patience only keeps a broken test from hanging.
    #[track_caller]
    fn wait_for(&mut self, count: usize) -> Vec<String> {
        let (started, mut rows) = (Instant::now(), Vec::new());
        while rows.len() < count {
            assert!(started.elapsed() < Duration::from_secs(60), "only {rows:?} came");
            let output = self.drain().unwrap();
            assert_eq!(output.rejects, [""; 0]);
            rows.extend(output.rows);
            std::thread::sleep(Duration::from_millis(2));
        }
        rows
    }

    fn positions(&self) -> Positions {
        let mut positions = self.positions.clone();
        for (partition, _) in &self.readers {
            let id = partition.id().to_owned();
            let position = partition.position(positions.remove(&id));
            positions.extend(position.map(|position| (id, position)));
        }
        positions.into_iter().collect()
    }
}

fn sink(
    location: &Location,
    schema: &Schema,
    options: &FileOptions,
    delivery: Delivery,
) -> Result<Box<dyn OutputConnector>, String> {
    let context = OutputContext {
        run: Default::default(),
        name: "output".to_owned(),
        schema: schema.clone(),
        delivery,
        disk: Arc::new(RealDisk),
    };
    open_sink(location, options, context).map_err(|error| error.to_string())
}

/// Writes each batch as a chunk of its own, and publishes the file.
fn write_once(location: &Location, schema: &Schema, options: &FileOptions, batches: &[RecordBatch]) {
    let mut sink = sink(location, schema, options, Delivery::Once).unwrap();
    for batch in batches {
        sink.write(sink.encoder().encode(std::slice::from_ref(batch)).unwrap()).unwrap();
    }
    if let Some(staged) = sink.stage(0).unwrap() {
        staged.publish().unwrap();
    }
}
