use arrow::array::{AsArray, Int64Array, StringArray};
use arrow::datatypes::UInt8Type;

use super::*;
use crate::schema::{Column, ColumnType, random};

fn batch() -> RecordBatch {
    let text: ArrayRef = Arc::new(StringArray::from(vec![Some("a"), None, Some("c")]));
    RecordBatch::try_from_iter([("text", text), ("number", Arc::new(Int64Array::from(vec![1, 2, 300])))])
        .unwrap()
}

fn optional(ty: ColumnType) -> ColumnType {
    ColumnType::Optional(Box::new(ty))
}

#[test]
fn an_absent_column_is_null_only_if_asked_and_nullable() {
    let with = |column| Schema { columns: vec![column] };
    let nullable = with(Column::new("absent", optional(ColumnType::Bool)));
    assert_eq!(conform(&batch(), &nullable, Absent::Null).unwrap().column(0).null_count(), 3);
    assert_eq!(conform(&batch(), &nullable, Absent::Refuse).unwrap_err().column(), Some("absent"));

    let required = Column::new("absent", ColumnType::Bool);
    assert!(conform(&batch(), &with(required.clone()), Absent::Null).is_err());
    let left_out =
        conform(&batch(), &with(Column { has_default: true, ..required }), Absent::Refuse).unwrap();
    assert_eq!((left_out.num_columns(), left_out.num_rows()), (0, 3));
}

#[test]
fn columns_come_in_the_schemas_order_and_the_earliest_bad_value_is_named() {
    let schema = Schema {
        columns: vec![Column::new("number", ColumnType::Uint8), Column::new("text", ColumnType::Utf8)],
    };
    let first = conform(&batch().slice(0, 1), &schema, Absent::Refuse).unwrap();
    assert_eq!(first.schema(), schema.to_stored_arrow());
    assert_eq!(first.column(0).as_primitive::<UInt8Type>().values(), &[1]);

    let error = conform(&batch(), &schema, Absent::Refuse).unwrap_err();
    assert_eq!((error.row(), error.column()), (Some(1), Some("text")));
}

#[test]
fn a_column_in_the_stored_form_is_not_copied() {
    let (batch, schema) =
        (batch(), Schema { columns: vec![Column::new("text", optional(ColumnType::Utf8))] });
    assert!(Arc::ptr_eq(conform(&batch, &schema, Absent::Refuse).unwrap().column(0), batch.column(0)));
}

#[test]
fn two_columns_of_one_name_are_refused() {
    let twice = batch().project(&[1, 1]).unwrap();
    let schema = Schema { columns: vec![Column::new("number", ColumnType::Int64)] };
    let error = conform(&twice, &schema, Absent::Refuse).unwrap_err();
    assert_eq!(error.to_string(), "column `number`: the input has two columns of this name");
}

#[test]
fn any_schema_gets_a_valid_batch_or_an_error() {
    let mut accepted = 0;
    for seed in 0..3000 {
        let mut columns = random::columns(&mut fastrand::Rng::with_seed(seed), 2);
        columns.truncate(1);
        columns[0].name = if seed % 2 == 0 { "text" } else { "number" }.to_owned();
        let schema = Schema { columns };
        match conform(&batch(), &schema, Absent::Refuse) {
            Ok(conformed) => {
                assert_eq!(conformed.schema(), schema.to_stored_arrow(), "seed {seed}");
                conformed.column(0).to_data().validate_full().unwrap();
                accepted += 1;
            }
            Err(error) => assert_eq!(error.column(), Some(&*schema.columns[0].name), "seed {seed}"),
        }
    }
    assert!(accepted > 100, "{accepted}");
}
