//! `--listen`: a read-only view of a run, over HTTP. It shows counts, times and names, and never a row.

mod graph;
mod layout;
mod markup;
mod metrics;
mod page;
#[cfg(test)]
mod tests;
mod view;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use flow_core::spec::Spec;
use hyper::{Response, StatusCode};
use tokio::sync::Notify;
use tokio::time::timeout;

use self::graph::GraphPicture;
use self::view::{ReportHistory, StatusView};
use crate::counter;
use crate::engine::{Monitor, Report};
use crate::error::Error;
use crate::server::{Server, http};
use crate::setting::Setting;
use crate::system::{lock, spawn, unix_now};

const BETWEEN_SAMPLES: Duration = Duration::from_secs(1);

/// `HOST:PORT`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Address(String);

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

struct StatusSite {
    program: String,
    graph: GraphPicture,
    monitor: Arc<Monitor>,
    history: Mutex<ReportHistory>,
    started_at: u64,
}

/// Serves from a thread of its own. Dropping it frees the port.
pub(crate) struct StatusServer {
    pub address: SocketAddr,
    end: Arc<Notify>,
    thread: Option<JoinHandle<()>>,
}

/// With no title, the page has the name of the program's file.
pub(crate) fn serve(
    Address(address): &Address,
    title: Option<String>,
    spec: &Spec,
    monitor: Arc<Monitor>,
) -> Result<StatusServer, Error> {
    let server = Server::bind(address).map_err(|error| {
        let any_port = Setting::Listen.given(&["0"]);
        let message = format!("cannot listen on {address}: {error}; `{any_port}` takes any free port");
        Error::connector(address, message)
    })?;
    let (address, graph, program) =
        (server.address, GraphPicture::new(spec), title.unwrap_or_else(program_file));
    let site =
        Arc::new(StatusSite { program, graph, monitor, history: Mutex::default(), started_at: unix_now() });
    let (end, sampled) = (Arc::new(Notify::new()), site.clone());
    let sampling = sampled.sample_until(end.clone());
    let thread = spawn("flow-listen", move || http::serve(server, sampling, move |path| site.respond(path)))?;
    tracing::info!("the status page is at http://{address}/");
    Ok(StatusServer { address, end, thread: Some(thread) })
}

pub(crate) fn program_file() -> String {
    let path = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    path.file_name().map_or("app".into(), |name| name.to_string_lossy()).into_owned()
}

impl Drop for StatusServer {
    fn drop(&mut self) {
        self.end.notify_one();
        drop(self.thread.take().map(JoinHandle::join));
    }
}

impl StatusSite {
    async fn sample_until(self: Arc<Self>, end: Arc<Notify>) {
        loop {
            let report = self.monitor.report();
            lock(&self.history).add(Instant::now(), report);
            if timeout(BETWEEN_SAMPLES, end.notified()).await.is_ok() {
                return;
            }
        }
    }

    fn respond(&self, path: &str) -> Response<String> {
        match path {
            "/" => http::response(
                StatusCode::OK,
                "text/html; charset=utf-8",
                page::render(&self.graph, &self.view()),
            ),
            "/metrics" => {
                http::response(StatusCode::OK, metrics::CONTENT_TYPE, metrics::render(&self.view()))
            }
            "/healthz" => health(&self.monitor.report()),
            _ => http::text(StatusCode::NOT_FOUND, "the pages are /, /metrics and /healthz"),
        }
    }

    fn view(&self) -> StatusView {
        let report = self.monitor.report();
        let history = lock(&self.history);
        StatusView {
            program: self.program.clone(),
            rates: history.rates(Instant::now(), &report),
            report,
            counters: counter::totals(),
            started_at: self.started_at,
            now: unix_now(),
        }
    }
}

fn health(report: &Report) -> Response<String> {
    let troubles: Vec<_> = report.retrying().map(|(who, what)| format!("{who}: {what}")).collect();
    match troubles.is_empty() {
        true => http::text(StatusCode::OK, "ok"),
        false => http::text(StatusCode::SERVICE_UNAVAILABLE, &troubles.join("\n")),
    }
}
