// The README's program, which the code of two pages builds on. It is included, as the pages show it with no `pub`.

#[derive(FlowRow)]
struct Request<'a> {
    #[flow(event_time, out_of_order = "10s")]
    time: UnixTime,
    page: &'a str,
}

#[derive(FlowRow)]
struct Total<'a> {
    minute: Timestamp,
    page: &'a str,
    views: u64,
}

#[computation(id = "count", key = page, tumbling = "1m")]
fn on_request(_: Message<Request>, mut views: Window<Count>) {
    views.add();
}

#[computation(id = "count")]
fn on_minute(minute: Closed<&str, Count>, mut out: Output<Total>) {
    out.emit(Total { minute: minute.start(), page: minute.key(), views: minute.get() });
}
