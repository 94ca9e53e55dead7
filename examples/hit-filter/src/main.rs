//! Decodes protobuf hits from a queue, and drops duplicates without stalling event time.
//!
//! In this directory:
//!
//! ```sh
//! cargo run -- run --input hit_queue=data/hit_queue.jsonl --output hit=-
//! ```

use flow_runtime::prelude::*;
use prost::Message as _;

/// A record of the queue.
#[derive(FlowRow)]
struct HitQueue<'a> {
    data: &'a [u8],
}

/// The protobuf message in `data`, and a row of the stream `hit`.
#[derive(FlowRow, prost::Message, PartialEq)]
struct Hit {
    #[prost(string, tag = "1")]
    #[flow(column_type = "string")]
    hit_id: String,
    #[prost(uint64, tag = "2")]
    #[flow(event_time, unit = "s", out_of_order = "10s")]
    hit_time: u64,
    #[prost(string, tag = "3")]
    #[flow(column_type = "string")]
    hit_payload: String,
}

/// A duplicate is emitted too, though to no one. Were it skipped, a run of duplicates would leave the
/// watermark where it was, and every window downstream open.
#[computation(id = "hit_reader")]
fn decode(record: Record<HitQueue>, mut out: Output<Hit>) -> Result<(), prost::DecodeError> {
    let hit = Hit::decode(record.data)?;
    let is_duplicate = hit.hit_payload == "duplicate_payload";
    out.emit_with(hit, EmitOptions::new().distribute(!is_duplicate));
    Ok(())
}

flow_runtime::main!();

#[cfg(test)]
mod tests;
