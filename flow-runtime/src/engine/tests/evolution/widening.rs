//! Types that grow wider open, and those that could lose a value do not.

use std::collections::BTreeMap;

use super::*;

#[derive(FlowRow, Default)]
struct Narrow {
    low: i32,
}

#[derive(FlowRow, Default)]
struct Wide {
    low: Option<i64>,
}

version!(narrow, "total", {
    count: u32, low: i32, high: u32, ratio: f32, exact: u32, list: Vec<Narrow>, map: BTreeMap<u8, (u16, f32)>
}, |it| {
    (it.count, it.low, it.high, it.ratio, it.exact) = (it.count + 1, i32::MIN, u32::MAX, 0.25, u32::MAX);
    (it.list, it.map) = (vec![Narrow { low: -1 }], [(255, (65_535, 0.5))].into());
});
version!(wide, "total", {
    count: u64, low: i64, high: i64, ratio: Option<f64>, exact: f64, list: Vec<Wide>, map: BTreeMap<i16, (u64, f64)>
}, |it| it.count += 1 << 40);
version!(lossy, "total", {
    count: i32, low: u64, high: f32, ratio: i64, exact: u16, list: Vec<Narrow>, map: BTreeMap<i8, (u16, f32)>
}, |it| it.count += 1);

fn widened(next: Pipeline) -> Bench {
    upgraded_from(pipeline(narrow::on_event, "key"), next)
}

#[test]
fn wider_fields_open_with_their_values_at_any_depth() {
    let rest = "low = -2147483648; high = 4294967295; ratio = 0.25; exact = 4294967295.0; list = [[-1]]; \
                map = [[255;[65535u;0.5]]]";
    assert_eq!(
        rows_after(&widened(pipeline(wide::on_event, "key")), &[], "total"),
        [
            format!("{{key = 1; count = 1; {rest}}}"),
            format!("{{key = 2; count = {}; {rest}}}", (1_u64 << 40) + 1)
        ]
    );
}

#[test]
fn each_change_that_could_lose_a_value_is_refused_by_name() {
    let bench = widened(pipeline(lossy::on_event, "key"));
    let message = refusal(&bench, job(&bench, &[]));
    for field in ["count", "low", "high", "ratio", "exact", "map"] {
        assert!(message.contains(&format!("`total.{field}` was")), "{message}");
    }
    assert!(!message.contains("total.list") && message.contains("--input"), "{message}");
}

mod narrow_key {
    use super::*;

    #[derive(FlowRow)]
    pub(super) struct Event {
        key: u32,
        time: u64,
    }

    #[derive(FlowRow, Default)]
    #[flow(state = "total")]
    pub(super) struct Total {
        count: u64,
    }

    #[computation(id = "sum", spec = false)]
    pub(super) fn on_event(_: Message<Event>, mut state: State<Total>) {
        state.get_or_default().count += 1;
    }

    pub(super) fn pipeline() -> Pipeline {
        let rest = "input_stream_ids = [event]; parameters = {internal_states = [total]}";
        let sum = transform("sum", "key", rest).replace("key; type = uint64", "key; type = uint32");
        checked(&(source("event", false, "") + &sum), "", Handlers::new().with(on_event))
    }
}

#[test]
fn a_wider_key_finds_its_stored_state_and_a_narrower_one_is_refused() {
    let bench = upgraded_from(narrow_key::pipeline(), pipeline(shrunk::on_event, "key"));
    assert_eq!(rows_after(&bench, &[], "total"), ["{key = 1; count = 1}", "{key = 2; count = 2}"]);
    let bench = Bench { pipeline: narrow_key::pipeline(), ..bench };
    let message = refusal(&bench, job(&bench, &[]));
    assert!(message.contains("was (key: uint64) and is now (key: uint32)"), "{message}");
}
