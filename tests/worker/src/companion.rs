//! The companion's process, and a worker's calls to it.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Stdio};

use crate::app::Program;
use crate::computation::{names, text};
use crate::protocol::{self as pb, Client};
use crate::{Node, yson};

const OK: Option<i32> = Some(0);
const JOB_NOT_FOUND: Option<i32> = Some(2);
const RESOURCE_NOT_INITIALIZED: Option<i32> = Some(4);

/// Dropping it kills the process with no warning, as a worker does.
pub struct Companion {
    process: Child,
    client: Client,
}

/// What a worker tells the companion of a job.
pub struct JobSetup {
    pub info: pb::JobInfo,
    resources: Vec<pb::ResourceRequest>,
}

impl JobSetup {
    pub fn new(config: &Node, id: &str, spec: &Node, streams: Vec<pb::Stream>) -> Self {
        let dynamic = |kind, id| config.at(&["dynamic_spec", kind, id]).cloned().unwrap_or(Node::empty_map());
        let (mut references, mut resources) = (Vec::new(), Vec::new());
        let required = names(spec, &["required_resource_ids"]);
        for id in &required {
            let spec = config.at(&["spec", "resources", id]).unwrap();
            if text(spec, &["resource_class_name"]).unwrap().ends_with("::TCompanionResource") {
                let mut argument = pb::parse("{incarnation_id = \"0-0-0-1\"; incarnation_generation = 1u}");
                *argument.entry("spec") = spec.clone();
                *argument.entry("dynamic_spec") = dynamic("resources", id);
                let argument = Some(yson::to_binary(&argument));
                resources.push(pb::ResourceRequest { resource: id.clone(), argument, ..Default::default() });
                let incarnation = pb::Guid { first: 1, second: 0 };
                references.push(pb::Reference { id: id.clone(), incarnation, configuration: 0 });
            }
        }
        let [spec, dynamic_spec] = [spec, &dynamic("computations", id)].map(yson::to_binary);
        Self { info: pb::JobInfo { spec, dynamic_spec, streams, resources: references }, resources }
    }
}

impl Companion {
    pub fn start(program: &Program, config: &Node) -> Self {
        let mut command = program.command();
        command.args(names(
            config,
            &["spec", "resources", "CompanionManager", "parameters", "entrypoint", "args"],
        ));
        command.env("YT_FLOW_MODE", "Worker").env("YT_FLOW_COMPANION_CONFIG", "{port = 0}");
        let mut process = command.stderr(Stdio::piped()).spawn().unwrap();
        let (mut log, mut line) = (BufReader::new(process.stderr.take().unwrap()), String::new());
        log.read_line(&mut line).unwrap();
        let address = line.split_whitespace().last().and_then(|word| word.parse().ok()).expect(&line);
        // A full pipe would stop the companion.
        std::thread::spawn(move || {
            let mut rest = String::new();
            log.read_to_string(&mut rest).map(|_| eprint!("{rest}"))
        });
        Self { process, client: Client::connect(address) }
    }

    pub fn put_job(&self, job: &pb::Guid, computation: &str, setup: &JobSetup) {
        let info: pb::InfoResponse = self.call("CompanionInfo", &());
        let known = names(&yson::parse(&info.payload).unwrap(), &["computations"]);
        assert!(known.iter().any(|id| id == computation), "the companion does not serve `{computation}`");
        self.load_resources(setup);
        let (job, computation, info) = (job.clone(), computation.to_owned(), Some(setup.info.clone()));
        let request = pb::Request { job, computation, info, ..Default::default() };
        assert_eq!(self.call::<pb::PutJobResponse>("PutJob", &request).status, OK);
    }

    pub fn remove_job(&self, job: &pb::Guid) {
        self.call("RemoveJob", &pb::Request { job: job.clone(), ..Default::default() })
    }

    /// A restarted companion lacks the job and then its resources, so a worker makes three attempts.
    pub fn process(&self, mut request: pb::Request, setup: &JobSetup) -> pb::Effects {
        for _ in 0..3 {
            let response: pb::BatchResponse = self.call("ProcessBatch", &request);
            assert_eq!(response.id, request.id, "the response is to another request");
            match response.status {
                OK => return response.effects.unwrap_or_default(),
                JOB_NOT_FOUND => {}
                RESOURCE_NOT_INITIALIZED => self.load_resources(setup),
                status => panic!("a batch has the status {status:?}"),
            }
            request.info = Some(setup.info.clone());
        }
        panic!("the companion still lacks the job of `{}`", request.computation)
    }

    fn load_resources(&self, setup: &JobSetup) {
        for request in &setup.resources {
            let response: pb::ResourceResponse = self.call("ResourceExecute", request);
            assert_eq!((response.status, response.error), (OK, None));
        }
    }

    fn call<T: prost::Message + Default>(&self, method: &str, request: &impl prost::Message) -> T {
        let response = self.client.call(method, request);
        response.unwrap_or_else(|(_, text)| panic!("{method} failed: {}", text.replace("%20", " ")))
    }
}

impl Drop for Companion {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
