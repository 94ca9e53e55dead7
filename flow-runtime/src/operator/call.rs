//! One run of one handler over some rows: what a host provides.

use std::any::Any;
use std::cell::{Cell, RefCell, RefMut};
use std::fmt::Display;

use arrow::array::RecordBatch;
use flow_core::key::KeySchema;

use super::collector::OutputBuffer;
use super::failure::Failure;
use super::hook::Shared;
use super::input_rows::InputRows;
use super::order::OrderRoute;
use super::state_column::StateColumns;
use super::window::WindowRoute;
use crate::error::ErrorLocation;
use crate::row::Payload;

/// What hosts know of a row besides its columns. It is worked out only when a handler asks.
pub(crate) trait Envelope: Sync {
    fn id(&self, row: usize) -> String;
    fn system_time(&self, row: usize) -> u64;
    /// A batch of one row, with every column of the key.
    fn key(&self, row: usize) -> RecordBatch;
    /// Where the row was read, for messages.
    fn locate(&self, _row: usize) -> Option<ErrorLocation> {
        None
    }
}

/// Some rows of one stream. For timers and visits, the rows are keys.
#[derive(Clone, Copy)]
pub(crate) struct CallInput<'a> {
    pub rows: &'a InputRows,
    /// The positions of the rows to handle ("picks"), in the order of delivery. They are consecutive for a `Batch` handler.
    pub picks: &'a [u32],
    /// The state slot of each pick. May be empty if the computation has neither state nor timers.
    pub slots: &'a [u32],
    /// The event time of each row of the batch.
    pub event_times: &'a [u64],
    /// The trigger of each row of the batch. It is empty unless these are timers.
    pub triggers: &'a [u64],
    pub envelope: &'a dyn Envelope,
    /// What each joiner found. A joiner past the end of the list found nothing.
    pub joined: &'a [JoinedRows],
    pub time: CallTime<'a>,
}

impl CallInput<'_> {
    /// A batch of one row, with every column of a row's key.
    pub(crate) fn key(&self, route: &Route, row: usize) -> RecordBatch {
        // A host's own rows lack the key's columns where the stream has other names for them, and these have them.
        let renamed = route.has_renamed_key.then(|| route.key.complete(&self.rows.batch.slice(row, 1)).ok());
        renamed.flatten().unwrap_or_else(|| self.envelope.key(row))
    }
}

/// What a joiner found for a [`CallInput`].
pub(crate) struct JoinedRows {
    pub batch: RecordBatch,
    /// For each pick, its row of the batch.
    pub rows: Vec<Option<u32>>,
}

/// Time, as it stands for one call.
#[derive(Clone, Copy)]
pub(crate) struct CallTime<'a> {
    /// One for each input stream of the computation.
    pub watermarks: &'a [u64],
    pub now: u64,
}

impl CallTime<'_> {
    /// With no input streams, as in a source, nothing is late.
    pub(crate) fn watermark(&self) -> u64 {
        self.watermarks.iter().copied().min().unwrap_or(0)
    }
}

/// A timer that a handler asked for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct NewTimer {
    pub trigger: u64,
    pub event_time: u64,
    pub slot: u32,
    pub cause: u32,
    pub stream: u32,
}

/// What a parameter stands for.
#[derive(Clone)]
pub(crate) enum ParamTarget {
    None,
    /// The position of a state, joiner, output or timer stream among the computation's.
    Index(usize),
    Shared(Shared),
}

/// What handlers write to.
pub(crate) struct Workspace {
    pub states: StateColumns,
    pub outputs: Vec<RefCell<OutputBuffer>>,
    pub timers: RefCell<Vec<NewTimer>>,
    /// Counts emitted rows, to keep their order across output streams.
    pub emitted: Cell<u32>,
    /// The rows that handlers have rejected, or `None` if the host has nowhere to put them.
    pub rejected: Option<RefCell<Vec<Rejection>>>,
}

/// A row that its handler refused with a [`Reject`](crate::Reject).
pub(crate) struct Rejection {
    /// The number of the row among the operator's inputs.
    pub cause: u32,
    pub reason: String,
}

/// What is fixed about the calls for one stream.
pub(crate) struct Route {
    pub stream: String,
    /// The computation's input streams, in the order of [`CallTime::watermarks`].
    pub inputs: Vec<String>,
    /// What each of the handler's parameters stands for.
    pub targets: Vec<ParamTarget>,
    /// For each output, why a row of this stream may not emit to it, if it may not.
    pub barred_outputs: Vec<Option<String>>,
    /// For each timer stream, why a row of this stream may not set a timer in it, if it may not.
    pub barred_timers: Vec<Option<String>>,
    /// Why a row may not have many parents, if it may not.
    pub barred_merges: Option<String>,
    pub in_source: bool,
    /// The computation's key, by which a scalar or a tuple finds its columns.
    pub key: KeySchema,
    pub has_renamed_key: bool,
    /// It is there if the handler takes a `Window` or a `Closed`.
    pub window: Option<WindowRoute>,
    /// It is there if the stream is delivered in event-time order.
    pub order: Option<OrderRoute>,
}

/// One run of one handler.
pub struct Call<'a> {
    pub(crate) route: &'a Route,
    pub(crate) workspace: &'a Workspace,
    pub(crate) input: CallInput<'a>,
    /// The least of the input's watermarks, worked out once.
    pub(crate) watermark: u64,
    /// The number of the first pick among all that the operator was given.
    pub(crate) first_cause: u32,
    /// The pick that is being handled, so that a panic can name it.
    pub(crate) current: Cell<Option<u32>>,
    /// The first misuse of a parameter. Methods such as `emit` have no way to return it.
    pub(crate) fault: RefCell<Option<Failure>>,
}

/// The input that a handler is working on.
#[derive(Clone, Copy)]
pub struct Cause {
    /// Its position among the call's picks.
    pub(crate) pick: u32,
    pub(crate) slot: u32,
    pub(crate) event_time: u64,
    /// Whether it stands for all the picks, as in a `Batch` handler.
    pub(crate) whole: bool,
}

impl<'a> Call<'a> {
    pub(super) fn new(
        route: &'a Route,
        workspace: &'a Workspace,
        input: CallInput<'a>,
        first_cause: u32,
    ) -> Self {
        let (watermark, current, fault) = (input.time.watermark(), Cell::default(), RefCell::default());
        Self { route, workspace, input, watermark, first_cause, current, fault }
    }

    #[inline(always)]
    pub(crate) fn cause(&self, pick: usize, row: usize) -> Cause {
        let slot = self.input.slots.get(pick).copied().unwrap_or(0);
        Cause { pick: pick as u32, slot, event_time: self.input.event_times[row], whole: false }
    }

    /// The input of a call that has one pick, as each call of an `async` handler has.
    pub(crate) fn only_cause(&self) -> Cause {
        self.cause(0, self.input.picks[0] as usize)
    }

    /// How far event time has come for this input. That is the watermark or, in ordered delivery, the input's own time.
    #[inline(always)]
    pub(crate) fn time_in_hand(&self, cause: &Cause) -> u64 {
        match self.input.triggers {
            _ if self.route.order.is_none() => self.watermark,
            // A late row does not turn time back.
            [] => cause.event_time.max(self.watermark),
            triggers => triggers[self.input.picks[cause.pick as usize] as usize],
        }
    }

    pub(crate) fn reader<T: Payload>(&self) -> Result<&'a T::Reader, Failure> {
        self.input.rows.reader::<T>(&self.route.key)
    }

    /// The loop that every per-row handler runs in. `handle` gets each row with its position in the batch.
    #[inline(always)]
    pub(crate) fn each_row<'c, T: Payload>(
        &'c self,
        mut handle: impl FnMut(T::Of<'c>, usize, Cause) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let reader = self.reader::<T>()?;
        for (pick, &row) in self.input.picks.iter().enumerate() {
            self.current.set(Some(pick as u32));
            let row = row as usize;
            handle(T::read(reader, row)?, row, self.cause(pick, row))?;
        }
        Ok(())
    }

    /// Lets the call go on if the failure is a rejection and the host keeps those.
    #[cold]
    pub(crate) fn set_aside(&self, failure: Failure, cause: &Cause) -> Result<(), Failure> {
        let Some(rejected) = self.workspace.rejected.as_ref().filter(|_| failure.is_rejection()) else {
            return Err(failure);
        };
        rejected
            .borrow_mut()
            .push(Rejection { cause: self.first_cause + cause.pick, reason: failure.message().to_owned() });
        Ok(())
    }

    /// Asks for a timer for the key of this input.
    #[inline(always)]
    pub(crate) fn set_timer(&self, cause: &Cause, stream: u32, trigger: u64, event_time: u64) {
        let (slot, cause) = (cause.slot, self.first_cause + cause.pick);
        self.workspace.timers.borrow_mut().push(NewTimer { trigger, event_time, slot, cause, stream });
    }

    /// The column of the state at this position among the program's.
    pub(crate) fn state<C: Any>(&self, state: usize) -> RefMut<'a, C> {
        RefMut::map(self.workspace.states[state].borrow_mut(), |column| {
            (&mut **column as &mut dyn Any).downcast_mut().expect("a state has one Rust type")
        })
    }

    pub(crate) fn index(&self, position: usize) -> usize {
        match self.route.targets[position] {
            ParamTarget::Index(index) => index,
            _ => unreachable!("the parameter was linked as another kind"),
        }
    }

    pub(crate) fn shared<T: 'static>(&self, position: usize) -> &'a T {
        match &self.route.targets[position] {
            ParamTarget::Shared(value) => {
                value.downcast_ref().expect("the parameter's own hook made the value")
            }
            _ => unreachable!("the parameter was linked as another kind"),
        }
    }

    #[cold]
    pub(crate) fn raise(&self, cause: &Cause, message: impl Display) {
        let row = (!cause.whole).then(|| self.input.picks[cause.pick as usize] as usize);
        self.fault.borrow_mut().get_or_insert_with(|| Failure::new(message).at(row));
    }
}
