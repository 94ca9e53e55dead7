//! Running the calls of `async` handlers side by side, with the results that they would give one after another.
//!
//! A call in flight has a workspace to itself, so it emits as any handler does. Its rows carry its cause number, by
//! which the rows of all workspaces are put in order at the end.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use flow_core::row::RowError;
use flow_core::yson::duration;

use super::call::{Call, CallInput, JoinedRows, Workspace};
use super::executor::InFlight;
use super::failure::Failure;
use super::limit::CallLimit;
use super::program::{Program, StreamHandler};
use super::registry::HandlerBody;

/// The calls for some inputs, one for each pick.
pub(super) struct OverlappingCalls<'a> {
    pub program: &'a Program,
    pub inputs: &'a [(&'a StreamHandler, CallInput<'a>)],
    pub first_cause: u32,
    pub keeps_rejected: bool,
}

impl OverlappingCalls<'_> {
    /// Gives the workspaces that the calls wrote to, or the earliest failure, after the position of its input.
    pub(super) fn run(&self) -> Result<Vec<Workspace>, (usize, Failure)> {
        let limit = self.program.limit.as_deref().expect("a program of `async` handlers has a limit");
        let picks_of = |input: usize| (0..self.inputs[input].1.picks.len()).map(move |pick| (input, pick));
        let calls: Vec<_> = (0..self.inputs.len()).flat_map(picks_of).collect();
        let (started, mut busy) = (Instant::now(), Duration::ZERO);
        let (mut waiting, mut in_flight) = (0..calls.len(), InFlight::new());
        let (mut idle, mut failed) = (Vec::new(), None);
        loop {
            while failed.is_none()
                && in_flight.len() < limit.concurrency
                && let Some(number) = waiting.next()
            {
                let workspace = idle.pop().unwrap_or_else(|| self.workspace());
                in_flight.push(number, self.call(calls[number], number, workspace, limit));
            }
            let Some((number, outcome)) = in_flight.wait() else { break };
            match outcome.unwrap_or_else(|panic| Err(Failure::new(panic))) {
                Ok((workspace, elapsed)) => {
                    idle.push(workspace);
                    busy += elapsed;
                }
                // Earlier calls may still fail, and which row an error names must not depend on timing.
                Err(failure) => {
                    let (input, pick) = calls[number];
                    let row = self.inputs[input].1.picks[pick] as usize;
                    failed = Some((input, failure.at(Some(row))));
                    in_flight.cancel_after(number);
                }
            }
        }
        limit.record(started.elapsed(), busy);
        failed.map_or(Ok(idle), Err)
    }

    fn workspace(&self) -> Workspace {
        Workspace { rejected: self.keeps_rejected.then(RefCell::default), ..self.program.workspace() }
    }

    /// Gives the workspace back, with the time that the handler took.
    async fn call(
        &self,
        (input, pick): (usize, usize),
        number: usize,
        workspace: Workspace,
        limit: &CallLimit,
    ) -> Result<(Workspace, Duration), Failure> {
        let (entry, input) = self.inputs[input];
        let HandlerBody::Async(start) = entry.handler.body else {
            unreachable!("linking refuses plain handlers beside `async` ones")
        };
        let _permit = limit.permits.acquire().await.expect("the semaphore is never closed");
        let joined: Vec<_> = input.joined.iter().map(|joined| only_row(joined, pick)).collect();
        let input = CallInput { picks: &input.picks[pick..=pick], slots: &[], joined: &joined, ..input };
        let call = Call::new(&entry.route, &workspace, input, self.first_cause + number as u32);
        let started = Instant::now();
        let outcome = match entry.handler.info.calls.and_then(|calls| calls.timeout) {
            None => start(&call).await,
            Some(timeout) => tokio::time::timeout(timeout, start(&call)).await.unwrap_or_else(|_| {
                let timeout = duration::format(timeout);
                Err(Failure::new(format_args!("the call did not end within its `timeout` of {timeout}")))
            }),
        };
        let outcome = outcome.or_else(|failure| call.set_aside(failure, &call.only_cause()));
        call.fault.take().map_or(outcome, Err)?;
        Ok((workspace, started.elapsed()))
    }
}

/// What a joiner found for one pick.
fn only_row(joined: &JoinedRows, pick: usize) -> JoinedRows {
    match joined.rows.get(pick).copied().flatten() {
        Some(row) => JoinedRows { batch: joined.batch.slice(row as usize, 1), rows: vec![Some(0)] },
        None => JoinedRows { batch: joined.batch.slice(0, 0), rows: Vec::new() },
    }
}

/// Moves what was emitted and rejected in `parts` to `whole`, in the order of the causes. An error comes with the
/// position of its output.
pub(super) fn gather(mut parts: Vec<Workspace>, whole: &mut Workspace) -> Result<(), (usize, RowError)> {
    if let Some(all) = &mut whole.rejected {
        all.get_mut().extend(parts.iter().flat_map(|part| &part.rejected).flat_map(RefCell::take));
        all.get_mut().sort_by_key(|row| row.cause);
    }
    let (mut batches, mut rows) = (Vec::new(), Vec::new());
    for output in 0..whole.outputs.len() {
        let mut emitted = Vec::new();
        for part in &mut parts {
            emitted.extend(part.outputs[output].get_mut().take(true).map_err(|error| (output, error))?);
        }
        for (batch, emitted) in emitted.iter().enumerate() {
            let marks = emitted.marks.iter().enumerate();
            rows.extend(marks.map(|(row, mark)| ((mark.cause, mark.order), output, batch, row)));
        }
        batches.push(emitted);
    }
    rows.sort_unstable();
    let mut picks = vec![Vec::new(); batches.len()];
    for (_, output, batch, row) in rows {
        batches[output][batch].marks[row].order = whole.emitted.replace(whole.emitted.get().wrapping_add(1));
        picks[output].push((batch, row));
    }
    for (output, (batches, picks)) in batches.iter().zip(&picks).enumerate() {
        whole.outputs[output].get_mut().push_picked(batches, picks);
    }
    Ok(())
}
