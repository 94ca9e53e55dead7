//! Putting an engine together. All that can refuse a run comes before anything is changed.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Engine;
use super::checkpoint::{Directory, Manifest, restore};
use super::durability::{Durability, Store};
use super::export::state_schema;
use super::job::{Content, Input, Job, Output};
use super::late::Lateness;
use super::plan::Plan;
use super::pool::{Pool, Threads};
use super::report::{Monitor, Phase};
use super::source::{Feed, Opening, rejects_schema};
use super::stage::Stage;
use super::table::Join;
use super::writer::Writer;
use crate::connector::sink::Delivery;
use crate::connector::source::Mode;
use crate::disk::Disk;
use crate::error::Error;
use crate::operator::Pipeline;

impl Engine {
    pub(crate) fn start(pipeline: &Pipeline, job: Job, monitor: Arc<Monitor>) -> Result<Self, Error> {
        let Job {
            sources,
            tables,
            outputs,
            workers,
            mode,
            state,
            checkpoint_interval,
            dropped,
            fail_on_late,
            is_unsorted,
            ordered_messages,
            clock,
            disk,
        } = job;
        let plan = Arc::new(Plan::new(pipeline, workers)?);
        let threads = Threads::start(workers)?;
        let (pool, now) = (threads.pool(), clock.now());
        let mut stages: Vec<_> =
            (0..plan.nodes.len()).map(|node| Stage::new(&plan, node, state.is_some(), now)).collect();

        let (directory, stored) = state.map(|path| Directory::open(&path, disk.clone())).transpose()?.unzip();
        let is_new = !matches!(stored, Some(Some(_)));
        let manifest = stored.flatten().unwrap_or_else(|| Manifest::new(now));
        let store = directory.map(|directory| {
            let logs = restore(&directory.path, &manifest, &mut stages, &dropped, &[], pool)?;
            Ok::<_, Error>(Store { directory: Arc::new(directory), logs, manifest: manifest.clone() })
        });
        let store = store.transpose()?;

        let opening = Opening {
            plan: &plan,
            pool,
            bell: &monitor.bell,
            clock: &clock,
            mode,
            started_at: manifest.started_at,
            keep_going: outputs.iter().any(|output| output.content == Content::Rejects),
            is_unsorted,
            directory: store.as_ref().map(|store| &*store.directory.path),
        };
        let feeds = open_feeds(&opening, sources, &manifest)?;
        load_tables(&plan, tables, &monitor)?;
        let delivery = match (&store, mode) {
            (Some(_), _) => {
                Delivery::Durable { owner: manifest.owner.clone(), checkpoint: manifest.checkpoint }
            }
            (None, Mode::Follow) => Delivery::Rolling,
            (None, Mode::Finite | Mode::KeepOpen) => Delivery::Once,
        };
        let open = |output| open_writer(&plan, output, &delivery, &disk, pool, &monitor);
        let writers = outputs.into_iter().map(open).collect::<Result<_, _>>()?;

        let mut engine = Self {
            watermarks: plan
                .clocks
                .iter()
                .map(|name| manifest.watermarks.get(name).copied().unwrap_or(0))
                .collect(),
            rows: vec![0; plan.streams.len()],
            durability: Durability::new(store, mode, checkpoint_interval),
            lateness: Lateness::new(fail_on_late),
            steps: manifest.steps,
            round_steps: 1,
            idle_steps: 0,
            phase: Phase::Starting,
            threads,
            plan,
            monitor,
            clock,
            mode,
            ordered_messages,
            feeds,
            stages,
            writers,
        };
        engine.recover(is_new)?;
        Ok(engine)
    }
}

fn open_feeds(
    how: &Opening<'_>,
    mut inputs: BTreeMap<String, Input>,
    manifest: &Manifest,
) -> Result<Vec<Feed>, Error> {
    let mut sources: Vec<_> = how.plan.nodes.iter().map(|node| &node.spec).enumerate().collect();
    sources.retain(|(_, spec)| spec.kind.is_source());
    sources.sort_by_key(|(_, spec)| &spec.id);
    let open = |(node, spec): (usize, &flow_core::spec::Computation)| {
        let input =
            inputs.remove(&spec.id).ok_or_else(|| Error::Usage(format!("`{}` has no input", spec.id)))?;
        let stored = manifest.computation(&spec.id).and_then(|stored| stored.source.clone());
        if stored.is_none() && manifest.finished {
            return Err(Error::Failed(format!(
                "the state directory holds a finished run that had no input `{}`; start a new directory",
                input.name
            )));
        }
        Feed::open(how, node, input, stored.unwrap_or_default())
    };
    sources.into_iter().map(open).collect()
}

fn load_tables(plan: &Plan, tables: BTreeMap<String, Input>, monitor: &Monitor) -> Result<(), Error> {
    for (name, input) in tables {
        let joins: Vec<_> =
            plan.nodes.iter().flat_map(|node| &node.joins).filter(|it| it.declared.name == name).collect();
        Join::load(&joins, input, monitor)?;
    }
    Ok(())
}

fn open_writer(
    plan: &Plan,
    output: Output,
    delivery: &Delivery,
    disk: &Arc<dyn Disk>,
    pool: &Pool,
    monitor: &Monitor,
) -> Result<Arc<Writer>, Error> {
    let (schema, delivery) = match &output.content {
        Content::Stream(id) => {
            let stream =
                plan.stream(id).ok_or_else(|| Error::Usage(format!("the spec has no stream `{id}`")))?;
            (plan.streams[stream].schema.clone(), delivery.clone())
        }
        Content::Rejects => (Some(rejects_schema()), delivery.clone()),
        Content::State { computation, state } => {
            let node = &plan.nodes[plan.node_named(computation)?];
            let delivery =
                if matches!(delivery, Delivery::Durable { .. }) { Delivery::Replace } else { Delivery::Once };
            (Some(state_schema(&node.key, &node.state_schema(state)?.1)), delivery)
        }
    };
    Writer::open(output, schema, delivery, disk.clone(), (pool, &monitor.bell))
}
