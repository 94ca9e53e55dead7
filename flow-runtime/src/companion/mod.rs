//! The host for a YTsaurus Flow cluster.
//!
//! As the *launcher* the program completes its config and hands it to `flow_server`. As the *companion* it is
//! a gRPC server that each of the cluster's workers starts. The worker owns all that is durable: a request
//! brings a batch with the states of its keys, and the response takes back rows, timers and changed states.
//! Requests may be repeated, so nothing but a job's configuration outlives a call.

mod batch;
mod clock;
mod columns;
mod grpc;
mod inputs;
mod job;
pub(crate) mod launch;
mod metrics;
mod resources;
mod role;
mod service;
mod state;
pub(crate) mod tables;
#[cfg(test)]
mod tests;
mod wire;

pub(crate) use self::role::CompanionConfig;
use self::service::Service;
use crate::error::Error;
use crate::operator::Handlers;
use crate::server::Server;

/// Serves a worker until the process is killed, which is how a worker stops its companion.
pub(crate) fn serve(config: CompanionConfig, handlers: Handlers) -> Result<(), Error> {
    let address = config.address;
    let failed = |error| Error::Failed(format!("cannot serve on {address}: {error}"));
    let server = Server::bind(address).map_err(failed)?;
    tracing::info!("serving a Flow worker on {}", server.address);
    if let Some(monitoring) = config.monitoring {
        metrics::serve(&monitoring)?;
    }
    grpc::serve(server, Service::new(handlers))
}
