//! Loading and unloading resources.

use std::error::Error;
use std::sync::atomic::{AtomicU32, Ordering};

use super::batches::{Out, Text};
use super::*;
use crate::prelude::*;

#[derive(serde::Deserialize)]
struct Settings {
    greeting: String,
}

/// Its greeting, and how many of its kind this thread had loaded before it.
struct Greeter<const NAMED: bool>(String);

impl<const NAMED: bool> FlowResource for Greeter<NAMED> {
    const CLASS: Option<&'static str> = if NAMED { Some("Greeter") } else { None };
    type Params = Settings;

    fn load(Settings { greeting }: Settings) -> Result<Self, Box<dyn Error + Send + Sync>> {
        thread_local!(static LOADS: AtomicU32 = const { AtomicU32::new(0) });
        assert!(greeting != "rude", "as asked");
        Ok(Self(format!("{greeting}{}", LOADS.with(|loads| loads.fetch_add(1, Ordering::Relaxed)))))
    }
}

#[computation(id = "greeted", spec = false)]
fn named(_: Message<Text>, greeter: Resource<Greeter<true>>, mut out: Output<Out>) {
    out.emit(Out { text: &greeter.0 });
}

#[computation(id = "greeted", spec = false)]
fn unnamed(_: Message<Text>, greeter: Resource<Greeter<false>>, mut out: Output<Out>) {
    out.emit(Out { text: &greeter.0 });
}

const PARAMETERS: &str = "companion_resource_class = Greeter; greeting = hi";

pub(super) fn handlers() -> Handlers {
    Handlers::new().with(named)
}

pub(super) fn command(command: i32, incarnation: u64, more: &str) -> pb::ResourceRequest {
    // The first of two equal keys counts, so `more` overrides.
    let argument = format!(
        "{{{more} incarnation_id = \"0-0-0-{incarnation}\"; incarnation_generation = {incarnation}u;
           spec = {{parameters = {{{PARAMETERS}}}}}}}"
    );
    pb::ResourceRequest {
        resource: "R".into(),
        command,
        argument: Some(pb::binary(&argument)),
        ..Default::default()
    }
}

fn execute(service: &Service, kind: i32, incarnation: u64, more: &str) -> i32 {
    let request = command(kind, incarnation, more).encode_to_vec();
    let response: pb::ResourceResponse = call(service, Method::ResourceExecute, &request).unwrap();
    assert_eq!(response.error.as_ref().map(|error| error.code), (response.status != Some(0)).then_some(1));
    response.status.unwrap()
}

pub(super) fn batch(incarnation: u64, configuration: u64) -> pb::Request {
    let spec = "input_stream_ids = [a]; output_stream_ids = [out];
                required_resource_ids = {CompanionManager = {}; R = {alias = greeter}}";
    let mut request =
        request("greeted", spec, &[("a", "text: utf8"), ("out", "text: utf8")]).message(0, "x", "p");
    let incarnation = pb::Guid { first: incarnation, second: 0 };
    request.info.as_mut().unwrap().resources.push(pb::Reference {
        id: "R".into(),
        incarnation,
        configuration,
    });
    request
}

fn second_configuration(greeting: &str) -> String {
    format!("configuration_generation = 2u; dynamic_spec = {{parameters = {{greeting = {greeting}}}}};")
}

#[test]
fn a_resource_is_built_once_for_each_version() {
    for handlers in [handlers(), Handlers::new().with(unnamed)] {
        // Loads are counted by thread.
        let test = move || {
            let service = Service::new(handlers);
            let greeting =
                |incarnation, configuration| process(&service, &batch(incarnation, configuration)).unwrap();
            assert_eq!(greeting(1, 0), ["status 4"]);
            for more in ["", "spec = {parameters = {greeting = hi; companion_resource_class = Greeter}};"] {
                assert_eq!(execute(&service, 0, 1, more), 0);
                assert_eq!(greeting(1, 0), ["m0 -> 1: hi0"]);
            }
            assert_eq!(execute(&service, 0, 1, &second_configuration("hello")), 0);
            assert_eq!(execute(&service, 0, 1, ""), 0);
            assert_eq!([greeting(1, 0), greeting(1, 2)], [["status 4"], ["m0 -> 1: hello1"]]);
            assert_eq!(execute(&service, 0, 2, ""), 0);
            assert_eq!(execute(&service, 1, 1, ""), 0);
            assert_eq!([greeting(1, 2), greeting(2, 0)], [["status 4"], ["m0 -> 1: hi2"]]);
            assert_eq!(execute(&service, 1, 2, ""), 0);
            assert_eq!(process(&service, &pb::Request { info: None, ..batch(2, 0) }).unwrap(), ["status 4"]);
        };
        std::thread::spawn(test).join().unwrap();
    }
}

#[test]
fn commands_that_cannot_be_followed_get_their_status() {
    let service = Service::new(handlers());
    let steps = [
        (1, 1, "", 0),
        (0, 1, "", 5),
        (0, 2, "spec = {parameters = {companion_resource_class = Other}};", 2),
        (0, 3, "dependencies = [{resource_id = D; incarnation_id = \"1-2-3-4\"}];", 3),
        (0, 3, "", 0),
        (0, 2, "", 5),
        (0, 4, "incarnation_generation = 3u;", 5),
        (0, 3, "spec = {};", 1),
        (0, 3, "resource_revision = 2;", 1),
        (0, 3, "incarnation_id = none;", 1),
        (0, 3, &second_configuration("rude"), 1),
        (0, 3, "", 3),
        (7, 3, "", 4),
        (0, 4, "", 0),
    ];
    for (kind, incarnation, more, status) in steps {
        assert_eq!(execute(&service, kind, incarnation, more), status, "{kind} {incarnation} {more}");
    }
}
