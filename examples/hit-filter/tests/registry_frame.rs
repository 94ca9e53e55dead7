//! Protobuf in Schema Registry's frame, with the record's headers and time, as `docs/kafka.md` shows it.

use flow_runtime::Handlers;
use flow_runtime::prelude::*;
use flow_runtime::testing::TestPipeline;
use prost::Message as _;

#[derive(FlowRow)]
struct Raw<'a> {
    data: &'a [u8],
    headers: Vec<(&'a str, Option<&'a [u8]>)>,
    timestamp: Timestamp,
}

#[derive(FlowRow, prost::Message, PartialEq)]
struct Page {
    #[prost(string, tag = "1")]
    path: String,
}

#[computation(id = "decode")]
fn decode(record: Record<Raw>, mut out: Output<Page>) -> Result<(), Reject> {
    let [0, _, _, _, _, 0, message @ ..] = record.data else { return Err("it has no frame".into()) };
    out.emit(Page::decode(message)?);
    Ok(())
}

#[test]
fn a_handler_takes_the_frame_off() {
    // This is what the `ProtobufSerializer` of Python's confluent-kafka wrote, with the schema id 1.
    let framed = b"\0\0\0\0\x01\0\n\x06/shoes";
    let record =
        |data| Raw { data, headers: vec![("trace", None)], timestamp: Timestamp::from_millis(7_501) };
    let mut test = TestPipeline::builder(Handlers::all()).keep_rejects().start();
    test.push([record(framed), record(&framed[6..])]);
    assert_eq!(test.output::<Page>(), [Page { path: "/shoes".to_owned() }]);
    assert_eq!(test.rejects(), ["it has no frame"]);
}
