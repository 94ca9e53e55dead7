//! One partition of one computation, as a worker configures it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use flow_core::check;
use flow_core::schema::Schema;
use flow_core::spec::Computation;
use flow_core::yson::{self, Node};

use super::columns::{WireRowDecoder, opaque_notes, parse_schema};
use super::launch::job_refusals;
use super::resources::{ResourceInstance, ResourceRegistry};
use super::wire::messages::{JobInfo, ResourceReference, StreamInfo};
use crate::error::Error;
use crate::operator::{CallLimit, Handler, Program};
use crate::system::lock;

/// The keys of a spec that handlers depend on. The others are not read, as a newer worker may spell them in new ways.
const SPEC_KEYS: &[&str] = &[
    "computation_class_name",
    "input_stream_ids",
    "output_stream_ids",
    "source_streams",
    "timer_streams",
    "key_visitor_streams",
    "streams_dependency",
    "group_by_schema",
    "external_state_managers",
    "external_state_joiners",
    "required_resource_ids",
    "parameters",
];

pub(super) struct WorkerJob {
    pub computation: Computation,
    handlers: Vec<&'static Handler>,
    limit: Option<Arc<CallLimit>>,
    streams: Vec<StreamInfo>,
    resources: Vec<ResourceReference>,
    /// The last binding is cached, since each batch of a source brings its streams, and nearly always the same ones.
    latest: Mutex<Option<Arc<JobBinding>>>,
}

/// A job's handlers, tied to one list of streams and one set of resources.
pub(super) struct JobBinding {
    pub program: Arc<Program>,
    pub inputs: Vec<JobInput>,
    /// The spec id of each output, if the worker gave it one.
    pub outputs: Vec<Option<u64>>,
    /// In a source the key has no columns, because keys there only name partitions.
    pub key: Schema,
    pub key_decoder: WireRowDecoder,
    streams: Vec<StreamInfo>,
    resources: Vec<Arc<ResourceInstance>>,
}

/// One version of an input stream, or a stream of timers or visits.
pub(super) struct JobInput {
    pub id: JobInputId,
    /// Its position among the program's entries.
    pub entry: usize,
    /// The columns of its rows, which for timers and visits are keys.
    pub schema: Schema,
    pub decoder: WireRowDecoder,
}

/// How a message, a timer or a visit names its [`JobInput`].
#[derive(PartialEq)]
pub(super) enum JobInputId {
    SpecId(u64),
    Timers(String),
    Visits(String),
}

impl WorkerJob {
    /// All jobs of an `async` computation share its `limit`.
    pub fn new(
        id: &str,
        handlers: &[&'static Handler],
        limit: Option<Arc<CallLimit>>,
        info: &JobInfo,
    ) -> Result<Self, String> {
        let unreadable = |error: &dyn std::fmt::Display| format!("cannot read the spec of `{id}`: {error}");
        let parse = |bytes, keys: &[&str]| {
            let spec = yson::parse(bytes).map_err(|error| unreadable(&error))?;
            spec.as_map().ok_or_else(|| unreadable(&"it is not a map"))?;
            Ok::<_, String>(Node::map(keys.iter().filter_map(|&key| Some((key, spec.at(&[key])?.clone())))))
        };
        let (spec, dynamic_spec) =
            (parse(&info.spec, SPEC_KEYS)?, parse(&info.dynamic_spec, &["parameters"])?);
        let computation =
            Computation::from_job(id, &spec, &dynamic_spec).map_err(|errors| unreadable(&errors))?;
        if let Some(refusal) = job_refusals(&computation).first() {
            return Err(refusal.to_string());
        }
        Ok(Self {
            computation,
            handlers: handlers.to_vec(),
            limit,
            streams: info.streams.clone(),
            resources: info.resources.clone(),
            latest: Mutex::default(),
        })
    }

    /// Binds to these streams, or to the job's own if there are none. Gives `None` while a resource is not loaded at
    /// the version that the job wants.
    pub fn bind(
        &self,
        streams: &[StreamInfo],
        resources: &ResourceRegistry,
    ) -> Result<Option<Arc<JobBinding>>, String> {
        let streams = if streams.is_empty() { &self.streams } else { streams };
        let Some(resources) = resources.find(&self.resources) else { return Ok(None) };
        let is_current = |binding: &Arc<JobBinding>| {
            binding.streams == streams
                && binding.resources.iter().zip(&resources).all(|(a, b)| Arc::ptr_eq(a, b))
        };
        if let Some(binding) = lock(&self.latest).clone().filter(is_current) {
            return Ok(Some(binding));
        }
        let binding = Arc::new(self.binding(streams, resources)?);
        let _former = lock(&self.latest).replace(binding.clone());
        Ok(Some(binding))
    }

    fn binding(
        &self,
        streams: &[StreamInfo],
        resources: Vec<Arc<ResourceInstance>>,
    ) -> Result<JobBinding, String> {
        let computation = &self.computation;
        let schemas = streams.iter().map(|stream| parse_schema(&stream.name, &stream.schema));
        let schemas = schemas.collect::<Result<Vec<_>, _>>()?;
        let by_name = streams.iter().map(|stream| stream.name.clone()).zip(schemas.iter().cloned()).collect();
        let program = Program { limit: self.limit.clone(), ..self.program(&by_name, &resources)? };
        let key = if computation.kind.is_source() { Schema::default() } else { computation.key.schema() };

        let input = |id, stream: &str, schema: &Schema| {
            let position = program.entries.iter().position(|entry| entry.route.stream == stream)?;
            let entry = &program.entries[position];
            let reader = entry.columns();
            let decoder =
                WireRowDecoder::keeping(schema, reader.as_ref(), reader.is_none() || entry.takes_batches());
            Some(JobInput { id, entry: position, schema: schema.clone(), decoder })
        };
        let messages = streams.iter().zip(&schemas).filter_map(|(stream, schema)| {
            // A source computation reads one source, whatever the worker calls it.
            let name = match &computation.sources[..] {
                [source] if !computation.outputs.contains(&stream.name) => &source.id,
                _ => computation.inputs.iter().find(|&input| *input == stream.name)?,
            };
            input(JobInputId::SpecId(stream.spec_id), name, schema)
        });
        let timers =
            computation.timers.iter().filter_map(|it| input(JobInputId::Timers(it.id.clone()), &it.id, &key));
        let visits = computation
            .visitors
            .iter()
            .filter_map(|it| input(JobInputId::Visits(it.id.clone()), &it.id, &key));
        let inputs = messages.chain(timers).chain(visits).collect();

        let spec_id =
            |output: &String| streams.iter().rfind(|stream| stream.name == *output).map(|it| it.spec_id);
        let outputs = computation.outputs.iter().map(spec_id).collect();
        let key_decoder = WireRowDecoder::new(&key, None);
        Ok(JobBinding {
            program: Arc::new(program),
            inputs,
            outputs,
            key,
            key_decoder,
            streams: streams.to_vec(),
            resources,
        })
    }

    fn program(
        &self,
        schemas: &BTreeMap<String, Schema>,
        resources: &[Arc<ResourceInstance>],
    ) -> Result<Program, String> {
        let Computation { id, resources: required, .. } = &self.computation;
        let infos: Vec<_> = self.handlers.iter().map(|handler| handler.info).collect();
        let classes = resources.iter().map(|it| (it.id.clone(), it.class.clone())).collect();
        let names =
            check::link_computation(&self.computation, schemas, &infos, &classes).map_err(|errors| {
                let notes: String = schemas.iter().map(opaque_notes).collect();
                format!("the handlers of `{id}` do not fit the pipeline's spec:\n{errors}{notes}")
            })?;
        let mut resource = |alias: &str, load| {
            let used = required.iter().find(|used| used.alias == alias);
            let instance = used.and_then(|used| resources.iter().find(|instance| instance.id == used.id));
            let missing = || Error::Failed(format!("the worker gave `{id}` no resource `{alias}`"));
            instance.ok_or_else(missing)?.value(load)
        };
        let handlers = self.handlers.iter().copied().zip(names.iter().map(Vec::as_slice));
        Program::new(&self.computation, schemas, handlers, &mut resource).map_err(|error| error.to_string())
    }
}
