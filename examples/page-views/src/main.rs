//! Counts each page's views in each minute.

use flow_runtime::aggregate::Count;
use flow_runtime::prelude::*;

/// A line of the web server's log.
#[derive(FlowRow)]
struct Request<'a> {
    #[flow(event_time, out_of_order = "10s")]
    time: UnixTime,
    page: &'a str,
    status: u16,
}

#[derive(FlowRow)]
struct View<'a> {
    time: UnixTime,
    page: &'a str,
}

#[computation(id = "filter")]
fn on_request(request: Message<Request>, mut out: Output<View>) {
    if request.status == 200 {
        out.emit(View { time: request.time, page: request.page });
    }
}

#[derive(FlowRow, Debug, PartialEq)]
struct Total<'a> {
    minute: UnixTime,
    page: &'a str,
    views: u64,
}

#[computation(id = "counter", key = page, tumbling = "1m")]
fn on_view(_: Message<View>, mut views: Window<Count>) {
    views.add();
}

#[computation(id = "counter")]
fn on_minute(minute: Closed<&str, Count>, mut out: Output<Total>) {
    out.emit(Total { minute: minute.start().into(), page: minute.key(), views: minute.get() });
}

flow_runtime::main!();

#[cfg(test)]
mod tests {
    use flow_runtime::Handlers;
    use flow_runtime::testing::TestPipeline;

    use super::*;

    #[test]
    fn a_minute_is_counted_once_it_has_passed() {
        let request = |second, status| Request { time: UnixTime::from_secs(second), page: "/", status };
        let mut test = TestPipeline::new(Handlers::all());

        test.push([request(60, 200), request(70, 404), request(119, 200)]);
        assert_eq!(test.output::<Total>(), []);

        test.advance_watermark(120);
        assert_eq!(test.output::<Total>(), [Total { minute: UnixTime::from_secs(60), page: "/", views: 2 }]);

        test.clear_outputs().push([request(100, 200)]).finish();
        assert_eq!(test.output::<Total>(), [], "a late view does not open its minute again");
    }
}
