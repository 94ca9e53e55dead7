//! Changing a state directory between two runs: replacing states from tables, and lowering watermarks.
//!
//! An edit rewrites the last checkpoint under its own number, as outputs know by that number which of their rows are
//! committed.

use std::path::PathBuf;
use std::sync::Arc;

use super::commit::{CheckpointRecord, Commit, PendingCheckpoint};
use super::directory::{StateDirectory, existing_manifest};
use super::manifest::Manifest;
use super::partitions::PartitionLog;
use super::restore::restore;
use super::snapshot::snapshot;
use crate::disk::Disk;
use crate::engine::batch::{state_schema, values_of};
use crate::engine::graph::Plan;
use crate::engine::ids::ByNode;
use crate::engine::job::Input;
use crate::engine::pool::Threads;
use crate::engine::report::Monitor;
use crate::engine::stage::Stage;
use crate::engine::state_table::StateForm;
use crate::engine::table_input::read_table;
use crate::error::Error;
use crate::operator::Pipeline;
use crate::system::unix_now;

pub(crate) struct StateEdit {
    pub directory: PathBuf,
    /// No watermark is to be later than this.
    pub watermark: Option<u64>,
    pub disk: Arc<dyn Disk>,
}

/// A table that is to take the place of a state.
pub(crate) struct Import {
    pub computation: String,
    pub state: String,
    pub input: Input,
}

impl StateEdit {
    /// Says whether any watermark had to be lowered. It needs no code of the pipeline.
    pub(crate) fn lower_watermarks(&self) -> Result<bool, Error> {
        // Opening would make a directory that does not exist.
        existing_manifest(&self.directory)?;
        let (directory, _) = StateDirectory::open(&self.directory, self.disk.clone())?;
        let mut manifest = existing_manifest(&self.directory)?;
        let is_lowered = self.lower(&mut manifest)?;
        // An earlier edit may have been killed before it was durable.
        directory.recover(&manifest)?;
        if is_lowered {
            directory.commit(&Manifest { committed_at: unix_now(), ..manifest })?;
        }
        Ok(is_lowered)
    }

    /// Returns the rows of each table, and whether any watermark had to be lowered. All else that is stored must fit
    /// the pipeline, or be named in `dropped`, as for a run.
    pub(crate) fn import(
        &self,
        pipeline: &Pipeline,
        imports: Vec<Import>,
        dropped: &[String],
    ) -> Result<(Vec<u64>, bool), Error> {
        let (plan, threads, now) = (Arc::new(Plan::new(pipeline, 0)?), Threads::start(0)?, unix_now());
        let mut stages: ByNode<_> =
            plan.nodes.entries().map(|(node, _)| Stage::new(&plan, node, true, now)).collect();
        // A new directory is made only once the tables are known to be good.
        let open = || StateDirectory::open(&self.directory, self.disk.clone());
        let (directory, stored) = self.directory.exists().then(open).transpose()?.unzip();
        let is_new = !matches!(stored, Some(Some(_)));
        let mut last = stored.flatten().unwrap_or_else(|| Manifest::new(now));
        let is_lowered = self.lower(&mut last)?;
        let replaced: Vec<_> = imports.iter().map(|it| (&*it.computation, &*it.state)).collect();
        let mut logs = restore(&self.directory, &mut last, &mut stages, dropped, &replaced, threads.pool())?;
        let load = |import: Import| load(&mut stages[plan.node_named(&import.computation)?], import);
        let rows = imports.into_iter().map(load).collect::<Result<_, _>>()?;

        let directory = match directory.map_or_else(open, |directory| Ok((directory, None)))? {
            (directory, None) => Arc::new(directory),
            (_, Some(_)) => {
                return Err(Error::Failed(format!(
                    "another process has made {} meanwhile, and nothing was changed; try again",
                    self.directory.display()
                )));
            }
        };
        directory.recover(&last)?;
        if is_new {
            // Segments without a manifest would look like damage after a crash.
            directory.commit(&last)?;
        }
        let pending = PendingCheckpoint::begin(Some(directory.clone()), Arc::default(), false)?;
        let mut record =
            CheckpointRecord::new(Manifest { committed_at: now, computations: Vec::new(), ..last.clone() });
        for (stage, log) in stages.iter_mut().zip(&mut logs) {
            let source = last.computation(&stage.node().spec.id).and_then(|it| it.source.clone());
            snapshot(stage, log, source, &mut record, &pending, threads.pool())?;
        }
        pending.commit(Commit { record: Some(record), staged: Vec::new() }).wait()?;
        Ok((rows, is_lowered))
    }

    fn lower(&self, manifest: &mut Manifest) -> Result<bool, Error> {
        if manifest.finished && self.watermark.is_some() {
            return Err(Error::Failed(format!(
                "{} holds a run that read its input to the end and closed all windows, so it has no watermark to \
                 lower; mend the input and run again with a new directory",
                self.directory.display()
            )));
        }
        let Some(time) = self.watermark else { return Ok(false) };
        // A source works its watermark out from these event times. Those of inputs that have ended stay as they are.
        let mut times: Vec<_> = manifest.watermarks.values_mut().collect();
        for source in manifest.computations.iter_mut().filter_map(|it| it.source.as_mut()) {
            let listed: Vec<_> = source.partitions.iter().map(|it| it.ordinal).collect();
            let (_, all) = PartitionLog::read(&self.directory, source)?;
            source
                .partitions
                .extend(all.into_iter().filter(|it| it.latest > time && !listed.contains(&it.ordinal)));
            source.pushed_by.take_if(|row| row.event_time > time);
            times.extend(source.partitions.iter_mut().map(|it| &mut it.latest).chain([&mut source.latest]));
        }
        times.retain(|it| **it > time && **it != u64::MAX);
        times.iter_mut().for_each(|it| **it = time);
        Ok(!times.is_empty())
    }
}

/// Fills a state, which is empty, from its table. Returns how many rows that has.
fn load(stage: &mut Stage, Import { computation, state: name, input }: Import) -> Result<u64, Error> {
    let (key, codec) = (stage.node().key.clone(), stage.node().layout.codec.clone());
    let (Some(state), fields) = stage.node().state_schema(&name)? else {
        return Err(Error::Usage(format!("no handler of `{computation}` uses the state `{name}`")));
    };
    if stage.node().spec.keeps_windows_in(&name) {
        return Err(Error::Usage(format!(
            "the open windows of `{computation}` can be exported, but not imported"
        )));
    }
    if matches!(stage.node().state_form(&name), StateForm::Collection { .. }) {
        return Err(Error::Usage(format!(
            "`{name}` is a collection, which can be exported, but not imported"
        )));
    }
    let store = &mut stage.only_shard().expect("an import has one shard").store;
    let (mut slots, mut is_given, mut count) = (Vec::new(), Vec::new(), 0);
    read_table(input, Some(state_schema(&key, &fields)), &Monitor::default(), |rows, origin| {
        let refusal = |row, reason| Error::Data { location: origin.locate(row), reason };
        let keys = codec.encode(rows);
        store.resolve(&keys, &(0..keys.len() as u32).collect::<Vec<_>>(), &mut slots);
        is_given.resize(store.keys().slots(), false);
        if let Some(row) =
            slots.iter().position(|&slot| std::mem::replace(&mut is_given[slot as usize], true))
        {
            return Err(refusal(row, codec.repeated_key(&name, keys.get(row))));
        }
        let imported = store.set_values(state, &slots, &values_of(rows, &key)?);
        imported.map_err(|error| refusal(error.row().unwrap_or(0), error.without_row().to_string()))?;
        count += rows.num_rows() as u64;
        Ok(())
    })?;
    // In an external state, a row of nulls is no value, and so its key is not kept.
    store.remove_empty(&store.keys().live_slots());
    store.restart_expiry();
    Ok(count)
}
