use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::UInt64Type;

use super::*;
use crate::schema::ColumnType;

/// One row, with a column of each kind.
fn row() -> (KeySchema, RecordBatch) {
    let columns: [(&str, ColumnType, ArrayRef); 9] = [
        ("text", ColumnType::Utf8, Arc::new(StringArray::from(vec!["hit-1"]))),
        ("bytes", ColumnType::String, Arc::new(BinaryArray::from(vec![&b"hit-1"[..]]))),
        ("time", ColumnType::Uint64, Arc::new(UInt64Array::from(vec![1000]))),
        ("small", ColumnType::Int8, Arc::new(Int8Array::from(vec![-1]))),
        ("flag", ColumnType::Bool, Arc::new(BooleanArray::from(vec![true]))),
        ("day", ColumnType::Date, Arc::new(Date32Array::from(vec![42]))),
        (
            "second",
            ColumnType::Datetime,
            Arc::new(TimestampMillisecondArray::from(vec![42_000]).with_timezone("UTC")),
        ),
        ("no text", ColumnType::Optional(ColumnType::Utf8.into()), Arc::new(StringArray::new_null(1))),
        ("nothing", ColumnType::Optional(ColumnType::Int64.into()), Arc::new(Int64Array::new_null(1))),
    ];
    let plain = columns
        .iter()
        .map(|(name, ty, _)| KeyColumn { column: Column::new(*name, ty.clone()), expression: None });
    (
        KeySchema { columns: plain.collect() },
        RecordBatch::try_from_iter(columns.map(|(name, _, array)| (name, array))).unwrap(),
    )
}

fn value(text: &str) -> Result<u64, String> {
    let (mut key, rows) = row();
    let expression = Expression::parse(text);
    if let Some(fault) =
        expression.mistake(&key).map(|error| error.to_string()).or_else(|| expression.unsupported(&key))
    {
        return Err(fault);
    }
    key.columns.insert(
        0,
        KeyColumn { column: Column::new("hash", ColumnType::Uint64), expression: Some(expression) },
    );
    let keys = key.complete(&rows)?;
    assert_eq!(keys.columns()[1..], *rows.columns());
    Ok(keys.column(0).as_primitive::<UInt64Type>().value(0))
}

#[test]
fn farm_hash_is_that_of_ytsaurus() {
    let repeated = |count| format!("'{}'", "a".repeat(count));
    for (arguments, hash) in [
        ("12345678, 42u", 16453323425893019626),
        ("12345678u, true", 10502610411105654667),
        ("12345678u, flag", 10502610411105654667),
        ("42.0, \"0\"", 12125805494429148155),
        ("false, \"\"", 10248854568006048452),
        ("\"abc\", -1000000", 9998489714118868374),
        ("42", 8164349598829955404),
        ("day", 8164349598829955404),
        ("second", 8164349598829955404),
        ("small", 7129902556246829656),
        ("0", 3315701238936582721),
        ("null", 3315701238936582721),
        ("nothing", 3315701238936582721),
        ("[no text]", 3315701238936582721),
        ("''", 18213160808259878197),
        ("'abc'", 8869018260447729478),
        ("text", 6780391652395475222),
        ("bytes", 6780391652395475222),
        ("text, `time`", 18263443724127921343),
        (&repeated(20), 14339718656537383475),
        (&repeated(40), 15732518851600429708),
        (&repeated(100), 9838667642474393732),
        ("1, 2, 3", 9356478348297141860),
    ] {
        assert_eq!(value(&format!("farm_hash({arguments})")), Ok(hash), "{arguments}");
    }
}

#[test]
fn arithmetic_has_precedence_and_wraps() {
    for (text, expected) in [
        ("7u", 7),
        ("1 + 2 * 3 - 4", 3),
        ("100 / 10 / 5", 2),
        ("(1 + 2) * 3", 9),
        ("1 << 2 + 1 | 3 & 6", 10),
        ("FARM_HASH(text) % 1000", 222),
        ("farm_hash('') / 2", 18213160808259878197 / 2),
        ("farm_hash('') * 2u", 18213160808259878197_u64.wrapping_mul(2)),
        ("uint64(small * 8 / 2 + 10)", 6),
        ("uint64(small) >> 63", 1),
        ("~time", !1000),
    ] {
        assert_eq!(value(text), Ok(expected), "{text}");
    }
}

#[test]
fn faults_are_named() {
    for (text, fault) in [
        ("", "ends where a value should be"),
        ("farm_hash(text", "never closed"),
        ("farm_hash(text))", "too many"),
        ("farm_hash(text,)", "lacks a value"),
        ("farm_hash(text; time)", "separated by `,`"),
        ("farm_hash()", "hashes nothing"),
        ("farm_hash(txet)", "did you mean `text`?"),
        ("text", "gives a string"),
        ("farm_hash(lower(text))", "the function `lower`"),
        ("farm_hash(text || 'a')", "`||`"),
        ("time / 0", "division by zero"),
        ("nothing + 1", "a null"),
        (&"(".repeat(100_000), "more than 256 terms"),
    ] {
        let found = value(text).unwrap_err();
        assert!(found.contains(fault), "{found}");
    }
}
