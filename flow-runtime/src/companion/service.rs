//! The methods that a worker calls, from a request's bytes to a response's.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use flow_core::check::ParamKind;
use flow_core::yson::{self, Node};

use super::job::Job;
use super::resources::Resources;
use super::wire::Guid;
use super::wire::protobuf::{Decode, Writer};
use super::wire::request::{Batch, JobInfo, ListJobs, PutJob, RemoveJob, ResourceExecute};
use super::{batch, lock};
use crate::handler::Handlers;
use crate::handler::registry::Handler;

#[derive(Clone, Copy, Debug)]
pub(super) enum Method {
    CompanionInfo,
    PutJob,
    ProcessBatch,
    RemoveJob,
    ListJobs,
    ResourceExecute,
    GetJfr,
}

impl Method {
    pub fn at(path: &str) -> Option<Self> {
        Some(match path.strip_prefix("/NYT.NFlow.NProto.NCompanion.CompanionService/")? {
            "CompanionInfo" => Self::CompanionInfo,
            "PutJob" => Self::PutJob,
            "ProcessBatch" => Self::ProcessBatch,
            "RemoveJob" => Self::RemoveJob,
            "ListJobs" => Self::ListJobs,
            "ResourceExecute" => Self::ResourceExecute,
            "GetJfr" => Self::GetJfr,
            _ => return None,
        })
    }
}

/// A worker repairs a missing job or resource and calls again. A failure goes out as a gRPC error, the only
/// answer that carries a text.
#[derive(Clone, Copy)]
enum Status {
    Ok = 0,
    Error = 1,
    JobNotFound = 2,
    ResourceNotInitialized = 4,
}

/// No lock is held while a handler runs.
pub(super) struct Service {
    computations: BTreeMap<&'static str, Vec<&'static Handler>>,
    jobs: Mutex<HashMap<Guid, Arc<Job>>>,
    resources: Resources,
}

impl Service {
    pub fn new(handlers: Handlers) -> Self {
        let mut computations = BTreeMap::<_, Vec<_>>::new();
        for &handler in &handlers.0 {
            computations.entry(handler.info.computation).or_default().push(handler);
        }
        Self { computations, jobs: Mutex::default(), resources: Resources::new(&handlers) }
    }

    /// Appends the response to `out`. Required fields are written even when they are zero.
    pub fn call(&self, method: Method, request: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        let (out, started) = (&mut Writer(out), thread_cpu_nanos());
        let metrics = |out: &mut Writer<'_>| {
            out.number(1, 0);
            out.number(2, thread_cpu_nanos().saturating_sub(started));
        };
        match method {
            Method::CompanionInfo => {
                out.bytes(1, &yson::to_binary(&self.info()));
                out.number(2, Status::Ok as u64);
            }
            Method::PutJob => {
                let request = PutJob::decode(request)?;
                let job = self.job(request.computation, &request.info)?;
                // Binding shows at once where the code and the spec disagree.
                job.bind(&[], &self.resources)?;
                self.keep(request.job, Some(job));
                out.guid(1, request.id);
                out.guid(2, request.job);
                out.nested(3, metrics);
                out.number(4, Status::Ok as u64);
            }
            Method::ProcessBatch => {
                let request = Batch::decode(request)?;
                out.guid(1, request.id);
                out.guid(2, request.job);
                let status = self.process(&request, out)?;
                out.nested(4, metrics);
                out.number(5, status as u64);
            }
            Method::RemoveJob => {
                let request = RemoveJob::decode(request)?;
                self.keep(request.job, None);
                out.guid(1, request.id);
                out.guid(2, request.job);
                out.number(3, Status::Ok as u64);
            }
            Method::ListJobs => {
                out.guid(1, ListJobs::decode(request)?.id);
                lock(&self.jobs).keys().for_each(|&job| out.guid(2, job));
                out.number(3, std::process::id().into());
                out.number(4, Status::Ok as u64);
            }
            Method::ResourceExecute => {
                let request = ResourceExecute::decode(request)?;
                out.guid(1, request.id);
                match self.resources.execute(&request) {
                    Ok(()) => out.number(2, 0),
                    Err((refusal, text)) => {
                        out.number(2, refusal as u64);
                        out.nested(3, |error| {
                            error.number(1, 1);
                            error.bytes(2, text.as_bytes());
                        });
                    }
                }
            }
            Method::GetJfr => {
                out.number(1, Status::Error as u64);
                out.bytes(3, b"this companion is a Rust program, and has no Java profile");
            }
        }
        Ok(())
    }

    fn info(&self) -> Node {
        let describe = |(&id, handlers): (&&'static str, &Vec<&Handler>)| {
            let is_source = handlers.iter().any(|it| it.info.params[0].ty.kind == ParamKind::Record);
            let kind = if is_source { "Source" } else { "Transform" };
            (id, Node::map([("computation_id", id.into()), ("computation_type", kind.into())]))
        };
        let computations = Node::map(self.computations.iter().map(describe));
        Node::map([("computations", computations), ("pid", i64::from(std::process::id()).into())])
    }

    fn handlers(&self, computation: &str) -> Result<&[&'static Handler], String> {
        self.computations.get(computation).map(Vec::as_slice).ok_or_else(|| {
            let known = flow_core::names::list(self.computations.keys().copied());
            format!("this program has no handler for the computation `{computation}`; it serves {known}")
        })
    }

    fn job(&self, computation: &str, info: &JobInfo<'_>) -> Result<Arc<Job>, String> {
        Job::new(computation, self.handlers(computation)?, info).map(Arc::new)
    }

    fn keep(&self, id: Guid, job: Option<Arc<Job>>) {
        let mut jobs = lock(&self.jobs);
        let _former = match job {
            Some(job) => jobs.insert(id, job),
            None => jobs.remove(&id),
        };
        // Dropping the former job can run a resource's destructor, which is user code.
        drop(jobs);
    }

    fn process(&self, request: &Batch<'_>, out: &mut Writer<'_>) -> Result<Status, String> {
        self.handlers(request.computation)?;
        let job = match &request.info {
            Some(info) => {
                let job = self.job(request.computation, info)?;
                self.keep(request.job, Some(job.clone()));
                Some(job)
            }
            None => lock(&self.jobs).get(&request.job).cloned(),
        };
        let Some(job) = job else { return Ok(Status::JobNotFound) };
        if job.computation.id != request.computation {
            let (id, actual, asked) = (request.job, &job.computation.id, request.computation);
            return Err(format!("the job {id} belongs to the computation `{actual}`, not to `{asked}`"));
        }
        let Some(binding) = job.bind(&request.streams, &self.resources)? else {
            return Ok(Status::ResourceNotInitialized);
        };
        out.nested(3, |out| batch::run(&binding, request, out))?;
        Ok(Status::Ok)
    }
}

#[cfg(unix)]
fn thread_cpu_nanos() -> u64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
    std::time::Duration::try_from(time).map_or(0, |time| time.as_nanos() as u64)
}

/// Workers run only on Linux, and read 0 as "not measured".
#[cfg(not(unix))]
fn thread_cpu_nanos() -> u64 {
    0
}
