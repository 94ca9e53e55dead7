//! Sources as the partitions of an input.

use std::collections::HashMap;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use flow_core::schema::Schema;

use super::guard::attempt;
use super::piece::WantedColumns;
use super::position::{ResumePoint, from_json};
use super::reader::{AnySource, InputShared, PIECES_AHEAD, SourceThread};
use crate::connector::input::{Change, InputConnector, InputContext, Partition, Position, Read, Reader};
use crate::connector::partitioned::{ChangeKind, PartitionChange, PartitionedSource};
use crate::connector::retry::{BoxError, Retrier};
use crate::connector::source::{Source, SourceContext};
use crate::error::Error;
use crate::system::{lock, spawn};

const LISTING_INTERVAL: Duration = Duration::from_secs(1);
/// About what an open partition holds when it is one of very many.
const READER_BYTES: usize = PIECES_AHEAD << 17;

type AnyChange = PartitionChange<Box<dyn AnySource>>;
type List = Box<dyn FnMut(&SourceContext) -> Result<Vec<AnyChange>, BoxError> + Send>;

/// `place` is what messages and checkpoints call it.
pub(in crate::connector) fn open_source(
    place: &str,
    source: impl Source,
    context: &InputContext,
) -> Result<Box<dyn InputConnector>, Error> {
    let mut input = SourceInput::new(place, context);
    input.first = vec![erased(PartitionChange::endless(place, source))];
    Ok(Box::new(input))
}

pub(in crate::connector) fn open_partitioned_source(
    place: &str,
    mut source: impl PartitionedSource,
    context: &InputContext,
) -> Result<Box<dyn InputConnector>, Error> {
    // Positions of another type are those of the input's other sources.
    let positions = context.resumed.iter().filter_map(|(id, position)| {
        let own = ResumePoint::of(&position.clone().into()).ok()?.source_position;
        Some((id.clone(), own.as_deref().map(from_json).transpose().ok()?))
    });
    attempt("resume", place, || {
        source.resume(positions.collect());
        Ok(())
    })?;
    let list = move |context: &SourceContext| Ok(source.list(context)?.into_iter().map(erased).collect());
    Ok(Box::new(SourceInput::new(place, context).listing(place.to_owned(), Box::new(list))?))
}

fn erased<S: Source>(PartitionChange { id, kind }: PartitionChange<S>) -> AnyChange {
    let kind: ChangeKind<Box<dyn AnySource>> = match kind {
        ChangeKind::Endless(source) => ChangeKind::Endless(Box::new(source)),
        ChangeKind::Sized(bytes, new) => ChangeKind::Sized(bytes, Box::new(move || Box::new(new()))),
        ChangeKind::Gone => ChangeKind::Gone,
    };
    PartitionChange { id, kind }
}

struct SourceInput {
    shared: Arc<InputShared>,
    first: Vec<AnyChange>,
    /// The later listings, in a run that follows its input.
    later: Option<Receiver<Result<Vec<AnyChange>, Error>>>,
    /// Those that were added and have not gone; only an endless one needs to be kept.
    partitions: HashMap<Arc<str>, Option<Arc<SourcePartition>>>,
}

impl SourceInput {
    fn new(place: &str, input: &InputContext) -> Self {
        let schema = input.schema.clone().map(Arc::new);
        let context = SourceContext {
            schema: schema.clone(),
            mode: input.mode,
            keeps_rejects: input.keep_going,
            is_durable: input.durable,
            wanted_bytes: Arc::default(),
            retrier: Retrier::new(place, &input.run),
        };
        let shared = InputShared {
            context,
            columns: Arc::new(WantedColumns { schema, seen: OnceLock::new() }),
            waker: input.waker.clone(),
            grown: Mutex::default(),
            failure: Mutex::default(),
        };
        Self { shared: Arc::new(shared), first: Vec::new(), later: None, partitions: HashMap::new() }
    }

    /// Lists on a thread, and waits for the first listing unless the run is stopped.
    fn listing(mut self, place: String, mut list: List) -> Result<Self, Error> {
        let (shared, name, (sender, listings)) = (self.shared.clone(), place.clone(), mpsc::channel());
        spawn("list", move || {
            let InputShared { context, waker, .. } = &*shared;
            while !context.is_stopping() {
                let listing = attempt("list", &name, || list(context));
                let goes_on = listing.is_ok() && context.is_following();
                if context.is_stopping() || sender.send(listing).is_err() {
                    return;
                }
                waker.wake_by_ref();
                if !goes_on {
                    return;
                }
                context.retrier.pause(LISTING_INTERVAL);
            }
        })?;
        self.first = loop {
            if let Ok(listing) = listings.recv_timeout(LISTING_INTERVAL / 10) {
                break listing?;
            } else if self.shared.context.is_stopping() {
                return Err(Error::Failed(format!("stopped while listing {place}; nothing was changed")));
            }
        };
        self.later = self.shared.context.is_following().then_some(listings);
        Ok(self)
    }

    fn apply(&mut self, PartitionChange { id, kind }: AnyChange) -> Result<Change, Error> {
        let (size, sources) = match kind {
            ChangeKind::Endless(source) => (None, SourceSupply::One(Mutex::new(Some(source)))),
            ChangeKind::Sized(bytes, new) => (Some(bytes), SourceSupply::Many(new)),
            ChangeKind::Gone => {
                self.partitions.remove(&*id);
                return Ok(Change::Gone(id));
            }
        };
        let (id, input, thread) = (Arc::<str>::from(id), self.shared.clone(), OnceLock::new());
        let partition = Arc::new(SourcePartition { id: id.clone(), size, sources, input, thread });
        match self.partitions.insert(id.clone(), size.is_none().then(|| partition.clone())) {
            None => Ok(Change::Added(partition)),
            Some(_) => Err(Error::connector(&id, format!("the partition {id} was listed twice"))),
        }
    }

    fn threads(&self) -> impl Iterator<Item = &Arc<SourceThread>> {
        self.partitions.values().flatten().filter_map(|partition| partition.thread.get())
    }
}

impl InputConnector for SourceInput {
    fn changes(&mut self) -> Result<Vec<Change>, Error> {
        lock(&self.shared.failure).take().map_or(Ok(()), Err)?;
        let mut listed = std::mem::take(&mut self.first);
        // The engine takes all additions before any removal, so listings must not be merged.
        if let Some(listing) =
            self.later.as_ref().filter(|_| listed.is_empty()).and_then(|it| it.try_recv().ok())
        {
            listed = listing?;
            self.shared.waker.wake_by_ref();
        }
        let mut changes = listed.into_iter().map(|it| self.apply(it)).collect::<Result<Vec<_>, _>>()?;
        changes.extend(lock(&self.shared.grown).drain().map(|id| Change::Grew(id.to_string())));
        Ok(changes)
    }

    fn may_grow(&self) -> bool {
        self.later.is_some()
    }

    fn committed(&mut self, positions: &[(String, Position)]) {
        for (id, position) in positions {
            let thread = self.partitions.get(&**id).and_then(|partition| partition.as_ref()?.thread.get());
            let position = ResumePoint::of(position).ok().and_then(|it| it.source_position);
            thread.zip(position).into_iter().for_each(|(thread, position)| thread.commit(position));
        }
    }

    fn columns(&self) -> Option<Schema> {
        self.shared.columns.seen.get().cloned().flatten()
    }

    fn status(&self) -> Option<String> {
        self.shared.context.retrier.status()
    }
}

impl Drop for SourceInput {
    fn drop(&mut self) {
        self.shared.context.retrier.close();
        let closed_at = Instant::now();
        self.threads().for_each(|thread| thread.close());
        self.threads().for_each(|thread| thread.await_exit(closed_at.elapsed()));
    }
}

struct SourcePartition {
    id: Arc<str>,
    /// An endless one has none.
    size: Option<u64>,
    sources: SourceSupply,
    input: Arc<InputShared>,
    /// That of an endless one, which outlives its reader in order to hear of the last commit.
    thread: OnceLock<Arc<SourceThread>>,
}

enum SourceSupply {
    One(Mutex<Option<Box<dyn AnySource>>>),
    Many(Box<dyn Fn() -> Box<dyn AnySource> + Send + Sync>),
}

impl Partition for SourcePartition {
    fn id(&self) -> &str {
        &self.id
    }

    fn name(&self) -> String {
        self.id.to_string()
    }

    fn open(&self, from: Option<&Position>) -> Result<Box<dyn Reader>, Error> {
        let (source, from) = attempt("open", &self.id, || {
            let source = match &self.sources {
                SourceSupply::One(source) => lock(source).take().ok_or("it cannot be read twice")?,
                SourceSupply::Many(new) => new(),
            };
            Ok((source, from.map(ResumePoint::of).transpose()?.unwrap_or_default()))
        })?;
        let is_endless = self.size.is_none();
        let thread = SourceThread::start(&self.id, is_endless, &self.input, source, from)?;
        if is_endless {
            self.thread.get_or_init(|| thread.clone());
        }
        Ok(Box::new(SourceReader(thread)))
    }

    /// One that was listed and not yet read is stored too, so that it can be missed if it goes.
    fn position(&self, taken: Option<Position>) -> Option<Position> {
        taken.or_else(|| self.size.map(|_| ResumePoint::default().to_position()))
    }

    fn is_seekable(&self) -> bool {
        self.size.is_some()
    }

    fn is_remote(&self) -> bool {
        self.size.is_some()
    }

    fn reader_bytes(&self) -> Option<usize> {
        self.size.map(|_| READER_BYTES)
    }

    fn holds_time_when_caught_up(&self) -> bool {
        self.size.is_none()
    }

    fn weight(&self) -> Option<u64> {
        self.size
    }
}

impl Drop for SourcePartition {
    fn drop(&mut self) {
        self.thread.get().into_iter().for_each(|thread| thread.close());
    }
}

struct SourceReader(Arc<SourceThread>);

impl Reader for SourceReader {
    fn read(&mut self, bytes: usize) -> Result<Read, Error> {
        self.0.take(bytes)
    }
}

impl Drop for SourceReader {
    fn drop(&mut self) {
        if !self.0.is_endless {
            self.0.close();
        }
    }
}
