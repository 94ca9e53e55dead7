//! Reading an input whole before the run starts: a table to look rows up in, or a state to import.

use std::task::Waker;
use std::time::Duration;

use arrow::array::RecordBatch;
use flow_core::schema::Schema;

use super::job::Input;
use super::report::Monitor;
use crate::connector::RunLink;
use crate::connector::input::{Change, InputContext, Mode, Origin, Read};
use crate::error::Error;

/// Gives `visit` all rows of an input, on this thread. The first bad row is an error.
pub(crate) fn read_table(
    input: Input,
    schema: Option<Schema>,
    monitor: &Monitor,
    mut visit: impl FnMut(&RecordBatch, &dyn Origin) -> Result<(), Error>,
) -> Result<(), Error> {
    const PIECE_BYTES: usize = 4 << 20;
    let mut source = (input.open)(InputContext {
        name: input.name,
        schema,
        mode: Mode::Finite,
        keep_going: false,
        durable: false,
        resumed: Vec::new(),
        waker: Waker::from(monitor.notify.clone()),
        run: RunLink { is_stopping: monitor.stopping.clone(), state_directory: None },
    })?;
    for change in source.changes()? {
        let Change::Added(partition) = change else { continue };
        let mut reader = partition.open(None)?;
        loop {
            if monitor.is_stopping() {
                return Err(Error::Failed(
                    "stopped while a table was loading; nothing was changed".to_owned(),
                ));
            }
            match reader.read(PIECE_BYTES)? {
                Read::Piece(piece) => {
                    for decoded in piece.decode()? {
                        if let Some(reject) = decoded.rejects.into_iter().next() {
                            return Err(Error::Data { location: reject.location, reason: reject.reason });
                        }
                        if decoded.batch.num_rows() > 0 {
                            visit(&decoded.batch, &*decoded.origin)?;
                        }
                    }
                }
                Read::Pending => monitor.notify.wait(Duration::from_secs(1)),
                Read::CaughtUp | Read::End => break,
            }
        }
    }
    Ok(())
}
