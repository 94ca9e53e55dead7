//! Runs one request through a fresh operator.

mod effects;
mod envelope;
mod ordered;
mod queue;

use flow_core::row::RowError;

use self::effects::ParentInput;
use self::envelope::{WireEnvelope, locate};
use self::ordered::OrderedDelivery;
use super::inputs::{HandlerCall, InputGroup, SortedInputs};
use super::job::JobBinding;
use super::state::{JoinedTables, RequestStates};
use super::wire::batch::{BatchRequest, InputHeader};
use super::wire::protobuf::ProtoWriter;
use super::{clock, metrics};
use crate::operator::{CallInput, CallTime, InputRows, Operator};

/// A handler cannot be interrupted, so one that takes single rows is given this many between checks for cancellation.
const ROWS_BETWEEN_CHECKS: usize = 64;

/// Writes the fields of the response's data, unless `proceed` fails first.
pub(super) fn run(
    binding: &JobBinding,
    request: &BatchRequest<'_>,
    proceed: &dyn Fn() -> Result<(), String>,
    out: &mut ProtoWriter<'_>,
) -> Result<(), String> {
    let program = &binding.program;
    let failed = |reason: String| format!("computation `{}` failed: {reason}", program.computation.id);
    // A stream that the worker leaves out has made no progress.
    let watermark =
        |input: &String| request.watermarks.iter().find(|it| it.stream == *input).map_or(0, |it| it.time);
    let watermarks: Vec<_> = program.computation.inputs.iter().map(watermark).collect();
    let now = clock::now(&program.computation, request);
    let time = CallTime { watermarks: &watermarks, now };

    let SortedInputs { groups, calls, keys, releases } =
        SortedInputs::sort(binding, request, time.watermark()).map_err(failed)?;
    let mut operator = Operator::new(program.clone());
    let states = RequestStates::load(program, request, &keys, &mut operator).map_err(failed)?;
    let lookups = JoinedTables::new(binding, request).map_err(failed)?;

    let decode = |group: &InputGroup<'_>| {
        let stream = &program.entries[group.input.entry].route.stream;
        let rows = group.input.decoder.decode(&group.rows);
        let rows = rows.map_err(|error| unreadable(stream, &group.headers, &error))?;
        Ok((InputRows::new(rows), lookups.matches(stream, group)?))
    };
    let decoded = groups.iter().map(decode).collect::<Result<Vec<_>, String>>().map_err(failed)?;

    let picks: Vec<_> = (0..groups.iter().map(|group| group.rows.len()).max().unwrap_or(0) as u32).collect();

    let ordered =
        program.computation.is_ordered().then(|| OrderedDelivery::load(binding, request, &keys, now));
    let mut ordered = ordered.transpose().map_err(failed)?;

    let mut parents = Vec::with_capacity(groups.iter().map(|group| group.rows.len()).sum());
    let envelopes: Vec<_> =
        groups.iter().map(|group| WireEnvelope { binding, headers: &group.headers }).collect();
    let mut overlapping = Vec::new();
    for HandlerCall { group, rows: range } in calls {
        let ((rows, found), envelope, group) = (&decoded[group], &envelopes[group], &groups[group]);
        let entry = &program.entries[group.input.entry];
        let step = if entry.takes_batches() { usize::MAX } else { ROWS_BETWEEN_CHECKS };
        for start in range.clone().step_by(step) {
            proceed()?;
            let part = start..range.end.min(start.saturating_add(step));
            let input = CallInput {
                rows,
                picks: &picks[part.clone()],
                slots: &group.slots[part.clone()],
                event_times: &group.event_times,
                triggers: &group.triggers,
                envelope,
                joined: &[],
                time,
            };
            let joined = lookups.joined(found, part.clone());
            if program.is_async() && ordered.is_none() {
                overlapping.push((entry, input, joined));
                continue;
            }
            let input = CallInput { joined: &joined, ..input };
            match ordered.as_mut().filter(|_| entry.route.order.is_some() && group.triggers.is_empty()) {
                Some(ordered) => ordered.hold(entry, input, &mut operator),
                None => operator.call(entry, input),
            }
            .map_err(|error| error.to_string())?;
        }
        metrics::count_late(&program.computation.id, &entry.route.stream, operator.take_late().count());
        let first = entry.takes_batches().then_some(range.start);
        parents.extend(range.clone().map(|row| ParentInput {
            id: group.headers[row].id,
            event_time: group.event_times[row],
            rank: group.positions[first.unwrap_or(row)],
            batch_len: range.len() as u32,
        }));
    }
    let overlapping =
        overlapping.iter().map(|(entry, input, joined)| (*entry, CallInput { joined, ..*input }));
    operator.call_async(&overlapping.collect::<Vec<_>>()).map_err(|error| error.to_string())?;
    if let Some(ordered) = &mut ordered {
        let releases = releases.iter().map(|&(slot, position)| (slot, &request.timers[position]));
        let released = ordered.release(releases, &lookups, &mut operator, proceed);
        parents.extend(released.map_err(|error| error.to_string())?);
    }
    effects::write(binding, &parents, &mut operator, out)?;
    ordered.into_iter().for_each(|ordered| ordered.save(&keys, out));
    states.save(&keys, &mut operator, out).map_err(failed)
}

fn unreadable(stream: &str, headers: &[InputHeader<'_>], error: &RowError) -> String {
    let from = error.row().map(|row| format!("\n  from: {}", locate(&headers[row]))).unwrap_or_default();
    format!("cannot read a row of `{stream}`: {}{from}", error.without_row())
}
