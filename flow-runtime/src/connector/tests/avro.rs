//! Avro container files. `tests/broker/test_avro.py` has another implementation write and read them.

use fastrand::Rng;
use serde_json::{Value, json};

use super::*;

const SYNC: &[u8] = b"sixteen bytes!!!";

fn long(value: i64) -> Vec<u8> {
    let mut rest = ((value << 1) ^ (value >> 63)) as u64;
    let mut bytes = Vec::new();
    while rest >= 0x80 {
        bytes.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    [bytes, vec![rest as u8]].concat()
}

fn text(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [&long(bytes.as_ref().len() as i64), bytes.as_ref()].concat()
}

fn record(fields: &[(&str, Value)]) -> Value {
    let fields: Vec<_> = fields.iter().map(|(name, ty)| json!({"name": name, "type": ty})).collect();
    json!({"type": "record", "name": "Hit", "namespace": "web", "doc": "A \"hit\".", "fields": fields})
}

/// Each block is a count of rows, and their bytes as the codec has packed them.
fn container(schema: &Value, codec: &str, blocks: &[(i64, Vec<u8>)]) -> Vec<u8> {
    let metadata = ["avro.schema", &schema.to_string(), "avro.codec", codec].map(text).concat();
    let blocks = blocks.iter().flat_map(|(count, bytes)| [long(*count), text(bytes), SYNC.into()].concat());
    [b"Obj\x01\x04", &metadata[..], b"\0", SYNC, &Vec::from_iter(blocks)].concat()
}

fn numbers(blocks: &[&[i64]]) -> Vec<u8> {
    let block = |rows: &&[i64]| (rows.len() as i64, rows.iter().flat_map(|&n| long(n)).collect());
    container(&record(&[("n", json!("long"))]), "null", &Vec::from_iter(blocks.iter().map(block)))
}

#[test]
fn a_run_resumes_after_any_row_of_any_block() {
    let output =
        Setup::new("n:uint8").output("a.avro", numbers(&[&[1, 2, 300, 4], &[], &[5], &[-6, 7], &[]]));
    assert_eq!(output.rows, ["1", "2", "4", "5", "7"]);
    assert_mentions(&output.rejects.join("\n"), &["row 3", "300", "row 6", "-6"]);
    assert_eq!(Setup::new("other:utf8").rows("a.avro", numbers(&[])), [""; 0]);
}

#[test]
fn a_large_block_is_read_in_batches_and_resumed_in_its_middle() {
    let folder = TestFolder::new();
    let location = folder.write("a.avro", numbers(&[&Vec::from_iter(0..20_000)]));
    let mut run = Setup::new("n:int64").start(std::slice::from_ref(&location), &Vec::new()).unwrap();
    assert_eq!(run.drain().unwrap().batches.len(), 3);
    let (id, second) = &run.decoded[1];
    let mut positions = vec![(id.clone(), second.origin.position_after(8))];
    let rest = Setup::new("n:int64").resume(&location, &mut positions).unwrap().rows;
    assert_eq!(rest, Vec::from_iter((8200..20_000).map(|n| n.to_string())));
}

#[test]
fn columns_bind_by_name_through_named_and_logical_types() {
    let id = "123e4567-e89b-12d3-a456-426614174000";
    let schema = record(&[
        ("unread", json!({"type": "enum", "name": "Kind", "symbols": ["SHOW", "CLICK"]})),
        ("either", json!(["int", "string"])),
        ("hitKind", json!(["Kind", "null"])),
        ("id", json!({"type": "string", "logicalType": "uuid"})),
        ("at", json!({"type": "long", "logicalType": "timestamp-millis"})),
    ]);
    let row = [long(0), long(1), text("x"), long(0), long(1), text(id), long(1_700_000_000_250)].concat();
    let file = container(&schema, "null", &[(1, row)]);
    assert_eq!(
        Setup::new("at:timestamp id:utf8 hit_kind:utf8 absent:int8=").rows("a.avro", &file),
        [format!("2023-11-14T22:13:20.250|{id}|CLICK")]
    );
    assert_eq!(
        Setup::new("at:time id:uuid").rows("a.avro", &file),
        [format!("1700000000|{}", id.replace('-', ""))]
    );
    assert_mentions(&Setup::new("absent:int8?").refusal("a.avro", &file), &["no column `absent`", "hitKind"]);
    assert_mentions(&Setup::new("either:utf8").refusal("a.avro", &file), &["`either`", "Union"]);
}

#[test]
fn every_codec_but_bzip2_and_xz_is_read() {
    let (schema, rows) = (record(&[("n", json!("long"))]), [long(1), long(2)].concat());
    let mut deflate = flate2::write::DeflateEncoder::new(Vec::new(), flate2::Compression::fast());
    deflate.write_all(&rows).unwrap();
    let snappy = snap::raw::Encoder::new().compress_vec(&rows).unwrap();
    let file = |codec, packed| container(&schema, codec, &[(2, packed)]);
    let setup = Setup::new("n:int64");
    for file in [
        file("deflate", deflate.finish().unwrap()),
        file("zstandard", zstd::encode_all(&*rows, 1).unwrap()),
        file("snappy", [&snappy[..], &crc32fast::hash(&rows).to_be_bytes()].concat()),
    ] {
        assert_eq!(setup.rows("a.avro", file), ["1", "2"]);
    }
    assert_mentions(&setup.refusal("a.avro", file("snappy", [snappy, vec![0; 4]].concat())), &["checksum"]);
    assert_mentions(
        &setup.refusal("a.avro", file("snappy", b"\xff\xff\xff\xff\x0f0000".into())),
        &["256 MiB"],
    );
    assert_mentions(&setup.refusal("a.avro", file("xz", rows)), &["codec", "deflate, snappy or zstandard"]);
}

#[test]
fn a_file_that_is_cut_inside_a_block_is_refused_or_waited_for() {
    let (whole, setup) = (numbers(&[&[1, 2], &[3]]), Setup::new("n:int64"));
    let ends = [numbers(&[]).len(), numbers(&[&[1, 2]]).len()];
    for length in (1..whole.len()).filter(|length| !ends.contains(length)) {
        assert_mentions(&setup.refusal("a.avro", &whole[..length]), &["a.avro", "incomplete"]);
    }
    assert_mentions(&setup.refusal("a.avro", "n\n1\n"), &["not an Avro container file"]);

    let (folder, setup, mut positions) = (TestFolder::new(), setup.in_mode(Mode::KeepOpen), Vec::new());
    let location = folder.write("a.avro", &whole[..whole.len() - 1]);
    assert_eq!(setup.resume(&location, &mut positions).unwrap().rows, [""; 0]);
    folder.append("a.avro", &whole[whole.len() - 1..]);
    assert_eq!(setup.resume(&location, &mut positions).unwrap().rows, ["1", "2", "3"]);
    folder.write("a.avro", numbers(&[&[1, 2], &[3], &[4]]));
    assert_mentions(&setup.resume(&location, &mut positions).unwrap_err(), &["a.avro"]);
}

#[test]
fn wrong_counts_and_schemas_are_refused_without_being_believed() {
    let refusal = |ty: Value, count, bytes| {
        Setup::of(None).refusal("a.avro", container(&record(&[("n", ty)]), "null", &[(count, bytes)]))
    };
    let array = |items| json!({"type": "array", "items": items});
    let doubling = (0..40).fold(json!({"type": "fixed", "name": "T0", "size": 1}), |inner, depth| {
        let fields = json!([{"name": "a", "type": inner}, {"name": "b", "type": format!("T{depth}")}]);
        json!({"type": "record", "name": format!("T{}", depth + 1), "fields": fields})
    });
    let many = [long(i32::MAX.into()), long(0)].concat();
    for (message, expected) in [
        (refusal(json!("long"), 1, [long(1), long(2)].concat()), "bytes follow its last row"),
        (refusal(json!("long"), 2, long(1)), "damaged"),
        (refusal(json!("long"), 0, long(1)), "as many rows"),
        (refusal(json!("long"), -1, long(1)), "out of range"),
        (refusal(json!("null"), 1 << 50, Vec::new()), "as many rows"),
        (refusal(json!("string"), 1, long(1 << 50)), "damaged"),
        (refusal(json!("string"), 1, text(b"\xff")), "damaged"),
        (refusal(array(json!("long")), 1, many.clone()), "damaged"),
        (refusal(array(json!("null")), 1, many), "items hold nothing"),
        (refusal(json!(["null", {"type": "fixed", "name": "F", "size": 1 << 30}]), 1, long(0)), "up to 4096"),
        (refusal(json!(["null", "Hit"]), 1, long(0)), "`Hit` contains itself"),
        (refusal(json!("Unknown"), 1, long(0)), "`Unknown` is not defined"),
        (refusal(doubling, 1, long(0)), "written out in full"),
        (Setup::of(None).refusal("a.avro", container(&json!("long"), "null", &[])), "not a record"),
    ] {
        assert_mentions(&message, &["a.avro", expected]);
    }
}

#[test]
fn no_damage_causes_a_panic() {
    let members = json!([{"name": "x", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}}]);
    let schema = record(&[
        (
            "a",
            json!({"type": "array", "items": ["null", {"type": "record", "name": "R", "fields": members}]}),
        ),
        ("b", json!({"type": "map", "values": {"type": "enum", "name": "E", "symbols": ["P", "Q"]}})),
    ]);
    let row =
        [long(2), long(0), long(1), text("\x01"), long(0), long(1), text("k"), long(1), long(0)].concat();
    let whole = container(&schema, "null", &[(20, row.repeat(20)), (9, row.repeat(9))]);
    let (folder, setup, mut rng) = (TestFolder::new(), Setup::of(None), Rng::with_seed(3));
    assert_eq!(setup.read(&folder.write("a.avro", &whole)).unwrap().rows[28], "[∅, {x: 0.01}]|{k: Q}");
    let mut refused = 0;
    for _ in 0..500 {
        let (mut file, at) = (whole.clone(), rng.usize(..whole.len()));
        let end = (at + rng.usize(..3)).min(file.len());
        file.splice(at..end, if rng.bool() { vec![rng.u8(..)] } else { long(rng.i64(..) >> rng.u8(..60)) });
        refused += usize::from(setup.read(&folder.write("a.avro", file)).is_err());
    }
    assert!(refused > 400, "{refused}");
}

#[test]
fn what_we_write_we_read_back() {
    let list = |item| ColumnType::List(Box::new(item));
    let members = || ColumnType::Struct(schema("x:uint64 Größe:utf8?").columns);
    let mut columns = schema(
        "a:int8 b:int64? c:uint32 d:uint64 e:float f:double g:bool h:string i:uuid j:date k:datetime64 \
         l:timestamp m:interval n:time o:json p:yson 1st-name:uint16",
    );
    let nested = [
        list(list(optional(ColumnType::Uuid))),
        ColumnType::Dict(Box::new(ColumnType::Utf8), Box::new(members())),
        ColumnType::Tuple(vec![ColumnType::Double, members()]),
        ColumnType::Decimal { precision: 10, scale: 2 },
        ColumnType::Decimal { precision: 50, scale: 0 },
    ];
    columns.columns.extend(('q'..).zip(nested).map(|(name, ty)| Column::new(name, optional(ty))));
    let rows = r#"
{"a":-128,"c":0,"d":0,"e":1e-45,"f":-0.0,"g":false,"h":"","i":"00000000-0000-0000-0000-000000000000","j":"1970-01-01","k":"0001-01-01T00:00:00Z","l":"1970-01-01T00:00:00.000001Z","m":-5,"n":0,"o":{"a":[1,"x"]},"p":[1.5],"1st-name":0}
{"a":127,"b":-9223372036854775808,"c":4294967295,"d":9223372036854775807,"e":"Infinity","f":1.5,"g":true,"h":{"$hex":"ff00"},"i":"123e4567-e89b-12d3-a456-426614174000","j":"2105-12-31","k":"9999-12-31T23:59:59Z","l":"2105-12-31T23:59:59.999999Z","m":90000000000,"n":1700000000,"o":"text","p":"text","1st-name":65535,"q":[[],[null,"123e4567-e89b-12d3-a456-426614174000"]],"r":{"k":{"x":1,"Größe":"é"}},"s":[0.5,{"x":2}],"t":-0.05,"u":1e49}
"#;
    let (folder, setup) = (TestFolder::new(), Setup::of(Some(columns.clone())));
    let input = setup.read(&folder.write("a.jsonl", rows.repeat(2))).unwrap();
    assert_eq!((input.rows.len(), &input.rejects[..]), (4, &[][..]));
    let slices = [input.batches[0].slice(0, 1), input.batches[0].slice(1, 2), input.batches[0].slice(3, 1)];
    write_once(&folder.location("a.avro"), &columns, &FileOptions::default(), &slices);
    let again = setup.read(&folder.location("a.avro")).unwrap();
    assert_eq!((again.rejects, again.rows), (input.rejects, input.rows));
    assert_eq!(again.batches, input.batches);
}

#[test]
fn what_avro_cannot_hold_is_refused_by_name() {
    let folder = TestFolder::new();
    let open =
        |schema: &Schema| sink(&folder.location("a.avro"), schema, &FileOptions::default(), Delivery::Once);
    let dict = ColumnType::Dict(Box::new(ColumnType::Int64), Box::new(ColumnType::Bool));
    assert_mentions(
        &open(&Schema::new(vec![Column::new("seen", dict)])).err().unwrap(),
        &["`seen`", "list of pairs"],
    );
    assert_mentions(&open(&schema("a_b:bool a-b:bool")).err().unwrap(), &["rename `a-b`"]);
    let huge = Setup::new("hash:uint64").output("a.csv", "hash\n9223372036854775808\n");
    let error = open(&schema("hash:uint64")).unwrap().encoder().encode(&huge.batches).err().unwrap();
    assert_mentions(&error.to_string(), &["`hash`", "9223372036854775808"]);
}
