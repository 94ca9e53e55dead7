//! Lower bounds for the wait click join, Parquet to Parquet, with no durability.
//!
//!   floor io DATA OUT ROWS   decode both inputs and encode ROWS rows shaped like the join's
//!   floor join DATA OUT      a streaming join: a timer bucket per second, each with its own hash map
//!
//! Both use two threads, and print the wall time spent in each stage, summed over the threads.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::{collections::VecDeque, fs, fs::File, path::Path, thread, time::Instant};

use arrow_array::builder::{BooleanBuilder, StringBuilder, UInt64Builder};
use arrow_array::{ArrayRef, RecordBatch, StringArray, cast::AsArray, types::UInt64Type};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};
use parquet::{basic::Compression, file::properties::WriterProperties};

const WAIT: u64 = 10;
const LAG: u64 = 10;
const BATCH: usize = 8192;
const COLUMNS: [&str; 6] = ["hit_id", "hit_time", "is_click", "show_time", "click_time", "hit_payload"];

static DECODE: AtomicU64 = AtomicU64::new(0);
static UPDATE: AtomicU64 = AtomicU64::new(0);
static FIRE: AtomicU64 = AtomicU64::new(0);
static ENCODE: AtomicU64 = AtomicU64::new(0);

fn timed<T>(stage: &AtomicU64, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    stage.fetch_add(start.elapsed().as_nanos() as u64, Relaxed);
    result
}

/// Reads every `of`-th row group, starting with group `part`.
fn open(path: &Path, part: usize, of: usize) -> ParquetRecordBatchReader {
    let builder = ParquetRecordBatchReaderBuilder::try_new(File::open(path).expect("input file")).unwrap();
    let groups = (part..builder.metadata().num_row_groups()).step_by(of).collect();
    builder.with_row_groups(groups).with_batch_size(BATCH).build().unwrap()
}

fn decode(reader: &mut ParquetRecordBatchReader) -> Option<RecordBatch> {
    timed(&DECODE, || reader.next().transpose().unwrap())
}

fn encode(path: &Path, batches: impl Iterator<Item = [ArrayRef; 6]>) {
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_max_row_group_row_count(Some(128 * 1024))
        .set_column_dictionary_enabled("hit_id".into(), false)
        .set_column_dictionary_enabled("hit_payload".into(), false)
        .build();
    let mut batches =
        batches.map(|b| RecordBatch::try_from_iter(COLUMNS.into_iter().zip(b)).unwrap()).peekable();
    let Some(first) = batches.peek() else { return };
    let mut writer =
        ArrowWriter::try_new(File::create(path).unwrap(), first.schema(), Some(properties)).unwrap();
    batches.for_each(|batch| timed(&ENCODE, || writer.write(&batch).unwrap()));
    timed(&ENCODE, || writer.close().unwrap());
}

/// Each thread takes half the row groups. Output rows are input columns side by side, not a join.
fn io(data: &Path, out: &Path, rows: usize) {
    thread::scope(|scope| {
        for part in 0..2 {
            scope.spawn(move || {
                let mut hits = open(&data.join("hit.parquet"), part, 2);
                let mut actions = open(&data.join("action.parquet"), part, 2);
                let mut left = (rows + part) / 2;
                let batches = std::iter::from_fn(|| {
                    let (h, a) = (decode(&mut hits)?, decode(&mut actions)?);
                    let n = left.min(h.num_rows()).min(a.num_rows());
                    left -= n;
                    let columns =
                        [h.column(0), h.column(1), a.column(2), a.column(3), a.column(1), h.column(2)];
                    Some(columns.map(|column| column.slice(0, n)))
                });
                encode(&out.join(format!("part-{part}.parquet")), batches);
                while decode(&mut hits).or_else(|| decode(&mut actions)).is_some() {}
            });
        }
    });
}

type Id = [u8; 16];

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Pending {
    id: Option<Id>,
    /// A range of its bucket's `payloads`.
    payload: Option<(u32, u32)>,
    show: u64,
    click: u64,
}

/// The state of one hit_time. Its timers all fire together, so it is scanned and cleared whole.
#[derive(Default)]
struct Bucket {
    /// A linear-probing hash map, not std's, so that a slot can be fetched ahead of its use.
    slots: Vec<Pending>,
    len: usize,
    payloads: String,
}

impl Bucket {
    #[inline(always)]
    fn home(&self, id: Id) -> usize {
        const HASHER: ahash::RandomState = ahash::RandomState::with_seeds(1, 2, 3, 4);
        HASHER.hash_one(u128::from_ne_bytes(id)) as usize & self.slots.len().wrapping_sub(1)
    }

    #[inline(always)]
    fn find(&self, id: Id) -> usize {
        let mut at = self.home(id);
        while self.slots[at].id.is_some_and(|other| other != id) {
            at = (at + 1) & (self.slots.len() - 1);
        }
        at
    }

    #[cold]
    fn grow(&mut self) {
        let larger = vec![Pending::default(); (self.slots.len() * 2).max(512)];
        for pending in std::mem::replace(&mut self.slots, larger) {
            if let Some(id) = pending.id {
                let at = self.find(id);
                self.slots[at] = pending;
            }
        }
    }
}

fn id(text: &str) -> Id {
    text.as_bytes().try_into().expect("a 16-byte id")
}

#[derive(Default)]
struct Join {
    /// `buckets[i]` holds hit_time `first + i`.
    buckets: VecDeque<Bucket>,
    first: u64,
    spare: Vec<Bucket>,
    watermark: u64,
}

impl Join {
    #[cold]
    fn cover(&mut self, time: u64) {
        if self.buckets.is_empty() {
            self.first = time;
        }
        while time < self.first {
            self.buckets.push_front(self.spare.pop().unwrap_or_default());
            self.first -= 1;
        }
        while time >= self.first + self.buckets.len() as u64 {
            self.buckets.push_back(self.spare.pop().unwrap_or_default());
        }
    }

    /// The key's state and its bucket's payloads, unless the event is outside the window or late.
    #[inline(always)]
    fn admit(&mut self, id: Id, hit_time: u64, event_time: u64) -> Option<(&mut Pending, &mut String)> {
        if event_time >= hit_time + WAIT || event_time < self.watermark {
            return None;
        }
        if hit_time.wrapping_sub(self.first) >= self.buckets.len() as u64 {
            self.cover(hit_time);
        }
        let bucket = &mut self.buckets[(hit_time - self.first) as usize];
        if bucket.len * 4 >= bucket.slots.len() * 3 {
            bucket.grow();
        }
        let at = bucket.find(id);
        let pending = &mut bucket.slots[at];
        bucket.len += usize::from(pending.id.replace(id).is_none());
        Some((pending, &mut bucket.payloads))
    }

    /// Every AHEAD rows, loads the next rows' slots back to back so that their cache misses overlap.
    #[inline(always)]
    fn prefetch(&self, row: usize, ids: &StringArray, hit_times: &[u64]) {
        const AHEAD: usize = 64;
        if row % AHEAD == 0 {
            let mut slots = [None; AHEAD];
            for (slot, i) in slots.iter_mut().zip(row..hit_times.len()) {
                let bucket = self.buckets.get(hit_times[i].wrapping_sub(self.first) as usize);
                *slot = bucket.and_then(|b| b.slots.get(b.home(id(ids.value(i)))));
            }
            std::hint::black_box(slots.iter().flatten().fold(0, |all, pending| all ^ pending.show));
        }
    }

    /// Returns the largest event time seen, as does `actions`.
    fn hits(&mut self, batch: &RecordBatch) -> u64 {
        let (ids, payloads) = (batch.column(0).as_string::<i32>(), batch.column(2).as_string::<i32>());
        let times = batch.column(1).as_primitive::<UInt64Type>().values();
        for (i, &time) in times.iter().enumerate() {
            self.prefetch(i, ids, times);
            if let Some((pending, arena)) = self.admit(id(ids.value(i)), time, time) {
                let start = arena.len() as u32;
                arena.push_str(payloads.value(i));
                pending.payload = Some((start, arena.len() as u32));
            }
        }
        times.iter().copied().max().unwrap_or(0)
    }

    fn actions(&mut self, batch: &RecordBatch) -> u64 {
        let (ids, clicks) = (batch.column(0).as_string::<i32>(), batch.column(2).as_boolean());
        let [hit_times, times] = [1, 3].map(|c| batch.column(c).as_primitive::<UInt64Type>().values());
        for (i, &time) in times.iter().enumerate() {
            self.prefetch(i, ids, hit_times);
            if let Some((pending, _)) = self.admit(id(ids.value(i)), hit_times[i], time) {
                *(if clicks.value(i) { &mut pending.click } else { &mut pending.show }) = time;
            }
        }
        times.iter().copied().max().unwrap_or(0)
    }

    /// Fires the earliest bucket, if it is due.
    fn fire(&mut self) -> Option<[ArrayRef; 6]> {
        let time = self.first;
        if time + WAIT > self.watermark {
            return None;
        }
        let mut bucket = self.buckets.pop_front()?;
        self.first += 1;
        let n = std::mem::take(&mut bucket.len);
        let [mut ids, mut payloads] =
            [16 * n, bucket.payloads.len()].map(|b| StringBuilder::with_capacity(n, b));
        let [mut times, mut shows, mut clicks] = [n; 3].map(UInt64Builder::with_capacity);
        let mut clicked = BooleanBuilder::with_capacity(n);
        for pending in bucket.slots.iter_mut().map(std::mem::take) {
            if let Pending { id: Some(id), payload: Some((start, end)), show: 1.., .. } = pending {
                ids.append_value(str::from_utf8(&id).unwrap());
                times.append_value(time);
                clicked.append_value(pending.click != 0);
                shows.append_value(pending.show);
                clicks.append_value(pending.click);
                payloads.append_value(&bucket.payloads[start as usize..end as usize]);
            }
        }
        bucket.payloads.clear();
        self.spare.push(bucket);
        Some([
            Arc::new(ids.finish()),
            Arc::new(times.finish()),
            Arc::new(clicked.finish()),
            Arc::new(shows.finish()),
            Arc::new(clicks.finish()),
            Arc::new(payloads.finish()),
        ])
    }
}

/// One thread decodes and joins, always reading the input that is behind; the other encodes.
fn join(data: &Path, out: &Path) {
    let (send, receive) = mpsc::sync_channel(16);
    thread::scope(|scope| {
        scope.spawn(|| encode(&out.join("part-0.parquet"), receive.into_iter()));
        let mut inputs = ["hit.parquet", "action.parquet"].map(|name| open(&data.join(name), 0, 1));
        let mut watermarks = [0, 0];
        let mut join = Join::default();
        while join.watermark != u64::MAX {
            let side = usize::from(watermarks[1] < watermarks[0]);
            let watermark = decode(&mut inputs[side]).map_or(u64::MAX, |batch| {
                timed(&UPDATE, || if side == 0 { join.hits(&batch) } else { join.actions(&batch) })
                    .saturating_sub(LAG)
            });
            watermarks[side] = watermarks[side].max(watermark);
            join.watermark = watermarks[0].min(watermarks[1]);
            while let Some(batch) = timed(&FIRE, || join.fire()) {
                send.send(batch).unwrap();
            }
        }
        drop(send);
    });
}

fn main() {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let output = |dir| fs::create_dir_all(dir).map(|()| Path::new(dir)).expect("output directory");
    match &args[..] {
        [mode, data, out, rows] if mode == "io" => {
            io(data.as_ref(), output(out), rows.parse().expect("ROWS"))
        }
        [mode, data, out] if mode == "join" => join(data.as_ref(), output(out)),
        _ => {
            eprintln!("usage: floor io DATA OUT ROWS | floor join DATA OUT");
            std::process::exit(2);
        }
    }
    let [decode, update, fire, encode] =
        [&DECODE, &UPDATE, &FIRE, &ENCODE].map(|ns| ns.load(Relaxed) as f64 / 1e9);
    println!("decode={decode:.2}s update={update:.2}s fire={fire:.2}s encode={encode:.2}s");
}
