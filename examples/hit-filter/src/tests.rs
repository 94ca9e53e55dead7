use flow_runtime::Handlers;
use flow_runtime::testing::{TestComputation, TestPipeline};

use super::*;

fn hit(hit_time: u64, payload: &str) -> Hit {
    Hit { hit_id: "a".to_owned(), hit_time, hit_payload: payload.to_owned() }
}

#[test]
fn a_duplicate_is_emitted_but_not_distributed() {
    let mut reader = TestComputation::new(Handlers::all(), "hit_reader");
    reader.message(HitQueue { data: &hit(1000, "duplicate_payload").encode_to_vec() }, 1000).run();
    assert_eq!(reader.output::<Hit>(), []);
    assert_eq!(reader.emitted::<Hit>().len(), 1);
}

#[test]
fn a_duplicate_moves_the_watermark() {
    let records = [hit(1000, "/shoes"), hit(1030, "duplicate_payload")].map(|hit| hit.encode_to_vec());
    let mut test = TestPipeline::new(Handlers::all());
    test.push(records.iter().map(|data| HitQueue { data }));
    assert_eq!(test.output::<Hit>(), [hit(1000, "/shoes")]);
    assert_eq!(test.watermark("hit").as_secs(), 1020);
}

#[test]
#[should_panic(expected = "failed to decode Protobuf message")]
fn a_record_that_is_not_protobuf_fails_the_run() {
    TestPipeline::new(Handlers::all()).push([HitQueue { data: b"\xff" }]);
}
