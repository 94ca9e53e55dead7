use flow_runtime::testing::{TestComputation, TestPipeline};

use super::*;

const SPEC: &str = include_str!("../pipeline.yson");

#[test]
fn events_without_a_name_are_left_out() {
    let names = [(1, Some("apple")), (2, None)].map(|(key, name)| (Event { key }, Reference { name }));
    let mut test = TestPipeline::builder(SPEC).table(names).start();
    test.push([1, 2, 3].map(|key| Event { key }));
    assert_eq!(test.output::<Enriched>(), [Enriched { key: 1, name: "apple" }]);
}

#[test]
fn an_event_gets_the_name_that_the_table_has_now() {
    let mut join = TestComputation::new(SPEC, "lookup_join");
    for name in ["apple", "pear"] {
        join.set_lookup(Event { key: 1 }, Reference { name: Some(name) })
            .message(Event { key: 1 }, 1000)
            .run();
        assert_eq!(join.output::<Enriched>(), [Enriched { key: 1, name }]);
    }
}
