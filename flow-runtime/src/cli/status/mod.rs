//! `--listen`: a read-only view of a run, over HTTP. It shows counts, times and names, and never a row.

mod graph;
mod http;
mod layout;
mod markup;
mod metrics;
mod page;
mod rates;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::str::FromStr;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use flow_core::spec::Spec;

use self::graph::Graph;
use self::http::Response;
use self::rates::{History, Rates};
use super::{args, human, progress, spawn};
use crate::counter;
use crate::engine::{Monitor, Report};
use crate::error::Error;

const BETWEEN_SAMPLES: Duration = Duration::from_secs(1);

/// `HOST:PORT`.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Address(String);

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (host, port) = text.rsplit_once(':').unwrap_or(("127.0.0.1", text));
        match port.parse::<u16>() {
            Ok(_) if host.is_empty() => {
                Err("write PORT for this machine alone, or 0.0.0.0:PORT for anyone who can reach it")
            }
            Ok(port) if !host.contains('/') => Ok(Self(format!("{host}:{port}"))),
            _ => Err("expected PORT or HOST:PORT, such as 9090 or 0.0.0.0:9090"),
        }
    }
}

/// A run at one moment.
struct View {
    program: String,
    report: Report,
    rates: Rates,
    counters: BTreeMap<&'static str, u64>,
    /// Unix seconds, as is `now`.
    started_at: u64,
    now: u64,
}

struct Site {
    graph: Graph,
    monitor: Arc<Monitor>,
    history: Mutex<History>,
    started_at: u64,
}

/// Serves from threads of its own until the process ends.
pub(super) fn serve(Address(address): &Address, spec: &Spec, monitor: Arc<Monitor>) -> Result<(), Error> {
    let failed = |error| {
        Error::Failed(format!("cannot listen on {address}: {error}; `--listen 0` takes any free port"))
    };
    let listener = TcpListener::bind(address).map_err(failed)?;
    let bound = listener.local_addr().map_err(failed)?;
    let graph = Graph::new(spec);
    let site = Arc::new(Site { graph, monitor, history: Mutex::default(), started_at: human::now() });
    let sampled = site.clone();
    spawn("flow-rates", move || sampled.keep_sampling())?;
    spawn("flow-listen", move || http::serve(&listener, |path| site.respond(path)))?;
    tracing::info!("the status page is at http://{bound}/");
    Ok(())
}

impl Site {
    fn keep_sampling(&self) {
        loop {
            let report = self.monitor.report();
            self.history.lock().unwrap_or_else(PoisonError::into_inner).add(Instant::now(), report);
            thread::sleep(BETWEEN_SAMPLES);
        }
    }

    fn respond(&self, path: &str) -> Response {
        match path {
            "/" => Response::ok("text/html; charset=utf-8", page::render(&self.graph, &self.view())),
            "/metrics" => Response::ok(metrics::CONTENT_TYPE, metrics::render(&self.view())),
            "/healthz" => health(&self.monitor.report()),
            _ => Response::text("404 Not Found", "the pages are /, /metrics and /healthz"),
        }
    }

    fn view(&self) -> View {
        let report = self.monitor.report();
        let history = self.history.lock().unwrap_or_else(PoisonError::into_inner);
        View {
            program: args::program_name(),
            rates: history.rates(Instant::now(), &report),
            report,
            counters: counter::totals(),
            started_at: self.started_at,
            now: human::now(),
        }
    }
}

fn health(report: &Report) -> Response {
    let troubles: Vec<_> = progress::troubles(report).map(|(who, what)| format!("{who}: {what}")).collect();
    match troubles.is_empty() {
        true => Response::text("200 OK", "ok"),
        false => Response::text("503 Service Unavailable", &troubles.join("\n")),
    }
}
