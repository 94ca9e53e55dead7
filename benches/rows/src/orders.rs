//! Rows with a list and a nested struct.

use std::sync::Arc;

use flow_runtime::FlowRow;
use flow_runtime::arrow::array::*;
use flow_runtime::arrow::datatypes::{DataType, Int32Type, Int64Type, UInt64Type};
use serde::{Deserialize, Serialize};

use crate::events::text;
use crate::{Case, typed_arrow_methods};

#[derive(FlowRow, Serialize, Deserialize, Debug, PartialEq)]
pub struct Order {
    id: u64,
    prices: Vec<i64>,
    address: Address,
}

#[derive(typed_arrow::Record)]
pub struct TypedOrder {
    id: u64,
    prices: typed_arrow::List<i64>,
    address: Address,
}

#[derive(FlowRow, typed_arrow::Record, Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct Address {
    city: String,
    zip: i32,
}

impl Case for Order {
    const NAME: &str = "nested";
    type Typed = TypedOrder;

    fn random(rng: &mut fastrand::Rng) -> Self {
        let prices = (0..rng.u8(..8)).map(|_| rng.i64(..)).collect();
        Self { id: rng.u64(..), prices, address: Address { city: text(rng, 14), zip: rng.i32(..) } }
    }

    fn to_typed(&self) -> TypedOrder {
        TypedOrder { id: self.id, prices: self.prices.clone().into(), address: self.address.clone() }
    }

    fn build_by_hand(rows: &[Self]) -> RecordBatch {
        let schema = Self::arrow_schema();
        let (DataType::List(item), DataType::Struct(members)) =
            (schema.field(1).data_type(), schema.field(2).data_type())
        else {
            unreachable!("these are a list and a struct")
        };
        let mut id = UInt64Builder::with_capacity(rows.len());
        let mut prices = ListBuilder::with_capacity(Int64Builder::with_capacity(rows.len() * 4), rows.len())
            .with_field(Arc::clone(item));
        let mut city = StringBuilder::with_capacity(rows.len(), rows.len() * 16);
        let mut zip = Int32Builder::with_capacity(rows.len());
        for row in rows {
            id.append_value(row.id);
            prices.values().append_slice(&row.prices);
            prices.append(true);
            city.append_value(&row.address.city);
            zip.append_value(row.address.zip);
        }
        let address =
            StructArray::new(members.clone(), vec![Arc::new(city.finish()), Arc::new(zip.finish())], None);
        RecordBatch::try_new(
            schema,
            vec![Arc::new(id.finish()), Arc::new(prices.finish()), Arc::new(address)],
        )
        .unwrap()
    }

    fn read_by_hand(batch: &RecordBatch) -> Vec<Self> {
        let id = batch["id"].as_primitive::<UInt64Type>();
        let (prices, address) = (batch["prices"].as_list::<i32>(), batch["address"].as_struct());
        let (offsets, prices) = (prices.offsets(), prices.values().as_primitive::<Int64Type>().values());
        let (city, zip) = (address["city"].as_string::<i32>(), address["zip"].as_primitive::<Int32Type>());
        let read = |row| Self {
            id: id.value(row),
            prices: prices[offsets[row] as usize..offsets[row + 1] as usize].to_vec(),
            address: Address { city: city.value(row).to_owned(), zip: zip.value(row) },
        };
        (0..batch.num_rows()).map(read).collect()
    }

    typed_arrow_methods!();
}
