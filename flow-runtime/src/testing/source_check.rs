//! Running a source through crashes, with the reader that a run has for it.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use super::difference::difference;
use super::or_fail;
use crate::connector::input::{
    Change, InputConnector, InputContext, Mode, Origin, Partition, Position, Read,
};
use crate::connector::{CustomLocation, PartitionedSource, RunLink, Source};
use crate::error::Error;
use crate::row::AnyRow;

const NAME: &str = "the source";
const MOST_ROWS: usize = 10_000;
/// Every crash has the rest read again, so a long partition gets only this many, evenly spread.
const MOST_CRASHES: usize = 200;

/// Checks that a source gives every row once, wherever its run crashes.
///
/// `new` makes the source as each run would, over data that does not change. It is read once until it says
/// [`End`](crate::connector::Next::End) or [`Nothing`](crate::connector::Next::Nothing). Then it is resumed after
/// each row in turn, having been told that the rows so far are [committed](Source::committed).
///
/// # Panics
/// If a resumed source loses, repeats or reorders rows, if it fails, or if it has no rows or over 10,000.
#[track_caller]
pub fn check_source<S: Source>(mut new: impl FnMut() -> S) {
    or_fail(check(&mut || CustomLocation::source(NAME, new())));
}

/// Does [`check_source`] for each partition of the first listing.
#[track_caller]
pub fn check_partitioned_source<S: PartitionedSource>(mut new: impl FnMut() -> S) {
    or_fail(check(&mut || CustomLocation::partitioned_source(NAME, new())));
}

fn check(new: &mut dyn FnMut() -> CustomLocation) -> Result<(), String> {
    let undisturbed = SourceRun::start(&new(), None).and_then(|run| {
        let read =
            |partition: &Arc<dyn Partition>| Ok((partition.id().to_owned(), read(&**partition, None)?.rows));
        run.partitions.iter().map(read).collect::<Result<Vec<_>, Error>>()
    });
    let undisturbed = undisturbed.map_err(|error| error.to_string())?;
    if undisturbed.iter().all(|(_, rows)| rows.is_empty()) {
        return Err(format!("{NAME} gave no rows, so there is nothing to check"));
    }
    for (id, rows) in &undisturbed {
        let (stride, mut done, mut position) = (rows.len().div_ceil(MOST_CRASHES), 0, None::<Position>);
        loop {
            let failure = |what: String| match done {
                0 => format!("after a crash before the first checkpoint, {id} {what}"),
                _ => format!("after a crash with a checkpoint at row {done} of {}, {id} {what}", rows.len()),
            };
            let failed = |error: Error| failure(format!("failed: {error}"));
            let mut run = SourceRun::start(&new(), position.clone().map(|it| (&**id, it))).map_err(failed)?;
            let partition = run.partitions.iter().find(|it| it.id() == id);
            let partition = partition.ok_or_else(|| failure("was not listed".to_owned()))?;
            let found = read(&**partition, position.as_ref()).map_err(failed)?;
            difference(&rows[..done], &rows[done..], &found.rows).map_or(Ok(()), |it| Err(failure(it)))?;
            if found.rows != rows[done..] {
                return Err(failure("gave its rows in another order".to_owned()));
            }
            let Some(last) = stride.min(found.rows.len()).checked_sub(1) else { break };
            let (origin, count) = &found.ends[last];
            let next =
                position.insert(count.map_or_else(|| origin.end(), |count| origin.position_after(count)));
            run.input.committed(&[(id.clone(), next.clone())]);
            done += last + 1;
        }
    }
    Ok(())
}

struct SourceRun {
    input: Box<dyn InputConnector>,
    partitions: Vec<Arc<dyn Partition>>,
}

impl SourceRun {
    fn start(source: &CustomLocation, resumed: Option<(&str, Position)>) -> Result<Self, Error> {
        let mut input = source.open_input(&InputContext {
            name: NAME.to_owned(),
            schema: None,
            mode: Mode::KeepOpen,
            keep_going: true,
            durable: true,
            resumed: resumed.into_iter().map(|(id, position)| (id.to_owned(), position.into())).collect(),
            waker: Waker::noop().clone(),
            run: RunLink::default(),
        })?;
        let added = |change| if let Change::Added(partition) = change { Some(partition) } else { None };
        Ok(Self { partitions: input.changes()?.into_iter().filter_map(added).collect(), input })
    }
}

/// Rows and rejects as text, and for each, where a checkpoint right after it stands: after so many good rows of a
/// batch, or at its end.
#[derive(Default)]
struct Records {
    rows: Vec<String>,
    ends: Vec<(Arc<dyn Origin>, Option<usize>)>,
}

fn read(partition: &dyn Partition, from: Option<&Position>) -> Result<Records, Error> {
    let (mut reader, mut records, mut rejects) = (partition.open(from)?, Records::default(), String::new());
    while records.rows.len() <= MOST_ROWS {
        let batches = match reader.read(64 << 10)? {
            Read::Piece(piece) => piece.decode()?,
            Read::CaughtUp | Read::End => return Ok(records),
            Read::Pending => {
                std::thread::sleep(Duration::from_micros(200));
                continue;
            }
        };
        for decoded in batches {
            let (length, mut bad) = (decoded.batch.num_rows(), decoded.rejects.into_iter().peekable());
            for row in 0..length {
                // No checkpoint falls between a reject and the next good row, so they count as one.
                while let Some(reject) = bad.next_if(|reject| reject.before_row <= row) {
                    rejects += &format!(", after the reject at {}", reject.location);
                }
                let text = format!("{:?}{rejects}", AnyRow::first_of(&decoded.batch.slice(row, 1)));
                records.rows.push(text);
                let is_last = row + 1 == length && bad.peek().is_none();
                records.ends.push((decoded.origin.clone(), (!is_last).then_some(row + 1)));
                rejects.clear();
            }
            bad.for_each(|reject| rejects += &format!(", after the reject at {}", reject.location));
        }
    }
    Err(Error::Failed(format!("{} has over {MOST_ROWS} rows; check it on less data", partition.id())))
}
