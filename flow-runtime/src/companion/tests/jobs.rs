//! The life of a job.

use super::batches::{Out, Text, source, trail};
use super::*;
use crate::prelude::*;

#[derive(serde::Deserialize)]
struct Greeting {
    prefix: String,
}

#[computation(id = "greet", spec = false)]
fn greet(row: Message<Text>, greeting: DynamicParams<Greeting>, mut out: Output<Out>) {
    out.emit(Out { text: &format!("{}{}", greeting.prefix, row.text) });
}

const SPEC: &str = "input_stream_ids = [a]; output_stream_ids = [out]";

fn put(service: &Service, columns: &str, dynamic_spec: &str) -> Result<Vec<String>, String> {
    let mut request = request("greet", SPEC, &[("a", columns), ("out", "text: utf8")]);
    request.info.as_mut().unwrap().dynamic_spec = pb::binary(dynamic_spec);
    let response: pb::PutJobResponse = call(service, Method::PutJob, &request.encode_to_vec())?;
    assert_eq!(response.status, Some(0));
    Ok(Vec::new())
}

#[test]
fn a_job_is_put_replaced_and_removed() {
    let service = Service::new(Handlers::new().with(greet));
    let batch = pb::Request { info: None, ..request("greet", "", &[]) }.message(0, "x", "p");
    let jobs =
        || call::<pb::ListJobsResponse>(&service, Method::ListJobs, &batch.encode_to_vec()).unwrap().jobs;
    assert_eq!(process(&service, &batch).unwrap(), ["status 2"]);
    for prefix in ["old", "new"] {
        put(&service, "text: utf8", &format!("{{parameters = {{prefix = {prefix}}}}}")).unwrap();
        let renumbered = pb::Request {
            streams: streams(&[("a", "text: utf8"), ("b", ""), ("out", "text: utf8")]),
            ..batch.clone()
        };
        for (request, spec_id) in [(&batch, 1), (&batch, 1), (&renumbered, 2), (&batch, 1)] {
            assert_eq!(process(&service, request).unwrap(), [format!("m0 -> {spec_id}: {prefix}p")]);
        }
        assert_eq!(jobs(), std::slice::from_ref(&batch.job));
    }
    for _ in 0..2 {
        call::<()>(&service, Method::RemoveJob, &batch.encode_to_vec()).unwrap();
        assert_eq!(jobs(), []);
    }
    assert_eq!(process(&service, &batch).unwrap(), ["status 2"]);
}

#[test]
fn a_cancelled_call_leaves_no_job() {
    let ((handlers, request), checks) = (trail(), std::cell::Cell::new(0));
    let (service, request) = (Service::new(handlers), request.encode_to_vec());
    service.call(Method::ProcessBatch, &request, &|| true).unwrap_err();
    // This one is cancelled after it has begun.
    service.call(Method::PutJob, &request, &|| checks.replace(1) > 0).unwrap_err();
    assert_eq!(call::<pb::ListJobsResponse>(&service, Method::ListJobs, &request).unwrap().jobs, []);
}

#[test]
fn a_job_that_the_code_does_not_fit_is_refused_when_it_is_put() {
    let service = Service::new(Handlers::new().with(greet));
    assert_fails(
        put(&service, "text: int64", "{parameters = {prefix = p}}"),
        &["`greet`", "`text`", "int64"],
    );
    assert_fails(put(&service, "text: utf8", "{}"), &["parameters of `greet`", "`prefix`"]);
    assert_fails(put(&service, "text: word", "{}"), &["schema of `a`"]);
    assert_fails(process(&service, &request("great", SPEC, &[])), &["no handler", "`great`", "`greet`"]);
}

#[test]
fn computations_are_listed_and_a_job_belongs_to_one() {
    let ((mut handlers, first), (more, second)) = (trail(), source());
    handlers.0.extend(more.0);
    let service = Service::new(handlers);
    let info: pb::InfoResponse = call(&service, Method::CompanionInfo, &[]).unwrap();
    let expected = "{source = {computation_id = source; computation_type = Source};
                     trail = {computation_id = trail; computation_type = Transform}}";
    assert_eq!(yson::parse(&info.payload).unwrap().get("computations"), Some(&pb::parse(expected)));
    process(&service, &first).unwrap();
    assert_fails(
        process(&service, &pb::Request { info: None, ..second }),
        &["belongs to the computation `trail`"],
    );
}

#[test]
fn settings_that_only_the_worker_uses_are_not_judged() {
    let spec =
        format!("{SPEC}; distribution_ordering = invented_later; input_ordering = 5; timer_streams = #");
    let mut request =
        request("greet", &spec, &[("a", "text: utf8"), ("out", "text: utf8")]).message(0, "x", "q");
    request.info.as_mut().unwrap().dynamic_spec =
        pb::binary("{max_rows_per_batch = auto; parameters = {prefix = p}}");
    assert_eq!(run(Handlers::new().with(greet), &request).unwrap(), ["m0 -> 1: pq"]);
}
