//! Calling a computation's handlers, and keeping what they leave behind.

use std::cell::RefCell;
use std::mem;
use std::sync::{Arc, Once};

use arrow::array::RecordBatch;
use flow_core::event_time::EventTimeInfo;
use flow_core::row::RowError;
use flow_core::time::{self, Timestamp};

use super::call::{Call, CallInput, JoinedRows, NewTimer, Rejection, Workspace};
use super::collector::EmittedBatch;
use super::executor::in_runtime;
use super::failure::Failure;
use super::overlap::{self, OverlappingCalls};
use super::program::{Program, StreamHandler};
use super::registry::HandlerBody;
use super::state_column::{StateColumn, StateColumns};
use super::window::WindowRoute;
use crate::error::Error;
use crate::panics;
use crate::row::describe_row;

/// One computation's handlers, with the state of the keys that one host thread owns.
///
/// After a failed call it may hold half a row, and must be thrown away.
pub(crate) struct Operator {
    program: Arc<Program>,
    workspace: Workspace,
    causes: u32,
    /// The cause numbers of the rows that missed their windows.
    late: Vec<u32>,
}

impl Operator {
    pub(crate) fn new(program: Arc<Program>) -> Self {
        Self { workspace: program.workspace(), program, causes: 0, late: Vec::new() }
    }

    /// Runs the entry's handler over the input, whose picks get the next cause numbers.
    pub(crate) fn call(&mut self, entry: &StreamHandler, input: CallInput<'_>) -> Result<(), Error> {
        match entry.fed_window() {
            _ if input.picks.is_empty() => Ok(()),
            Some(window) => self.call_by_lateness(entry, window, input),
            None => self.run(entry, input),
        }
    }

    /// As [`call`](Self::call) for each input in turn, in an `async` computation. The calls of all inputs overlap.
    pub(crate) fn call_async(&mut self, inputs: &[(&StreamHandler, CallInput<'_>)]) -> Result<(), Error> {
        if inputs.is_empty() {
            return Ok(());
        }
        let times = inputs.iter().map(|(entry, input)| record_times(&self.program, entry, &input.rows.batch));
        let times = times.collect::<Result<Vec<_>, _>>()?;
        let timed = inputs.iter().zip(&times).map(|(&(entry, input), times)| {
            (entry, CallInput { event_times: times.as_deref().unwrap_or(input.event_times), ..input })
        });
        let calls = OverlappingCalls {
            program: &self.program,
            inputs: &timed.collect::<Vec<_>>(),
            first_cause: self.causes,
            keeps_rejected: self.workspace.rejected.is_some(),
        };
        let parts = in_runtime(|| calls.run())?;
        let parts = parts.map_err(|(at, failure)| self.error(inputs[at].0, &inputs[at].1, &failure))?;
        self.causes += inputs.iter().map(|(_, input)| input.picks.len() as u32).sum::<u32>();
        warn_of_dropped_fraction();
        overlap::gather(parts, &mut self.workspace).map_err(|(output, error)| self.misfit(output, &error))
    }

    /// Keeps the rows that miss their windows from the handler, and gives them to its `Late` handler in their turn.
    fn call_by_lateness(
        &mut self,
        entry: &StreamHandler,
        window: &WindowRoute,
        input: CallInput<'_>,
    ) -> Result<(), Error> {
        let clock = window.clock(&input).map_err(|failure| self.error(entry, &input, &failure))?;
        let mut start = 0;
        while start < input.picks.len() {
            let windows =
                self.workspace.states[window.state].get_mut().windows().expect("it is the window state");
            let (count, is_late) = clock.next_run(&input.picks[start..], &input.slots[start..], windows);
            if count == input.picks.len() && !is_late {
                return self.run(entry, input);
            }
            let part = start..start + count;
            let joined = input.joined.iter().map(|joined| JoinedRows {
                batch: joined.batch.clone(),
                rows: joined.rows.get(part.clone()).unwrap_or_default().to_vec(),
            });
            let (picks, slots) = (&input.picks[part.clone()], &input.slots[part.clone()]);
            let run = CallInput { picks, slots, joined: &joined.collect::<Vec<_>>(), ..input };
            self.late.extend((self.causes..).take(if is_late { count } else { 0 }));
            match &entry.late {
                _ if !is_late => self.run(entry, run)?,
                Some(late) => self.run(late, CallInput { rows: input.rows.for_late_handler(), ..run })?,
                None => self.causes += count as u32,
            }
            start += count;
        }
        Ok(())
    }

    fn run(&mut self, entry: &StreamHandler, input: CallInput<'_>) -> Result<(), Error> {
        let HandlerBody::Plain(run) = entry.handler.body else { return self.call_async(&[(entry, input)]) };
        let record_times = record_times(&self.program, entry, &input.rows.batch)?;
        let input = CallInput { event_times: record_times.as_deref().unwrap_or(input.event_times), ..input };
        let call = Call::new(&entry.route, &self.workspace, input, self.causes);
        let outcome = panics::catch(|| run(&call)).unwrap_or_else(|panic| Err(Failure::new(panic)));
        self.causes += input.picks.len() as u32;
        warn_of_dropped_fraction();
        let Some(failure) = call.fault.take().or(outcome.err()) else { return Ok(()) };
        let current = call.current.get().map(|pick| input.picks[pick as usize] as usize);
        Err(self.error(entry, &input, &failure.at(current)))
    }

    fn error(&self, entry: &StreamHandler, input: &CallInput<'_>, failure: &Failure) -> Error {
        let mut lines = self.explain(entry, input, failure);
        if failure.is_rejection() {
            lines.push("help: `run --rejects PLACE` records such rows and goes on".to_owned());
        }
        Error::Handler {
            computation: self.program.computation.id.as_str().into(),
            location: failure.row().and_then(|row| input.envelope.locate(row)),
            message: lines.join("\n  "),
        }
    }

    /// Takes the states out, for a host that keeps them itself and lends them to [`call_with`](Self::call_with).
    pub(crate) fn take_states(&mut self) -> StateColumns {
        mem::take(&mut self.workspace.states)
    }

    pub(crate) fn call_with(
        &mut self,
        states: &mut StateColumns,
        handler: &StreamHandler,
        input: CallInput<'_>,
    ) -> Result<(), Error> {
        mem::swap(states, &mut self.workspace.states);
        let outcome = self.call(handler, input);
        mem::swap(states, &mut self.workspace.states);
        outcome
    }

    fn explain(&self, entry: &StreamHandler, input: &CallInput<'_>, failure: &Failure) -> Vec<String> {
        let verb = if failure.is_rejection() { "rejected a row" } else { "failed" };
        let (id, info, stream) = (&self.program.computation.id, &entry.handler.info, &entry.route.stream);
        let mut lines = vec![
            format!("computation `{id}` {verb}: {}", failure.message()),
            format!("handler: {} ({}:{})", info.function, info.file, info.line),
        ];
        let Some(row) = failure.row() else {
            let first = input.picks[0] as usize;
            let from =
                input.envelope.locate(first).map_or_else(String::new, |place| format!(", from {place}"));
            lines.push(format!("input: {} rows of `{stream}`{from}", input.picks.len()));
            return lines;
        };
        let key = input.key(&entry.route, row);
        if key.num_columns() > 0 {
            lines.push(format!("key: {}", describe_row(&key, 0)));
        }
        lines.push(match input.triggers.get(row) {
            Some(trigger) => format!("input: the timer of `{stream}` set for {trigger}"),
            None => format!("input: {} of `{stream}`", describe_row(&input.rows.batch, row)),
        });
        lines.extend(input.envelope.locate(row).map(|place| format!("from: {place}")));
        lines
    }

    /// From now on a rejected row does not fail its call, but waits for [`take_rejected`](Self::take_rejected).
    pub(crate) fn keep_rejected(&mut self) {
        self.workspace.rejected.get_or_insert_default();
    }

    /// The rows that were rejected since the last time, in order.
    pub(crate) fn take_rejected(&mut self) -> Vec<Rejection> {
        self.workspace.rejected.as_ref().map(RefCell::take).unwrap_or_default()
    }

    /// The cause numbers of the rows that missed their windows since the last time, in order.
    pub(crate) fn take_late(&mut self) -> impl Iterator<Item = u32> {
        self.late.drain(..)
    }

    /// The number that the next call's first pick gets.
    pub(crate) fn next_cause(&self) -> u32 {
        self.causes
    }

    /// Takes note that the next input has missed its turn, so that it is counted with those that miss their windows.
    #[cfg(feature = "companion")]
    pub(crate) fn note_late(&mut self) {
        self.late.push(self.causes);
    }

    /// Uses up a cause number for an input that no handler gets.
    #[cfg(feature = "companion")]
    pub(crate) fn skip_cause(&mut self) {
        self.causes += 1;
    }

    /// Counts causes and emitted rows from zero again. Everything emitted must have been taken.
    pub(crate) fn restart_numbering(&mut self) {
        self.causes = 0;
        self.late.clear();
        self.workspace.emitted.set(0);
    }

    /// In the order of [`Program::states`]. The host grows them before it hands out a new slot.
    pub(crate) fn states(&mut self) -> impl Iterator<Item = &mut dyn StateColumn> {
        self.workspace.states.iter_mut().map(|column| &mut **column.get_mut())
    }

    pub(crate) fn state(&mut self, state: usize) -> &mut dyn StateColumn {
        &mut **self.workspace.states[state].get_mut()
    }

    /// As [`StateColumn::export`].
    pub(crate) fn export(&self, state: usize, slots: &[u32]) -> Result<(Vec<u32>, RecordBatch), RowError> {
        self.workspace.states[state].borrow_mut().export(slots)
    }

    /// The timers asked for, in order, until the host clears the list.
    pub(crate) fn new_timers(&mut self) -> &mut Vec<NewTimer> {
        self.workspace.timers.get_mut()
    }

    /// The full batches of one output or, with `all`, every row emitted to it so far.
    pub(crate) fn take_emitted(&mut self, output: usize, all: bool) -> Result<Vec<EmittedBatch>, Error> {
        self.workspace.outputs[output].get_mut().take(all).map_err(|error| self.misfit(output, &error))
    }

    fn misfit(&self, output: usize, error: &RowError) -> Error {
        let computation = &self.program.computation;
        let (id, stream) = (&computation.id, &computation.outputs[output]);
        Error::Failed(format!(
            "computation `{id}` emitted a row that `{stream}` cannot hold: {}",
            error.without_row()
        ))
    }
}

/// The event times of a source's records, if their type has a field for that. Hosts know only when they were written.
fn record_times(
    program: &Program,
    entry: &StreamHandler,
    records: &RecordBatch,
) -> Result<Option<Vec<u64>>, Error> {
    let row = entry.handler.info.params[0].ty.row.filter(|_| entry.route.in_source);
    let assigner = program.computation.own_assigner.as_ref();
    let assigned =
        assigner.map(|it| EventTimeInfo { column: &it.column, format: it.format, out_of_order: None });
    let Some(time) = row.and_then(|row| row.event_time).or(assigned) else { return Ok(None) };
    let times = time.read(records).map_err(|error| {
        Error::Failed(format!("cannot read the event times of `{}`: {error}", entry.route.stream))
    })?;
    Ok(Some(times.into_iter().map(Timestamp::as_secs).collect()))
}

fn warn_of_dropped_fraction() {
    static WARNING: Once = Once::new();
    if let Some(place) = time::dropped_fraction() {
        WARNING.call_once(|| {
            tracing::warn!(
                "at {place}, a fraction of a second was ignored, since a `UnixTime` counts whole seconds; for finer \
                 times use `Timestamp`, and for finer windows `tumbling = \"100ms\"` or the like"
            );
        });
    }
}
