use flow_runtime::Handlers;
use flow_runtime::testing::TestPipeline;

use super::*;

fn total(test: &TestPipeline, key: u64) -> Option<i64> {
    test.state::<Total>(key).map(|total| total.total_length)
}

#[test]
fn answers_come_back_around_the_cycle() {
    for mut test in
        [TestPipeline::new(Handlers::all()), TestPipeline::new(include_str!("../no_retries.yson"))]
    {
        test.push([(1, "ping"), (2, "hi"), (1, "again")].map(|(key, data)| Event { key, data }));
        assert_eq!([total(&test, 1), total(&test, 2)], [Some(9), Some(2)]);
    }
}

#[test]
fn a_failed_request_is_tried_again_each_second() {
    let mut test = TestPipeline::new(Handlers::all());
    test.push([Event { key: 1, data: "bad!!" }]);
    assert_eq!(total(test.advance_clock(Duration::from_secs(1)), 1), None);
    assert_eq!(total(test.advance_clock(Duration::from_secs(1)), 1), Some(5));
    assert_eq!(test.timers::<AnyRow>("retrying_processor"), []);
}

#[test]
fn the_end_of_the_input_waits_for_retries() {
    let mut test = TestPipeline::new(Handlers::all());
    let start = test.now();
    test.push([Event { key: 1, data: "!!!" }]).finish();
    assert_eq!((total(&test, 1), test.now() - start), (Some(3), Duration::from_secs(3)));
}
