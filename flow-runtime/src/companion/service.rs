//! The methods that a worker calls, from a request's bytes to a response's.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use flow_core::check::ParamKind;
use flow_core::yson::{self, Node};
use prost::Message;

use super::batch;
use super::job::WorkerJob;
use super::resources::ResourceRegistry;
use super::wire::batch::BatchRequest;
use super::wire::messages::{self as proto, CallMetrics, Guid, JobInfo, JobRequest};
use super::wire::protobuf::{DecodeInPlace, MISSING_FIELD, ProtoWriter};
use crate::operator::{CallLimit, Handler, Handlers};
use crate::system::lock;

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

/// Told of a missing job or resource, a worker sends it and calls again. Any other failure goes out as a gRPC
/// error, since only that carries a text.
#[derive(Clone, Copy)]
enum ResponseStatus {
    Ok = 0,
    Error = 1,
    JobNotFound = 2,
    ResourceNotInitialized = 4,
}

/// The jobs and resources of this process. No lock is held while a handler runs.
pub(super) struct Service {
    computations: BTreeMap<&'static str, Vec<&'static Handler>>,
    limits: BTreeMap<&'static str, Arc<CallLimit>>,
    jobs: Mutex<HashMap<Guid, Arc<WorkerJob>>>,
    resources: ResourceRegistry,
}

impl Service {
    pub fn new(handlers: Handlers) -> Self {
        let handlers = handlers.with_readers();
        let mut computations = BTreeMap::<_, Vec<_>>::new();
        for &handler in &handlers.0 {
            computations.entry(handler.info.computation).or_default().push(handler);
        }
        let limits = (computations.iter())
            .filter_map(|(&id, handlers)| Some((id, CallLimit::of(handlers.iter().copied())?)))
            .collect();
        Self { computations, limits, jobs: Mutex::default(), resources: ResourceRegistry::new(&handlers) }
    }

    /// Gives the encoded response. Once `is_cancelled` says so, the call stops early and keeps no job.
    pub fn call(
        &self,
        method: Method,
        request: &[u8],
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<Vec<u8>, String> {
        let (status, started) = (ResponseStatus::Ok as i32, thread_cpu_nanos());
        let metrics =
            || CallMetrics { allocated_bytes: 0, cpu_nanos: thread_cpu_nanos().saturating_sub(started) };
        let proceed =
            || if is_cancelled() { Err("the worker cancelled the call".to_owned()) } else { Ok(()) };
        proceed()?;
        Ok(match method {
            Method::CompanionInfo => {
                proto::InfoResponse { payload: yson::to_binary(&self.info()), status }.encode_to_vec()
            }
            Method::PutJob => {
                let JobRequest { id, job, computation, info } = decode(request)?;
                let ((id, job), info) = id.zip(job).zip(info).ok_or(MISSING_FIELD)?;
                let new = self.job(&computation, &info)?;
                // Binding shows at once where the code and the spec disagree.
                new.bind(&[], &self.resources)?;
                proceed()?;
                self.set_job(job, Some(new));
                proto::PutJobResponse { id, job, metrics: metrics(), status }.encode_to_vec()
            }
            Method::ProcessBatch => {
                let (request, mut response) = (BatchRequest::decode(request)?, Vec::new());
                let status = self.process(&request, &proceed, &mut ProtoWriter(&mut response))? as i32;
                let rest =
                    proto::BatchResponse { id: request.id, job: request.job, metrics: metrics(), status };
                response.extend(rest.encode_to_vec());
                response
            }
            Method::RemoveJob => {
                let JobRequest { id, job, .. } = decode(request)?;
                let (id, job) = id.zip(job).ok_or(MISSING_FIELD)?;
                self.set_job(job, None);
                proto::RemoveJobResponse { id, job, status }.encode_to_vec()
            }
            Method::ListJobs => {
                let id = decode::<JobRequest>(request)?.id.ok_or(MISSING_FIELD)?;
                let jobs = lock(&self.jobs).keys().copied().collect();
                proto::ListJobsResponse { id, jobs, process: std::process::id().into(), status }
                    .encode_to_vec()
            }
            Method::ResourceExecute => {
                let request: proto::ResourceRequest = decode(request)?;
                let id = request.id.ok_or(MISSING_FIELD)?;
                let (status, error) = match self.resources.execute(&request) {
                    Ok(()) => (status, None),
                    Err((refusal, message)) => {
                        (refusal as i32, Some(proto::ResourceError { code: 1, message }))
                    }
                };
                proto::ResourceResponse { id, status, error }.encode_to_vec()
            }
            Method::GetJfr => {
                let error = "this companion is a Rust program, and has no Java profile".to_owned();
                proto::JfrResponse { status: ResponseStatus::Error as i32, error }.encode_to_vec()
            }
        })
    }

    fn info(&self) -> Node {
        let describe = |(&id, handlers): (&&'static str, &Vec<&Handler>)| {
            let is_source =
                handlers.iter().any(|it| it.info.params[0].ty.kind == ParamKind::Record || it.is_reader());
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

    fn job(&self, computation: &str, info: &JobInfo) -> Result<Arc<WorkerJob>, String> {
        WorkerJob::new(computation, self.handlers(computation)?, self.limits.get(computation).cloned(), info)
            .map(Arc::new)
    }

    fn set_job(&self, id: Guid, job: Option<Arc<WorkerJob>>) {
        let mut jobs = lock(&self.jobs);
        let _former = match job {
            Some(job) => jobs.insert(id, job),
            None => jobs.remove(&id),
        };
        // Dropping the former job can run a resource's destructor, which is user code.
        drop(jobs);
    }

    fn process(
        &self,
        request: &BatchRequest<'_>,
        proceed: &dyn Fn() -> Result<(), String>,
        out: &mut ProtoWriter<'_>,
    ) -> Result<ResponseStatus, String> {
        self.handlers(request.computation)?;
        let job = match &request.info {
            Some(info) => {
                let job = self.job(request.computation, info)?;
                self.set_job(request.job, Some(job.clone()));
                Some(job)
            }
            None => lock(&self.jobs).get(&request.job).cloned(),
        };
        let Some(job) = job else { return Ok(ResponseStatus::JobNotFound) };
        if job.computation.id != request.computation {
            let (id, actual, asked) = (request.job, &job.computation.id, request.computation);
            return Err(format!("the job {id} belongs to the computation `{actual}`, not to `{asked}`"));
        }
        let Some(binding) = job.bind(&request.streams, &self.resources)? else {
            return Ok(ResponseStatus::ResourceNotInitialized);
        };
        out.nested(3, |out| batch::run(&binding, request, proceed, out))?;
        Ok(ResponseStatus::Ok)
    }
}

fn decode<T: Message + Default>(request: &[u8]) -> Result<T, String> {
    T::decode(request).map_err(|error| format!("malformed request: {error}"))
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
