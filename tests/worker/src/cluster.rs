//! Runs the jobs of a pipeline in random order until its inputs are used up and no timer is left.

use std::collections::BTreeMap;
use std::time::SystemTime;

use fastrand::Rng;

use crate::app::Program;
use crate::companion::Companion;
use crate::computation::{Computation, names};
use crate::effects::{self, Produced};
use crate::job::{Input, Job, guid};
use crate::protocol as pb;
use crate::rows::Columns;
use crate::states::States;
use crate::watermarks::Watermarks;
use crate::{NamedRows, Node, rules};

/// A run that takes this many epochs would never end.
const MAX_EPOCHS: u64 = 100_000;

pub struct Cluster<'a> {
    program: &'a Program,
    config: &'a Node,
    companion: Companion,
    jobs: Vec<Job<'a>>,
    states: BTreeMap<&'a str, States>,
    watermarks: Watermarks,
    /// Every distributed message is kept, by stream.
    rows: NamedRows,
    epoch: u64,
    /// The companion is killed once it has been sent so many more batches.
    batches_to_kill: u32,
    rng: Rng,
}

impl<'a> Cluster<'a> {
    /// Gives the rows of every stream and state.
    pub fn run(program: &Program, config: &Node, inputs: &NamedRows, mut rng: Rng) -> NamedRows {
        let ids = names(config, &["spec", "computations"]);
        let computations: Vec<_> = ids.iter().map(|id| Computation::read(config, id)).collect();
        rules::check(config, &computations);
        let mut cluster = Cluster {
            program,
            config,
            companion: Companion::start(program, config),
            jobs: Vec::new(),
            states: BTreeMap::new(),
            watermarks: Watermarks::new(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()),
            rows: names(config, &["spec", "streams"]).into_iter().map(|it| (it, Vec::new())).collect(),
            epoch: 0,
            batches_to_kill: rng.u32(2..12),
            rng,
        };
        computations.iter().for_each(|computation| cluster.start_jobs(computation, inputs));
        cluster.drain();
        // A visitor makes a last pass over all keys once its inputs have ended.
        computations.iter().for_each(|computation| cluster.visit(computation));
        cluster.drain();
        cluster.states.values().for_each(|states| states.export(&mut cluster.rows));
        cluster.rows
    }

    fn start_jobs(&mut self, computation: &'a Computation, inputs: &NamedRows) {
        let (rng, now) = (&mut self.rng, self.watermarks.clock);
        self.states.insert(&computation.id, States::new(computation, self.program, inputs, rng));
        for partition in 0..if computation.is_source() { 1 } else { rng.u64(1..=3) } {
            let queue = computation.sources.first().map(|source| {
                let schema = self.program.schema(&computation.id, source);
                (source.clone(), Columns::of_table(schema.as_list().unwrap(), rng))
            });
            let mut job = Job::new(self.config, computation, partition, queue, rng);
            for source in &computation.sources {
                let rows = [source].into_iter().chain(&computation.outputs).find_map(|name| inputs.get(name));
                for (offset, row) in
                    rows.unwrap_or_else(|| panic!("`{source}` has no input")).iter().enumerate()
                {
                    let (id, stream, key) =
                        (format!("0-{source}:{offset:08x}"), source.clone(), pb::row("queue; 0"));
                    let mut record = Input {
                        id,
                        stream,
                        key,
                        event_time: now,
                        system_time: now,
                        row: row.clone(),
                        trigger: None,
                    };
                    *record.row.entry("unread") = "a time and a zone".into();
                    job.waiting.entry(source.clone()).or_default().push_back(record);
                }
            }
            if !computation.is_passthrough {
                self.companion.put_job(&job.id, &computation.id, &job.setup);
            }
            self.jobs.push(job);
        }
    }

    /// At times the sources wait for all else, so that watermarks are as close behind the rows as they can be. At other
    /// times sources run ahead, and watermarks lag.
    fn drain(&mut self) {
        let mut sources_wait = true;
        loop {
            self.epoch += 1;
            assert!(self.epoch < MAX_EPOCHS, "the pipeline never ends");
            let busy = (0..self.jobs.len()).filter(|&job| self.jobs[job].has_work(&self.watermarks));
            let (sources, mut ready): (Vec<_>, Vec<_>) =
                busy.partition(|&job| self.jobs[job].computation.is_source());
            if ready.is_empty()
                && (sources_wait || sources.is_empty())
                && self.watermarks.publish(&self.jobs, || true)
            {
                continue;
            }
            if ready.is_empty() || !sources_wait {
                ready.extend(sources);
                sources_wait ^= self.rng.u8(..10) == 0;
            }
            if let Some(job) = self.rng.choice(ready) {
                self.run_epoch(job);
                self.watermarks.publish(&self.jobs, || self.rng.bool());
            } else {
                let triggers =
                    self.jobs.iter().flat_map(|job| &job.timers.0).filter_map(|timer| timer.trigger);
                let Some(next) = triggers.min() else { return };
                self.watermarks.clock = next.max(self.watermarks.clock + 1);
            }
        }
    }

    fn run_epoch(&mut self, index: usize) {
        let batch = self.jobs[index].cut_batch(&self.watermarks, &mut self.rng);
        let computation = self.jobs[index].computation;
        let effects = match computation.is_passthrough {
            _ if batch.is_empty() => return,
            true => {
                pb::Effects { groups: effects::pass_through(&self.jobs[index], &batch), ..Default::default() }
            }
            false => self.call_companion(index, &batch),
        };
        let job = &mut self.jobs[index];
        let Produced { messages, timers } =
            effects::settle(job, &batch, &effects.groups, self.epoch, self.watermarks.clock);
        // The states in a Swift computation's response are never read.
        if !computation.is_swift() {
            self.states.get_mut(&*computation.id).unwrap().commit(&batch, effects);
        }
        timers.into_iter().for_each(|timer| job.timers.add(computation, timer, &mut self.rng));
        job.latest_emitted = messages.iter().map(|(it, _)| it.event_time).fold(job.latest_emitted, u64::max);
        for (message, _) in messages.into_iter().filter(|&(_, is_distributed)| is_distributed) {
            self.distribute(message);
        }
    }

    /// Any answer may be lost, so that the batch comes again: as it was, or in a new job, or to a new process.
    fn call_companion(&mut self, index: usize, batch: &[Input]) -> pb::Effects {
        let (job, rng) = (&mut self.jobs[index], &mut self.rng);
        let computation = job.computation;
        let mut request = job.request(batch, &self.watermarks, rng);
        self.states[&*computation.id].send(computation, batch, &mut request);
        let first = self.companion.process(request.clone(), &job.setup);
        self.batches_to_kill -= 1;
        match rng.u8(..20) {
            _ if self.batches_to_kill == 0 => {
                (self.companion, self.batches_to_kill) =
                    (Companion::start(self.program, self.config), rng.u32(1..300));
            }
            0 => {
                self.companion.remove_job(&std::mem::replace(&mut job.id, guid(rng)));
                self.companion.put_job(&job.id, &computation.id, &job.setup);
                request.job = job.id.clone();
            }
            1..3 => {}
            _ => return first,
        }
        let second = self.companion.process(request, &job.setup);
        assert!(
            !computation.is_swift() || first == second,
            "`{}` is Swift, and not repeatable",
            computation.id
        );
        second
    }

    fn distribute(&mut self, message: Input) {
        let readers = self.jobs.iter().filter(|job| job.partition == 0).map(|job| job.computation);
        for reader in readers.filter(|it| it.inputs.contains(&message.stream)).collect::<Vec<_>>() {
            let (stream, watermark) = (&message.stream, self.watermarks.of(reader, &message.stream));
            assert!(message.event_time >= watermark, "a row of `{stream}` is late, behind {watermark}");
            self.enqueue(reader, Input { key: reader.key.of(&message.row), ..message.clone() });
        }
        self.rows.get_mut(&message.stream).unwrap().push(message.row);
    }

    fn visit(&mut self, computation: &Computation) {
        let keys: Vec<_> = self.states[&*computation.id].keys().into_iter().cloned().collect();
        let now = self.watermarks.clock;
        for stream in &computation.visitors {
            for (number, key) in keys.iter().cloned().enumerate() {
                let (id, stream) = (format!("{:016x}-{stream}:{number:04x}", self.epoch), stream.clone());
                let visit =
                    Input { id, stream, key, event_time: now, system_time: now, ..Default::default() };
                self.enqueue(computation, visit);
            }
        }
    }

    /// The first column of the key chooses the partition.
    fn enqueue(&mut self, computation: &Computation, input: Input) {
        let mut jobs: Vec<_> =
            self.jobs.iter_mut().filter(|job| job.computation.id == computation.id).collect();
        let partition = pb::values(&input.key)[0].as_u64().unwrap() as usize % jobs.len();
        jobs[partition].waiting.entry(input.stream.clone()).or_default().push_back(input);
    }
}
