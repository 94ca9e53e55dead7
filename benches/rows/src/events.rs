//! Rows of mostly text, owned and borrowed.

use std::hint::black_box;
use std::sync::Arc;

use flow_runtime::arrow::array::*;
use flow_runtime::arrow::datatypes::UInt64Type;
use flow_runtime::{FlowRow, row};
use serde::{Deserialize, Serialize};
use typed_arrow::AsViewsIterator;

use crate::{Case, Contestants, race, samples, typed_arrow_methods};

#[derive(FlowRow, typed_arrow::Record, Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct Event {
    id: String,
    time: u64,
    payload: String,
    referrer: Option<String>,
}

#[derive(FlowRow, Deserialize, Debug, PartialEq)]
struct Borrowed<'a> {
    id: &'a str,
    time: u64,
    payload: &'a str,
    referrer: Option<&'a str>,
}

pub fn text(rng: &mut fastrand::Rng, longest: usize) -> String {
    (0..rng.usize(longest / 2..=longest)).map(|_| rng.alphanumeric()).collect()
}

impl Case for Event {
    const NAME: &str = "text";
    type Typed = Self;

    fn random(rng: &mut fastrand::Rng) -> Self {
        let referrer = rng.bool().then(|| text(rng, 30));
        Self { id: text(rng, 16), time: rng.u64(..), payload: text(rng, 80), referrer }
    }

    fn to_typed(&self) -> Self {
        self.clone()
    }

    /// Unlike the other contestants, it knows how long the texts are.
    fn build_by_hand(rows: &[Self]) -> RecordBatch {
        let mut id = StringBuilder::with_capacity(rows.len(), rows.len() * 16);
        let mut time = UInt64Builder::with_capacity(rows.len());
        let mut payload = StringBuilder::with_capacity(rows.len(), rows.len() * 64);
        let mut referrer = StringBuilder::with_capacity(rows.len(), rows.len() * 16);
        for row in rows {
            id.append_value(&row.id);
            time.append_value(row.time);
            payload.append_value(&row.payload);
            referrer.append_option(row.referrer.as_deref());
        }
        let columns: Vec<ArrayRef> = vec![
            Arc::new(id.finish()),
            Arc::new(time.finish()),
            Arc::new(payload.finish()),
            Arc::new(referrer.finish()),
        ];
        RecordBatch::try_new(Self::arrow_schema(), columns).unwrap()
    }

    fn read_by_hand(batch: &RecordBatch) -> Vec<Self> {
        let own = |row: Borrowed<'_>| Self {
            id: row.id.to_owned(),
            time: row.time,
            payload: row.payload.to_owned(),
            referrer: row.referrer.map(str::to_owned),
        };
        borrow_by_hand(batch).map(own).collect()
    }

    typed_arrow_methods!();
}

fn borrow_by_hand(batch: &RecordBatch) -> impl Iterator<Item = Borrowed<'_>> {
    let [id, payload, referrer] = ["id", "payload", "referrer"].map(|name| batch[name].as_string::<i32>());
    let time = batch["time"].as_primitive::<UInt64Type>();
    (0..batch.num_rows()).map(move |row| Borrowed {
        id: id.value(row),
        time: time.value(row),
        payload: payload.value(row),
        referrer: referrer.is_valid(row).then(|| referrer.value(row)),
    })
}

/// Each row in turn, with no copy, as a handler gets them.
pub fn compare_borrowed() {
    let samples = samples::<Event>();
    let batch = &samples[0].batch;
    assert!(row::Rows::<Borrowed>::new(batch).unwrap().iter().map(Result::unwrap).eq(borrow_by_hand(batch)));

    let readers: Contestants<'_, Event> = [
        &|sample| borrow_by_hand(&sample.batch).for_each(look_at),
        &|sample| {
            row::Rows::<Borrowed>::new(&sample.batch).unwrap().iter().for_each(|row| look_at(row.unwrap()))
        },
        &|sample| sample.typed_batch.iter_views::<Event>().unwrap().for_each(|view| look_at(view.unwrap())),
        &|sample| {
            let items = serde_arrow::Deserializer::from_record_batch(&sample.batch).unwrap();
            items.iter().for_each(|item| look_at(Borrowed::deserialize(item).unwrap()));
        },
    ];
    race("from Arrow, borrowed", &samples, readers);
}

fn look_at<T>(row: T) {
    black_box(&row);
}
