//! Where each partition starts and ends in this run: what the checkpoint, the group and the brokers say.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::KafkaResult;
use serde::{Deserialize, Serialize};

use super::{Shared, split_id};
use crate::connector::kafka::client::{self, Consumer};
use crate::connector::source::{Mode, Position, StoredPosition};
use crate::error::Error;

/// A partition's position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Mark {
    /// The next offset to read.
    pub next: i64,
    /// Where a finite run stops, however often it is restarted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end: Option<i64>,
}

impl Mark {
    pub(super) fn read(position: &Position) -> Option<Self> {
        Self::deserialize(position).ok()
    }

    pub(super) fn position(self) -> Position {
        serde_json::json!(self)
    }
}

pub(super) struct Start {
    pub number: i32,
    pub mark: Mark,
    /// The offsets that the brokers hold now.
    pub earliest: i64,
    pub latest: i64,
}

pub(super) const RESET_HELP: &str = "add --kafka-reset to go on from the earliest record there is";

pub(super) struct Starts<'a> {
    shared: &'a Shared,
    stored: BTreeMap<i32, Mark>,
}

impl<'a> Starts<'a> {
    /// Takes the stored positions that are this topic's, which now has `count` partitions.
    pub(super) fn new(
        shared: &'a Shared,
        resumed: &[(String, StoredPosition)],
        count: i32,
    ) -> Result<Self, Error> {
        let (topic, mut stored, mut other_cluster) = (&shared.topic, BTreeMap::new(), None);
        let reset = topic.options.kafka_reset;
        for (id, position) in resumed {
            let position = &Position::from(position.clone());
            match split_id(id).filter(|(_, name, _)| *name == topic.name) {
                Some((cluster, _, number)) if cluster == shared.cluster => {
                    let unreadable =
                        || topic.failure(format!("the stored position {position} is not an offset"));
                    stored.insert(number, Mark::read(position).ok_or_else(unreadable)?);
                }
                Some((cluster, ..)) => other_cluster = Some(cluster),
                None => {}
            }
        }
        if let Some(other) = other_cluster.filter(|_| stored.is_empty() && !reset) {
            return Err(topic.failure(format!(
                "the stored offsets are those of the cluster `{other}`, and this is `{}`; if they hold here too, set \
                 `cluster_name={other}`, or else {RESET_HELP}",
                shared.cluster
            )));
        }
        if let Some((number, _)) = stored.range(count..).next().filter(|_| !reset) {
            return Err(topic.failure(format!(
                "an earlier run read partition {number}, which is gone, so the topic was made anew; {RESET_HELP}"
            )));
        }
        Ok(Self { shared, stored })
    }

    pub(super) fn find(&self, asker: &Consumer, numbers: &[i32]) -> Result<Vec<Start>, Error> {
        let topic = &self.shared.topic;
        let (patience, partitions) = (topic.patience()?, (topic.name.as_str(), numbers));
        let edge = |edge| {
            self.insist(asker, "its offsets", || client::edge_offsets(asker, partitions, edge, patience))
        };
        let (earliest, latest) = (edge(Offset::Beginning)?, edge(Offset::End)?);

        let adopts = topic.flag("use_consumer_group_offset")?.unwrap_or(topic.declared);
        let mut of_group = vec![None; numbers.len()];
        if adopts && topic.text("group_id").is_some() && !numbers.is_empty() {
            of_group = self.insist(asker, "the group's offsets", || {
                let question =
                    client::offset_list(&topic.name, numbers.iter().map(|&it| (it, Offset::Invalid)))?;
                client::offsets_in(&asker.committed_offsets(question, patience)?, &topic.name, numbers)
            })?;
        }
        let start =
            |index: usize| self.start(numbers[index], earliest[index], latest[index], of_group[index]);
        let starts: Vec<_> = (0..numbers.len()).map(start).collect::<Result<_, _>>()?;
        if starts.iter().any(|start| start.mark.end.is_some_and(|end| end < start.latest)) {
            tracing::warn!(
                "{topic} has grown since this state directory's first run, whose end still holds; to take in records \
                 over time, use --follow or --keep-open"
            );
        }
        Ok(starts)
    }

    /// Asks again through an election, for as long as a first contact may take.
    fn insist<T>(
        &self,
        asker: &Consumer,
        subject: &str,
        ask: impl Fn() -> KafkaResult<T>,
    ) -> Result<T, Error> {
        let topic = &self.shared.topic;
        let deadline = Instant::now() + topic.patience()?;
        loop {
            match ask().map_err(|error| client::code_of(&error)) {
                Ok(answer) => return Ok(answer),
                Err(code) if client::is_passing(code) && Instant::now() < deadline => {
                    thread::sleep(Duration::from_millis(100));
                }
                Err(code) => {
                    // A broker that advertises an address out of reach shows only here.
                    asker.poll(Duration::from_millis(20));
                    let reason = asker.context().complaint().unwrap_or_else(|| code.to_string());
                    return Err(topic.failure(format!("cannot learn {subject}: {reason}")));
                }
            }
        }
    }

    fn start(&self, number: i32, earliest: i64, latest: i64, of_group: Option<i64>) -> Result<Start, Error> {
        let (topic, stored) = (&self.shared.topic, self.stored.get(&number));
        let mut next = stored.map_or(earliest, |mark| mark.next);
        if let Some(ahead) = of_group.filter(|&offset| offset > next && offset <= latest) {
            tracing::warn!(
                "{topic}, partition {number}: starting at the group's offset {ahead}, not at {next}"
            );
            next = ahead;
        }
        let mut end = match (stored, self.stored.values().any(|mark| mark.end.is_some())) {
            (Some(mark), _) => mark.end.unwrap_or(latest),
            // It was added after a finite run first started.
            (None, true) => next,
            (None, false) => latest,
        };
        let is_finite = self.shared.mode == Mode::Finite;
        let loss = if is_finite && next >= end && next <= latest {
            None
        } else if next < earliest {
            Some(format!("offsets {next} to {} were deleted before they were read", earliest - 1))
        } else {
            (next > latest).then(|| {
                format!("it ends at {latest}, before the stored offset {next}, so it was cut or made anew")
            })
        };
        match loss {
            Some(loss) if topic.options.kafka_reset => {
                tracing::warn!("{topic}, partition {number}: {loss}; going on from {earliest}");
                (next, end) = (earliest, end.min(latest));
            }
            Some(loss) => {
                return Err(Error::Failed(format!("{topic}, partition {number}: {loss}; {RESET_HELP}")));
            }
            None => {}
        }
        Ok(Start { number, mark: Mark { next, end: is_finite.then_some(end) }, earliest, latest })
    }
}
