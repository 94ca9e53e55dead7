use flow_runtime::Handlers;
use flow_runtime::testing::{TestComputation, TestPipeline};

use super::*;

#[test]
fn events_without_a_name_are_left_out() {
    let names = [(1, Some("apple")), (2, None)].map(|(key, name)| (key, Reference { name }));
    let mut test = TestPipeline::builder(Handlers::all()).table(names).start();
    test.push([1, 2, 3].map(|key| Event { key }));
    assert_eq!(test.output::<Enriched>(), [Enriched { key: 1, name: "apple" }]);
}

#[test]
fn an_event_gets_the_name_that_the_table_has_now() {
    let mut join = TestComputation::new(Handlers::all(), "lookup_join");
    for name in ["apple", "pear"] {
        join.set_lookup(1, Reference { name: Some(name) }).message(Event { key: 1 }, 1000).run();
        assert_eq!(join.output::<Enriched>(), [Enriched { key: 1, name }]);
    }
}
