//! Reads an sshd log, and gives each client's sessions and an alert on five failed logins in a minute:
//! `cargo run -- run --input log=lines:data/auth.log --output session=sessions.csv --output alert=- --rejects bad.csv`

mod syslog;

use std::time::Duration;

use flow_runtime::aggregate::{Count, Sum};
use flow_runtime::prelude::*;

const GAP: Duration = Duration::from_secs(600);
const ALERT_AT: usize = 5;

#[derive(FlowRow)]
struct Log<'a> {
    line: &'a str,
}

#[derive(FlowRow)]
struct Event<'a> {
    #[flow(event_time, out_of_order = "5s")]
    time: UnixTime,
    client: &'a str,
    failures: u16,
    is_login: bool,
}

#[computation(id = "parse")]
fn parse(log: Record<Log>, epoch: Epoch, mut out: Output<Event>) -> Result<(), Reject> {
    let line = syslog::parse(log.line, epoch.now())?;
    let client = line.client();
    let event = Event {
        time: line.time,
        client: client.unwrap_or_default(),
        failures: line.failures(),
        is_login: line.message.starts_with("Accepted "),
    };
    // A line about no client still shows that time has passed.
    out.emit_with(event, EmitOptions::new().distribute(client.is_some()));
    Ok(())
}

#[derive(FlowRow, Default, Merge)]
struct Activity {
    lines: Count,
    failures: Sum<u64>,
    logins: Sum<u64>,
}

#[derive(FlowRow)]
struct Session<'a> {
    client: &'a str,
    first: Timestamp,
    last: Timestamp,
    #[flow(flatten)]
    activity: Activity,
}

#[computation(id = "sessions", key = client, session = "10m")]
fn on_event(event: Message<Event>, mut activity: Window<Activity>) {
    activity.lines.add();
    activity.failures.add(event.failures.into());
    activity.logins.add(event.is_login.into());
}

#[computation(id = "sessions")]
fn on_session(session: Closed<&str, Activity>, mut out: Output<Session>) {
    let (client, first, last) = (*session.key(), session.start(), session.end() - GAP);
    out.emit(Session { client, first, last, activity: session.into_inner() });
}

#[derive(FlowRow)]
struct Failure<'a> {
    time: UnixTime,
    client: &'a str,
}

#[derive(FlowRow)]
struct Alert<'a> {
    time: Timestamp,
    client: &'a str,
}

#[computation(id = "failures")]
fn find_failures(event: Message<Event>, mut out: Output<Failure>) {
    // More than these in one second would change no alert.
    for _ in 0..usize::from(event.failures).min(ALERT_AT) {
        out.emit(Failure { time: event.time, client: event.client });
    }
}

#[computation(id = "alerts", key = client, sliding = "1m", every = "1s")]
fn on_failure(failure: Message<Failure>, mut times: Window<Vec<UnixTime>>) {
    times.push(failure.time);
}

/// The alert comes in the second of the fifth failure, and not again for the sixth.
#[computation(id = "alerts")]
fn on_minute(times: Closed<&str, Vec<UnixTime>>, mut out: Output<Alert>) {
    let last_second = times.end() - Duration::from_secs(1);
    if times.get(ALERT_AT - 1) == Some(&last_second.into()) {
        out.emit(Alert { time: last_second, client: times.key() });
    }
}

flow_runtime::main!();
