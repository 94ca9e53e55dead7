//! Counts each page's views in each minute.

use std::time::Duration;

use flow_runtime::prelude::*;

const MINUTE: Duration = Duration::from_secs(60);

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
    minute: UnixTime,
}

#[computation(id = "filter")]
fn on_request(request: Message<Request>, mut out: Output<View>) {
    if request.status == 200 {
        out.emit(View { time: request.time, page: request.page, minute: request.time.floor(MINUTE) });
    }
}

#[derive(FlowRow, Default)]
struct Count {
    views: u64,
}

#[derive(FlowRow, Debug, PartialEq)]
struct Total<'a> {
    minute: UnixTime,
    page: &'a str,
    views: u64,
}

#[computation(id = "counter", key = (page, minute))]
fn on_view(view: Message<View>, mut count: State<Count>, mut timers: Timers) {
    if !view.is_late() {
        count.get_or_default().views += 1;
        timers.add(view.minute + MINUTE);
    }
}

#[computation(id = "counter")]
fn on_minute_end(timer: Timer<(&str, UnixTime)>, mut count: State<Count>, mut out: Output<Total>) {
    let &(page, minute) = timer.key();
    if let Some(Count { views }) = count.take() {
        out.emit(Total { minute, page, views });
    }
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
