//! Rows that the program sends into a run, and receives from it.
//!
//! Each direction has a typed end for the program, and an untyped queue that the engine sees as a connector.

mod receive_queue;
mod receiver;
mod sample;
mod send_queue;
mod sender;
mod sent_input;
mod unreceived;

use std::sync::Arc;

pub(super) use self::receive_queue::{Ending, ReceiveQueue};
pub use self::receiver::RowReceiver;
pub(super) use self::send_queue::SendQueue;
pub use self::sender::RowSender;
pub(super) use self::sent_input::open_input;
use super::error::RunError;
use crate::error::Error;

/// All the queues of a run.
#[derive(Clone, Default)]
pub(super) struct Queues {
    pub senders: Vec<Arc<SendQueue>>,
    pub receivers: Vec<Arc<ReceiveQueue>>,
}

impl Queues {
    /// No more rows may be sent, and no receiver may keep the run from ending.
    pub(super) fn begin_ending(&self, ending: Ending) {
        match ending {
            Ending::Finish => self.senders.iter().for_each(|queue| queue.close()),
            Ending::Stop => self.senders.iter().for_each(|queue| queue.refuse_rows()),
        }
        self.receivers.iter().for_each(|queue| queue.begin_ending(ending));
    }
}

/// Tells the queues how their run has ended, so that nobody waits for one that has not started and never will.
#[derive(Default)]
pub(super) struct QueueOwner(pub Queues);

impl QueueOwner {
    /// Only the first outcome counts.
    pub(super) fn end(&self, outcome: &Result<(), RunError>) {
        self.0.senders.iter().for_each(|queue| queue.end(outcome));
        self.0.receivers.iter().for_each(|queue| queue.end(outcome));
    }
}

impl Drop for QueueOwner {
    fn drop(&mut self) {
        self.end(&Err(Error::Closed("the run was never started".to_owned()).into()));
    }
}
