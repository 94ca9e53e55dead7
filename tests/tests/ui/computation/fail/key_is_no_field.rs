use flow_runtime::prelude::*;

#[derive(FlowRow)]
struct Request<'a> {
    time: UnixTime,
    page: &'a str,
    load: f64,
}

#[computation(id = "quoted", key = "page")]
fn quoted(_: Message<Request>) {}

#[computation(id = "computed", key = time / 60)]
fn computed(_: Message<Request>) {}

#[computation(id = "repeated", key = (page, page))]
fn repeated(_: Message<Request>) {}

#[computation(id = "listed", key = [page, time])]
fn listed(_: Message<Request>) {}

#[computation(id = "bare", key = page, time)]
fn bare(_: Message<Request>) {}

fn main() {}
