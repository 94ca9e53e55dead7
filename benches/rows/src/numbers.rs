//! Rows of numbers, where any overhead shows most.

use std::sync::Arc;

use flow_runtime::FlowRow;
use flow_runtime::arrow::array::*;
use flow_runtime::arrow::datatypes::{Float64Type, Int32Type, Int64Type, UInt64Type};
use serde::{Deserialize, Serialize};

use crate::{Case, typed_arrow_methods};

#[derive(FlowRow, typed_arrow::Record, Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct Numbers {
    id: u64,
    count: i32,
    value: f64,
    previous: Option<i64>,
    valid: bool,
}

impl Case for Numbers {
    const NAME: &str = "numbers";
    type Typed = Self;

    fn random(rng: &mut fastrand::Rng) -> Self {
        let previous = (rng.u8(..10) > 0).then(|| rng.i64(..));
        Self { id: rng.u64(..), count: rng.i32(..), value: rng.f64(), previous, valid: rng.bool() }
    }

    fn to_typed(&self) -> Self {
        self.clone()
    }

    fn build_by_hand(rows: &[Self]) -> RecordBatch {
        let mut id = UInt64Builder::with_capacity(rows.len());
        let mut count = Int32Builder::with_capacity(rows.len());
        let mut value = Float64Builder::with_capacity(rows.len());
        let mut previous = Int64Builder::with_capacity(rows.len());
        let mut valid = BooleanBuilder::with_capacity(rows.len());
        for row in rows {
            id.append_value(row.id);
            count.append_value(row.count);
            value.append_value(row.value);
            previous.append_option(row.previous);
            valid.append_value(row.valid);
        }
        let columns: Vec<ArrayRef> = vec![
            Arc::new(id.finish()),
            Arc::new(count.finish()),
            Arc::new(value.finish()),
            Arc::new(previous.finish()),
            Arc::new(valid.finish()),
        ];
        RecordBatch::try_new(Self::arrow_schema(), columns).unwrap()
    }

    fn read_by_hand(batch: &RecordBatch) -> Vec<Self> {
        let id = batch["id"].as_primitive::<UInt64Type>();
        let count = batch["count"].as_primitive::<Int32Type>();
        let value = batch["value"].as_primitive::<Float64Type>();
        let previous = batch["previous"].as_primitive::<Int64Type>();
        let valid = batch["valid"].as_boolean();
        let read = |row| Self {
            id: id.value(row),
            count: count.value(row),
            value: value.value(row),
            previous: previous.is_valid(row).then(|| previous.value(row)),
            valid: valid.value(row),
        };
        (0..batch.num_rows()).map(read).collect()
    }

    typed_arrow_methods!();
}
