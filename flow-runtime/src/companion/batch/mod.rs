//! Runs one request through a fresh operator.

mod effects;
mod lanes;

use std::time::{SystemTime, UNIX_EPOCH};

use arrow::array::RecordBatch;
use flow_core::row::RowError;

use self::effects::Cause;
pub(super) use self::lanes::{Keys, Lane};
use self::lanes::{Lanes, Run};
use super::columns::Decoder;
use super::job::Binding;
use super::state::{Lookups, States};
use super::wire::protobuf::Writer;
use super::wire::request::{Batch, Header};
use crate::handler::call::{Envelope, Input, Rows, Time};
use crate::operator::Operator;

/// Writes the fields of the response's data.
pub(super) fn run(binding: &Binding, request: &Batch<'_>, out: &mut Writer<'_>) -> Result<(), String> {
    let program = &binding.program;
    let failed = |reason: String| format!("computation `{}` failed: {reason}", program.computation.id);
    let Lanes { lanes, runs, keys } = Lanes::sort(binding, request).map_err(failed)?;
    let mut operator = Operator::new(program.clone());
    let states = States::load(program, request, &keys, &mut operator).map_err(failed)?;
    let lookups = Lookups::new(binding, request).map_err(failed)?;

    let decode = |lane: &Lane<'_>| {
        let stream = &program.entries[lane.inlet.entry].route.stream;
        let rows = lane
            .inlet
            .decoder
            .decode(&lane.rows)
            .map_err(|error| unreadable(stream, &lane.headers, &error))?;
        Ok((Rows::new(rows), lookups.of(stream, lane)?))
    };
    let decoded = lanes.iter().map(decode).collect::<Result<Vec<_>, String>>().map_err(failed)?;

    // A stream that the worker leaves out has made no progress.
    let watermark =
        |input: &String| request.watermarks.iter().find(|it| it.stream == input).map_or(0, |it| it.time);
    let watermarks: Vec<_> = program.computation.inputs.iter().map(watermark).collect();
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    let picks: Vec<_> = (0..lanes.iter().map(|lane| lane.rows.len()).max().unwrap_or(0) as u32).collect();

    let mut causes = Vec::with_capacity(lanes.iter().map(|lane| lane.rows.len()).sum());
    for Run { lane, rows: range } in runs {
        let ((rows, found), lane) = (&decoded[lane], &lanes[lane]);
        let entry = &program.entries[lane.inlet.entry];
        let input = Input {
            rows,
            picks: &picks[range.clone()],
            slots: &lane.slots[range.clone()],
            event_times: &lane.event_times,
            triggers: &lane.triggers,
            envelope: &Headers { binding, headers: &lane.headers },
            joined: &lookups.joined(found, range.clone()),
            time: Time { watermarks: &watermarks, now },
        };
        operator.call(entry, input).map_err(|error| error.to_string())?;
        let first = entry.takes_batches().then_some(range.start);
        causes.extend(range.clone().map(|row| Cause {
            id: lane.headers[row].id,
            event_time: lane.event_times[row],
            rank: lane.positions[first.unwrap_or(row)],
            called_with: range.len() as u32,
        }));
    }
    effects::write(binding, &causes, &mut operator, out)?;
    states.save(&keys, &mut operator, out).map_err(failed)
}

fn unreadable(stream: &str, headers: &[Header<'_>], error: &RowError) -> String {
    let from = error.row().map(|row| format!("\n  from: {}", locate(&headers[row]))).unwrap_or_default();
    format!("cannot read a row of `{stream}`: {}{from}", error.without_row())
}

fn locate(header: &Header<'_>) -> String {
    format!("the message {}", header.id.escape_ascii())
}

struct Headers<'a> {
    binding: &'a Binding,
    headers: &'a [Header<'a>],
}

impl Envelope for Headers<'_> {
    fn id(&self, row: usize) -> String {
        let id = self.headers[row].id;
        // Replacing bad bytes could make two ids equal.
        str::from_utf8(id).map_or_else(|_| id.escape_ascii().to_string(), str::to_owned)
    }

    fn system_time(&self, row: usize) -> u64 {
        self.headers[row].system_time
    }

    /// A key that does not fit the schema, as a source's does not, has no columns.
    fn key(&self, row: usize) -> RecordBatch {
        self.binding.key_decoder.decode(&[self.headers[row].key]).unwrap_or_else(|_| {
            Decoder::new(&Default::default(), None).decode(&[&[]]).expect("no bytes are a row of no columns")
        })
    }

    fn locate(&self, row: usize) -> Option<String> {
        Some(locate(&self.headers[row]))
    }
}
