//! Totals by key, in three pipelines: by a text key, by an integer key, and after four stages that regroup.

use flow_runtime::prelude::*;

#[derive(FlowRow)]
struct Text<'a> {
    key: &'a str,
    value: u64,
    payload: &'a str,
}

#[derive(FlowRow)]
struct Integer<'a> {
    key: u64,
    value: u64,
    payload: &'a str,
}

#[derive(FlowRow, Default)]
#[flow(state = "total")]
struct Total {
    rows: u64,
    sum: u64,
}

#[derive(FlowRow, Default)]
#[flow(state = "seen")]
struct Seen {
    rows: u64,
}

impl Total {
    fn add(&mut self, value: u64, payload: &str) {
        self.rows += 1;
        self.sum += value + payload.len() as u64;
    }
}

#[computation(id = "by_text", spec = "../text.yson", optional)]
fn on_text(row: Message<Text>, mut total: State<Total>) {
    total.get_or_default().add(row.value, row.payload);
}

#[computation(id = "by_integer", spec = "../integer.yson", optional)]
fn on_integer(row: Message<Integer>, mut total: State<Total>) {
    total.get_or_default().add(row.value, row.payload);
}

/// Each stage counts its keys and scrambles them. The four masks cancel out.
macro_rules! stage {
    ($name:ident, $id:literal, $from:literal, $to:literal, $mask:literal) => {
        #[computation(id = $id, spec = "../chain.yson", optional)]
        fn $name(
            #[flow(stream = $from)] row: Message<Integer>,
            mut seen: State<Seen>,
            #[flow(stream = $to)] mut out: Output<Integer>,
        ) {
            seen.get_or_default().rows += 1;
            out.emit(Integer { key: row.key ^ $mask, ..*row });
        }
    };
}

stage!(first, "first", "raw", "one", 0x1111);
stage!(second, "second", "one", "two", 0x2222);
stage!(third, "third", "two", "three", 0x4444);
stage!(fourth, "fourth", "three", "integer", 0x7777);

flow_runtime::main!(spec = "../text.yson");
