//! A directory changes at random while runs in every mode read it, stop, crash and start again. Each row must be
//! delivered exactly once, and a run may be refused only because rows were destroyed before they were delivered.

use std::collections::{BTreeSet, VecDeque};

use fastrand::Rng;

use super::*;
use crate::connector::file::read::source::FileSource;

/// Its place among all rows that were written, and its text. Files that start alike have rows with equal texts.
type NumberedRow = (usize, String);

#[derive(Clone)]
struct LogFile {
    name: String,
    rows: Vec<NumberedRow>,
    /// Only a file that was not rotated gets more rows.
    is_current: bool,
}

/// One system call of a longer operation. The run may do anything between two of them.
#[derive(Debug)]
enum FileOperation {
    Write(String, Vec<u8>),
    Append(String, Vec<u8>, Vec<NumberedRow>),
    Rename(String, String),
    Remove(String),
    Destroy(Vec<NumberedRow>),
    /// The rule follows a file through one unrelated name, so a checkpoint must see that before the next change.
    Checkpoint,
}

#[derive(Clone, Default)]
struct DeliveryState {
    positions: BTreeMap<String, Position>,
    delivered: Vec<String>,
    /// The rows that were on the disk at some scan.
    listed: BTreeSet<usize>,
}

struct PartitionState {
    partition: Arc<dyn Partition>,
    reader: Option<Box<dyn Reader>>,
    decoded: VecDeque<Decoded>,
    /// How many rows of the first batch were delivered.
    cursor: usize,
    taken: Option<Position>,
    is_gone: bool,
}

struct Simulation {
    rng: Rng,
    folder: TestFolder,
    header: String,
    logs: Vec<LogFile>,
    /// The texts of files that exist or existed, for new ones to start with.
    history: Vec<Vec<NumberedRow>>,
    written: Vec<NumberedRow>,
    on_disk: BTreeSet<usize>,
    destroyed: BTreeSet<usize>,
    /// Written between a copy and its truncation, and so lost by the rotation itself unless they were read by then.
    in_gap: BTreeSet<usize>,
    /// The first row of each file that was copied and truncated.
    truncated: BTreeSet<usize>,
    names: usize,
    run: Option<(FileSource, Vec<PartitionState>)>,
    progress: DeliveryState,
    committed: DeliveryState,
    has_half_row: bool,
}

fn text(rows: &[NumberedRow]) -> Vec<u8> {
    rows.iter().flat_map(|(_, text)| format!("{text}\n").into_bytes()).collect()
}

impl Simulation {
    fn file(&self, rows: &[NumberedRow]) -> Vec<u8> {
        [self.header.clone().into_bytes(), text(rows)].concat()
    }

    fn new_rows(&mut self, alike: &[NumberedRow]) -> Vec<NumberedRow> {
        // Some files pass the size up to which the first bytes are compared.
        let count = if self.rng.u8(..5) == 0 { 150 } else { self.rng.usize(1..4) };
        let first = self.written.len();
        let texts = alike.iter().map(|(_, text)| text.clone());
        let texts = texts.chain((0..count).map(|row| format!("row{first}-{row}")));
        self.written.extend((first..).zip(texts));
        self.written[first..].to_vec()
    }

    fn append(&mut self, log: usize) -> FileOperation {
        let rows = self.new_rows(&[]);
        self.logs[log].rows.extend(rows.clone());
        FileOperation::Append(self.logs[log].name.clone(), text(&rows), rows)
    }

    fn create(&mut self, name: String, alike: &[NumberedRow]) -> Vec<FileOperation> {
        let rows = self.new_rows(alike);
        self.logs.push(LogFile { name: name.clone(), rows: rows.clone(), is_current: true });
        vec![
            FileOperation::Write(name.clone(), Vec::new()),
            FileOperation::Append(name, self.file(&rows), rows),
        ]
    }

    fn next_operation(&mut self) -> Vec<FileOperation> {
        self.names += 1;
        let fresh = format!("{}part-{}.csv", ["", "", "sub/"][self.rng.usize(..3)], self.names);
        let Some(at) = (!self.logs.is_empty()).then(|| self.rng.usize(..self.logs.len())) else {
            return self.create(fresh, &[]);
        };
        let LogFile { name, rows, is_current } = self.logs[at].clone();
        let is_packed = name.ends_with(".gz");
        let rotated = match self.rng.bool() {
            true => format!("{name}.{}", self.names),
            false => name.replace(".csv", &format!("-2024-03-{:02}.csv", self.names)),
        };
        self.history.push(rows.clone());
        match self.rng.u8(..10) {
            0 => self.create(fresh, &[]),
            1 => {
                let alike = self.history[self.rng.usize(..self.history.len())].clone();
                self.create(fresh, &alike)
            }
            2 if is_current => {
                let FileOperation::Append(name, mut start, rows) = self.append(at) else { unreachable!() };
                let end = start.split_off(3);
                vec![
                    FileOperation::Append(name.clone(), start, Vec::new()),
                    FileOperation::Append(name, end, rows),
                ]
            }
            3 if is_current => {
                self.logs[at] = LogFile { name: rotated.clone(), rows, is_current: false };
                let mut steps = vec![FileOperation::Rename(name.clone(), rotated)];
                steps.extend(self.rng.bool().then(|| self.append(at)));
                steps.extend(self.create(name, &[]));
                steps
            }
            4 if is_current => {
                self.truncated.insert(rows[0].0);
                let copy = self.file(&rows);
                let mut steps = vec![
                    FileOperation::Write(rotated.clone(), copy[..self.rng.usize(..copy.len())].to_vec()),
                    FileOperation::Write(rotated.clone(), copy),
                ];
                if self.rng.u8(..3) == 0 {
                    steps.push(self.append(at));
                    let gap = self.logs[at].rows.split_off(rows.len());
                    self.in_gap.extend(gap.iter().map(|(row, _)| row));
                    steps.push(FileOperation::Destroy(gap));
                }
                self.logs[at] = LogFile { name: rotated, rows, is_current: false };
                steps.extend(self.create(name, &[]));
                steps
            }
            5 if !is_packed => {
                let (to, packed) = (format!("{name}.gz"), gzip(self.file(&rows)));
                self.logs[at] = LogFile { name: to.clone(), rows, is_current: false };
                let start = packed[..self.rng.usize(..packed.len())].to_vec();
                vec![
                    FileOperation::Write(to.clone(), start),
                    FileOperation::Write(to, packed),
                    FileOperation::Remove(name),
                ]
            }
            6 => {
                self.logs.remove(at);
                vec![FileOperation::Destroy(rows), FileOperation::Remove(name)]
            }
            7 => {
                let bytes = fs::read(self.folder.path(&name)).unwrap();
                vec![
                    FileOperation::Write(".backup".to_owned(), bytes),
                    FileOperation::Rename(".backup".to_owned(), name),
                ]
            }
            8 if !is_packed => {
                self.logs[at].name.clone_from(&fresh);
                vec![FileOperation::Checkpoint, FileOperation::Rename(name, fresh), FileOperation::Checkpoint]
            }
            _ if is_current => vec![self.append(at)],
            _ => Vec::new(),
        }
    }

    fn take(&mut self, step: FileOperation) -> Result<(), Error> {
        println!("{:.120}", format!("{step:?}"));
        match step {
            FileOperation::Write(name, bytes) => drop(self.folder.write(&name, bytes)),
            FileOperation::Append(name, bytes, rows) => {
                self.has_half_row = rows.is_empty();
                self.folder.append(&name, bytes);
                self.on_disk.extend(rows.iter().map(|(row, _)| row));
            }
            FileOperation::Rename(from, to) => self.folder.rename(&from, &to),
            FileOperation::Remove(name) => self.folder.remove(&name),
            FileOperation::Destroy(rows) => {
                rows.iter().for_each(|(row, _)| _ = self.on_disk.remove(row));
                self.destroyed.extend(rows.iter().map(|(row, _)| row));
            }
            FileOperation::Checkpoint => {
                self.stop();
                self.start(Mode::KeepOpen)?;
                self.stop();
            }
        }
        Ok(())
    }

    fn start(&mut self, mode: Mode) -> Result<(), Error> {
        println!("  start in mode {mode:?}");
        self.progress = self.committed.clone();
        let resumed = self.progress.positions.clone().into_iter().collect();
        let context = Setup::new("n:utf8").in_mode(mode).context(&resumed);
        let source = FileSource::open(&[self.folder.location("")], &FileOptions::default(), context)?;
        self.run = Some((source, Vec::new()));
        self.scan()
    }

    fn scan(&mut self) -> Result<(), Error> {
        let Some((source, readings)) = &mut self.run else { return Ok(()) };
        let mut changes = Vec::new();
        source.scan(&mut changes)?;
        self.progress.listed.extend(&self.on_disk);
        for change in changes {
            match change {
                Change::Added(partition) => {
                    let taken = self.progress.positions.get(partition.id()).cloned();
                    let decoded = VecDeque::new();
                    readings.push(PartitionState {
                        partition,
                        reader: None,
                        decoded,
                        cursor: 0,
                        taken,
                        is_gone: false,
                    });
                }
                Change::Grew(_) => {}
                Change::Gone(id) => {
                    self.progress.positions.remove(&id);
                    readings.iter_mut().for_each(|it| it.is_gone |= it.partition.id() == id);
                }
            }
        }
        Ok(())
    }

    /// Delivers up to `most` rows of each file, and says whether there were any.
    fn read(&mut self, most: usize) -> Result<bool, Error> {
        let Some((_, readings)) = &mut self.run else { return Ok(false) };
        let (before, mut is_displaced) = (self.progress.delivered.len(), false);
        for reading in readings.iter_mut() {
            for left in (0..=self.rng.usize(most / 2..=most)).rev() {
                if reading.decoded.is_empty() {
                    let reader = reading
                        .reader
                        .take()
                        .map_or_else(|| reading.partition.open(reading.taken.as_ref()), Ok);
                    match reading.reader.insert(reader?).read([1, 40, 4000][self.rng.usize(..3)])? {
                        Read::Piece(piece) => reading.decoded.extend(piece.decode()?),
                        outcome => {
                            is_displaced |= matches!(outcome, Read::Pending);
                            if reading.is_gone {
                                self.progress.positions.remove(reading.partition.id());
                                reading.reader = None;
                                reading.cursor = usize::MAX;
                            }
                            break;
                        }
                    }
                }
                // The engine always reads ahead of what it delivers.
                if left == 0 {
                    break;
                }
                let Decoded { batch, rejects, origin } = &reading.decoded[0];
                assert!(rejects.is_empty(), "{}: {}", rejects[0].location, rejects[0].reason);
                self.progress.delivered.extend(shown(&batch.slice(reading.cursor, 1)));
                reading.cursor += 1;
                reading.taken = Some(origin.position_after(reading.cursor));
                if reading.cursor == batch.num_rows() {
                    reading.decoded.pop_front();
                    reading.cursor = 0;
                }
            }
        }
        readings.retain(|reading| reading.cursor != usize::MAX);
        if is_displaced {
            self.scan()?;
        }
        Ok(is_displaced || self.progress.delivered.len() > before)
    }

    /// Drops the readers of files that are read to their end, as the engine does when there are many.
    fn close_readers(&mut self) {
        let readings = self.run.iter_mut().flat_map(|(_, readings)| readings);
        for reading in readings.filter(|reading| reading.decoded.is_empty()) {
            reading.reader = None;
            reading.taken = reading.taken.take().and_then(|position| reading.partition.keep(position));
        }
    }

    fn commit(&mut self) {
        let Some((_, readings)) = &self.run else { return };
        for PartitionState { partition, taken, .. } in readings {
            self.progress
                .positions
                .insert(partition.id().to_owned(), partition.position(taken.clone()).unwrap());
        }
        self.committed = self.progress.clone();
    }

    fn stop(&mut self) {
        self.commit();
        self.run = None;
    }

    fn act(&mut self) -> Result<(), Error> {
        let action = self.rng.u8(..10);
        println!("  action {action}, running: {}", self.run.is_some());
        match action {
            0..=6 if self.run.is_none() => {
                let mode = [Mode::Follow, Mode::KeepOpen, Mode::Finite][self.rng.usize(..3)];
                // A finite run takes half a row for a whole one, so nothing is written while it lasts.
                self.start(if self.has_half_row { Mode::KeepOpen } else { mode })?;
                if mode == Mode::Finite {
                    self.read(20)?;
                    self.stop();
                }
            }
            0 | 1 => self.scan()?,
            2 | 3 => while self.read(400)? {},
            4 => _ = self.read(3)?,
            5 => self.close_readers(),
            6 => self.commit(),
            7 => self.stop(),
            8 => self.run = None,
            _ => {}
        }
        Ok(())
    }

    fn live(&mut self) -> Result<(), Error> {
        for _ in 0..25 {
            for step in self.next_operation() {
                // Such a step only tells the model what the next step does.
                let is_call = !matches!(step, FileOperation::Destroy(_));
                self.take(step)?;
                for _ in 0..if is_call { self.rng.usize(..4) } else { 0 } {
                    self.act()?;
                }
            }
        }
        self.stop();
        self.start(Mode::Finite)?;
        while self.read(400)? {}
        Ok(())
    }

    /// By text: how many of the rows that pass the filter were not delivered. It is negative for a doubled row.
    fn shortfall(&self, filter: impl Fn(usize) -> bool) -> BTreeMap<&str, i32> {
        let mut counts = BTreeMap::new();
        self.written
            .iter()
            .filter(|(row, _)| filter(*row))
            .for_each(|(_, it)| *counts.entry(&**it).or_default() += 1);
        self.progress.delivered.iter().for_each(|text| *counts.entry(&**text).or_default() -= 1);
        counts
    }
}

#[test]
fn each_row_is_delivered_once_or_the_run_is_refused_with_the_reason() {
    let rounds = std::env::var("FLOW_FUZZ_ROUNDS").map_or(150, |rounds| rounds.parse().unwrap());
    let mut finished = 0;
    for seed in 0..rounds {
        let mut simulation = Simulation {
            rng: Rng::with_seed(seed),
            folder: TestFolder::new(),
            // With a long title, the first bytes of all files are the same.
            header: if seed % 3 == 0 { "title".repeat(250) + "\nn\n" } else { "n\n".to_owned() },
            logs: Vec::new(),
            history: Vec::new(),
            written: Vec::new(),
            on_disk: BTreeSet::new(),
            destroyed: BTreeSet::new(),
            in_gap: BTreeSet::new(),
            truncated: BTreeSet::new(),
            names: 0,
            run: None,
            progress: DeliveryState::default(),
            committed: DeliveryState::default(),
            has_half_row: false,
        };
        fs::create_dir(simulation.folder.path("sub")).unwrap();
        // What is printed shows only if the test fails.
        println!("seed {seed}");
        let outcome = simulation.live();
        let of_all = simulation.shortfall(|_| true);
        assert_eq!(of_all.iter().find(|(_, missing)| **missing < 0), None, "seed {seed}: a row came twice");
        if let Err(refusal) = outcome {
            // Between two runs, a truncation whose copy is gone too cannot be told from an edit.
            if refusal.to_string().contains("has changed")
                && !simulation.truncated.is_disjoint(&simulation.destroyed)
            {
                continue;
            }
            let is_lost =
                |(row, text): &NumberedRow| simulation.destroyed.contains(row) && of_all[&**text] > 0;
            assert!(
                simulation.written.iter().any(is_lost),
                "seed {seed}: refused although nothing is lost: {refusal}"
            );
            assert_mentions(&refusal.to_string(), &["is gone, and not all of its rows were read"]);
            continue;
        }
        // No reader can know of rows that came and went between two of its looks.
        let is_owed = |row| {
            !simulation.destroyed.contains(&row)
                || (simulation.progress.listed.contains(&row) && !simulation.in_gap.contains(&row))
        };
        assert_eq!(
            simulation.shortfall(is_owed).into_iter().find(|(_, missing)| *missing > 0),
            None,
            "seed {seed}: lost"
        );
        finished += 1;
    }
    assert!(finished * 4 > rounds, "only {finished} of {rounds} lives were read to their end");
}
