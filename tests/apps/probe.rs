//! An app whose handler does what each row tells it to. It is put together by hand, without `main!`.

use std::process::ExitCode;

use flow_runtime::prelude::*;
use flow_runtime::{App, Counter, Handlers};

static ORDERS: Counter = Counter::new("orders");

#[derive(FlowRow)]
struct Order<'a> {
    id: &'a str,
    time: UnixTime,
    act: &'a str,
}

#[derive(FlowRow)]
struct Done<'a> {
    id: &'a str,
}

#[computation(id = "obey", spec = "probe.yson", optional)]
fn obey(order: Message<Order>, mut out: Output<Done>) -> Result<(), String> {
    ORDERS.increment();
    match order.act {
        "fail" => return Err(format!("{} was told to fail", order.id)),
        "panic" => panic!("{} was told to panic", order.id),
        "log" => {
            tracing::debug!(id = order.id, "a detail");
            tracing::info!(id = order.id, "some news");
            tracing::warn!(id = order.id, "a worry");
        }
        "add a fraction" => assert_eq!(order.time + std::time::Duration::from_millis(100), order.time),
        "hang" => {
            tracing::info!("hanging");
            loop {
                std::thread::park();
            }
        }
        _ => {}
    }
    out.emit(Done { id: order.id });
    Ok(())
}

#[derive(FlowRow)]
struct Line<'a> {
    line: &'a str,
}

#[derive(FlowRow)]
struct Reading<'a> {
    sensor: &'a str,
    value: i64,
}

/// This and the next two are used only with the spec of the tests of rejected rows.
#[computation(id = "parse", spec = false, optional)]
fn parse(record: Record<Line>, mut out: Output<Reading>) -> Result<(), Reject> {
    let (sensor, value) = record.line.split_once('=').ok_or("expected SENSOR=VALUE")?;
    out.emit(Reading { sensor, value: value.parse()? });
    Ok(())
}

#[computation(id = "positive", spec = false, optional)]
fn positive(
    reading: Message<Reading>,
    #[flow(stream = "kept")] mut out: Output<Reading>,
) -> Result<(), Reject> {
    if reading.value < 0 {
        return Err(Reject::new(format_args!("{} is negative", reading.value)));
    }
    out.emit(reading.into_inner());
    Ok(())
}

#[computation(id = "small", spec = false, optional)]
fn small(#[flow(stream = "kept")] reading: Message<Reading>) -> Result<(), Reject> {
    u32::try_from(reading.value)?;
    Ok(())
}

/// The spec has no such computation, so the app starts only if this is left out.
#[computation(id = "unlisted", spec = false)]
fn unlisted(_: Message<Order>) {}

#[computation(id = "misspelt", spec = false)]
fn misspelt(#[flow(stream = "raeding")] _: Message<Reading>) {}

#[derive(FlowRow)]
struct Stamp {
    #[flow(event_time, unit = "s")]
    at: i64,
}

#[computation(id = "stamp", spec = false)]
fn stamp(reading: Message<Reading>, mut out: Output<Stamp>) {
    out.emit(Stamp { at: reading.value });
}

#[derive(FlowRow, Default)]
struct Total {
    total: i64,
}

#[derive(FlowRow)]
struct Alarm {
    #[flow(event_time, unit = "s", out_of_order = "5s")]
    at: i64,
}

#[derive(serde::Deserialize)]
struct Limit {
    limit: i64,
}

#[computation(id = "sum", key = sensor, spec = false)]
fn sum(reading: Message<Reading>, limit: Params<Limit>, mut total: State<Total>, mut out: Output<Alarm>) {
    total.get_or_default().total += reading.value;
    if reading.value > limit.limit {
        out.emit(Alarm { at: reading.value });
    }
}

#[computation(id = "sum", key = line, spec = false)]
fn add_one(_: Message<Line>, mut total: State<Total>) {
    total.get_or_default().total += 1;
}

fn main() -> ExitCode {
    match std::env::var("PROBE_FROM_CODE").as_deref() {
        Ok("sum") => return App::from_code().handlers(Handlers::new().with(sum)).main(),
        Ok("joined") => return App::from_code().handlers(Handlers::new().with(sum).with(add_one)).main(),
        _ => {}
    }
    // This is what `main!` makes in a package that has no spec file, here the current directory.
    if std::env::var_os("PROBE_FROM_CODE").is_some() {
        return App::from_code()
            .built_in(".")
            .handlers(Handlers::new().with(parse).with(misspelt).with(stamp))
            .main();
    }
    App::new("probe.yson", include_str!("probe.yson"))
        .handlers(Handlers::new().with(obey).with(parse).with(positive).with(small))
        .main()
}
