//! Converts the same rows to and from Arrow in four ways, and prints each way's time for a row.

mod events;
mod numbers;
mod orders;

use std::fmt::Debug;
use std::hint::black_box;

use cpu_time::ThreadTime;
use flow_runtime::arrow::array::RecordBatch;
use flow_runtime::{FlowRow, row};
use serde::Serialize;
use serde::de::DeserializeOwned;
use typed_arrow::arrow_array::RecordBatch as TypedBatch;

/// The allocator of a Flow app.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const BATCH_ROWS: usize = 8192;
/// Enough that the branch predictor cannot learn the data by heart.
const BATCHES: usize = 10;
const ROUNDS: usize = 100;

/// A kind of row, with the code that only some of the contestants need.
trait Case: FlowRow + Serialize + DeserializeOwned + PartialEq + Debug + 'static {
    const NAME: &str;
    /// The same row for typed-arrow, which has its own list type.
    type Typed;

    fn random(rng: &mut fastrand::Rng) -> Self;
    fn to_typed(&self) -> Self::Typed;
    fn build_by_hand(rows: &[Self]) -> RecordBatch;
    fn read_by_hand(batch: &RecordBatch) -> Vec<Self>;
    fn build_typed(rows: &[Self::Typed]) -> TypedBatch;
    fn read_typed(batch: &TypedBatch) -> Vec<Self::Typed>;
}

/// The two methods of [`Case`] that call what typed-arrow derives.
macro_rules! typed_arrow_methods {
    () => {
        fn build_typed(rows: &[Self::Typed]) -> $crate::TypedBatch {
            let mut builders = <Self::Typed as typed_arrow::schema::BuildRows>::new_builders(rows.len());
            builders.append_rows_ref(rows);
            builders.finish().into_record_batch()
        }

        fn read_typed(batch: &$crate::TypedBatch) -> Vec<Self::Typed> {
            let mut rows = Vec::with_capacity(batch.num_rows());
            for view in typed_arrow::AsViewsIterator::iter_views::<Self::Typed>(batch).unwrap() {
                rows.push(view.unwrap().try_into().unwrap());
            }
            rows
        }
    };
}
use typed_arrow_methods;

fn main() {
    println!("| Rows | Direction | Hand-written | `FlowRow` | typed-arrow | serde_arrow |");
    println!("|---|---|---|---|---|---|");
    compare::<numbers::Numbers>();
    compare::<events::Event>();
    events::compare_borrowed();
    compare::<orders::Order>();
}

/// One batch of rows, in each form that a contestant starts from.
struct Sample<T: Case> {
    rows: Vec<T>,
    typed_rows: Vec<T::Typed>,
    batch: RecordBatch,
    typed_batch: TypedBatch,
}

fn samples<T: Case>() -> Vec<Sample<T>> {
    let mut rng = fastrand::Rng::with_seed(1);
    let sample = |_| {
        let rows: Vec<_> = (0..BATCH_ROWS).map(|_| T::random(&mut rng)).collect();
        let typed_rows: Vec<_> = rows.iter().map(T::to_typed).collect();
        let (batch, typed_batch) = (row::to_batch(&rows).unwrap(), T::build_typed(&typed_rows));
        Sample { rows, typed_rows, batch, typed_batch }
    };
    (0..BATCHES).map(sample).collect()
}

fn compare<T: Case>() {
    let (samples, schema) = (samples::<T>(), T::arrow_schema());
    for Sample { rows, batch, typed_batch, .. } in &samples {
        assert_eq!(&T::build_by_hand(rows), batch);
        assert_eq!(&serde_arrow::to_record_batch(schema.fields(), rows).unwrap(), batch);
        assert_eq!(&T::read_by_hand(batch), rows);
        assert_eq!(&row::from_batch::<T>(batch).unwrap(), rows);
        assert_eq!(&serde_arrow::from_record_batch::<Vec<T>>(batch).unwrap(), rows);
        assert_eq!(&T::build_typed(&T::read_typed(typed_batch)), typed_batch);
    }

    let builders: Contestants<'_, T> = [
        &|sample| consume(T::build_by_hand(&sample.rows)),
        &|sample| consume(row::to_batch(&sample.rows).unwrap()),
        &|sample| consume(T::build_typed(&sample.typed_rows)),
        &|sample| consume(serde_arrow::to_record_batch(schema.fields(), &sample.rows).unwrap()),
    ];
    race("to Arrow", &samples, builders);
    let readers: Contestants<'_, T> = [
        &|sample| consume(T::read_by_hand(&sample.batch)),
        &|sample| consume(row::from_batch::<T>(&sample.batch).unwrap()),
        &|sample| consume(T::read_typed(&sample.typed_batch)),
        &|sample| consume(serde_arrow::from_record_batch::<Vec<T>>(&sample.batch).unwrap()),
    ];
    race("from Arrow", &samples, readers);
}

/// In the order of the table's columns.
type Contestants<'a, T> = [&'a dyn Fn(&Sample<T>); 4];

fn consume<T>(result: T) {
    drop(black_box(result));
}

/// The contestants take turns, and each keeps its best round of CPU time, so that other work on the machine
/// does not decide the order.
fn race<T: Case>(direction: &str, samples: &[Sample<T>], contestants: Contestants<'_, T>) {
    let mut best = [f64::INFINITY; 4];
    for _ in 0..ROUNDS {
        for (best, run) in best.iter_mut().zip(contestants) {
            let start = ThreadTime::now();
            samples.iter().for_each(black_box(run));
            *best = best.min(start.elapsed().as_nanos() as f64 / (BATCHES * BATCH_ROWS) as f64);
        }
    }
    let [by_hand, others @ ..] = best;
    let others = others.map(|nanos| format!("{nanos:.1} ns ({:.2}×)", nanos / by_hand));
    println!("| {} | {direction} | {by_hand:.1} ns | {} |", T::NAME, others.join(" | "));
}
