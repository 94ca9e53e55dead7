//! Serves handlers' counters and the counts of late rows to the worker, which passes them on with its own metrics.
//!
//! The worker reads the answer as Solomon's binary format, *spack*, whatever its content type. It asks for compression,
//! but follows what the body's header says.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Mutex;

use bytes::Bytes;
use flow_core::yson::Node;
use http_body_util::Full;
use hyper::{Response, StatusCode};
use prost::encoding::encode_varint;

use crate::counter;
use crate::error::Error;
use crate::server::{Server, http};
use crate::system::{lock, spawn};

/// "SP", version 1.1, a header of 24 bytes, times in seconds, and no compression.
const SPACK_START: [u8; 8] = [b'S', b'P', 1, 1, 24, 0, 0, 0];
/// A count that only grows, which Solomon calls a rate, with one value and no time; and then no flags.
const SPACK_COUNTER: [u8; 2] = [3 << 2 | 1, 0];

/// By computation and stream, the rows that missed their windows or their turn.
pub(super) static LATE_ROWS: Mutex<BTreeMap<(String, String), u64>> = Mutex::new(BTreeMap::new());

/// A counter's own labels, which include its `sensor`, and its value.
type Metric<'a> = (Vec<(&'a str, &'a str)>, u64);

/// Warns of a stream's first late rows, since without a `Late` handler they leave no other trace.
pub(super) fn count_late(computation: &str, stream: &str, rows: usize) {
    if rows == 0 {
        return;
    }
    *lock(&LATE_ROWS).entry((computation.to_owned(), stream.to_owned())).or_insert_with(|| {
        tracing::warn!(
            "rows of `{stream}` come too late for `{computation}`, so only a `Late` handler gets them; the metric \
             `flow_stream_late_rows_total` counts them, and a larger `out_of_order` on the input would wait for them"
        );
        0
    }) += rows as u64;
}

#[derive(Clone)]
pub(super) struct Monitoring {
    port: u16,
    labels: BTreeMap<String, String>,
}

impl Monitoring {
    /// Reads the companion's config. Gives `None` if the worker collects nothing.
    pub fn read(config: &Node) -> Option<Self> {
        let port = u16::try_from(config.get("monitoring_port")?.as_u64()?).ok().filter(|&port| port != 0)?;
        let is_enabled = config.at(&["monitoring", "enable"]).and_then(Node::as_bool).unwrap_or(true);
        let tags = config.at(&["monitoring", "instance_tags"]).into_iter().flat_map(Node::entries);
        let tags = tags.map(|tag| (tag.name(), tag.node.as_str()));
        let own = [
            ("flow_process".into(), Some("companion")),
            ("pipeline_cluster".into(), config.get("cluster_url").and_then(Node::as_str)),
            ("pipeline_path".into(), config.get("pipeline_path").and_then(Node::as_str)),
        ];
        let labels = tags.chain(own).filter_map(|(name, value)| Some((name.into_owned(), value?.to_owned())));
        is_enabled.then(|| Self { port, labels: labels.collect() })
    }

    fn respond(&self, path: &str) -> Response<Full<Bytes>> {
        if path != "/metrics" {
            return http::text(StatusCode::NOT_FOUND, "the only page is /metrics").map(Full::from);
        }
        let body = self.spack(&metrics(&counter::totals(), &lock(&LATE_ROWS)));
        http::response(StatusCode::OK, "application/x-solomon-spack", body.into())
    }

    /// Labels are positions in two pools of strings. Each counter has all of its own, since the worker would put common
    /// labels on its own metrics too.
    fn spack(&self, counters: &[Metric<'_>]) -> Vec<u8> {
        let (mut pools, mut pooled, mut metrics) = ([Vec::new(), Vec::new()], 0, Vec::new());
        for (own, total) in counters {
            let mut labels = self.labels.clone();
            labels.extend(own.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())));
            labels.retain(|_, value| !value.is_empty());
            metrics.extend(SPACK_COUNTER);
            encode_varint(labels.len() as u64, &mut metrics);
            for (name, value) in labels {
                for (pool, text) in pools.iter_mut().zip([name, value]) {
                    // A zero byte ends a string.
                    pool.extend(text.replace('\0', r"\0").bytes().chain([0]));
                    encode_varint(pooled, &mut metrics);
                }
                pooled += 1;
            }
            metrics.extend(total.to_le_bytes());
        }
        let [names, values] = pools;
        let sizes = [names.len(), values.len(), counters.len(), counters.len()];
        let sizes = sizes.map(|size| (size as u32).to_le_bytes());
        let no_common_time_or_labels = [0; 5];
        [&SPACK_START, sizes.as_flattened(), &names, &values, &no_common_time_or_labels, &metrics].concat()
    }
}

fn metrics<'a>(
    counters: &BTreeMap<&'a str, u64>,
    late: &'a BTreeMap<(String, String), u64>,
) -> Vec<Metric<'a>> {
    let counters = counters
        .iter()
        .map(|(&name, &total)| (vec![("sensor", "flow_counter_total"), ("name", name)], total));
    let late = late.iter().map(|((computation, stream), &rows)| {
        let sensor = ("sensor", "flow_stream_late_rows_total");
        (vec![sensor, ("computation", computation.as_str()), ("stream", stream.as_str())], rows)
    });
    counters.chain(late).collect()
}

/// The worker calls `localhost`, which is IPv6 or IPv4 as its resolver is set, so this listens on both. A pipeline is
/// worth running even if neither can be had.
pub(super) fn serve(monitoring: &Monitoring) -> Result<(), Error> {
    for host in [IpAddr::from(Ipv6Addr::LOCALHOST), Ipv4Addr::LOCALHOST.into()] {
        let (port, monitoring) = (monitoring.port, monitoring.clone());
        match Server::bind((host, port)) {
            Ok(server) => {
                tracing::info!("metrics are at http://{}/metrics", server.address);
                spawn("flow-metrics", move || {
                    http::serve(server, std::future::pending::<()>(), move |path| monitoring.respond(path))
                })?;
            }
            Err(error) => tracing::warn!("cannot serve metrics on port {port} of {host}: {error}"),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(config: &str) -> Option<Monitoring> {
        Monitoring::read(&flow_core::yson::parse(config.as_bytes()).unwrap())
    }

    #[test]
    fn the_worker_decides_whether_metrics_are_served() {
        for off in ["{}", "{monitoring_port = 0}", "{monitoring_port = 1; monitoring = {enable = %false}}"] {
            assert!(read(off).is_none(), "{off}");
        }
    }

    #[test]
    fn each_counter_has_its_own_labels() {
        let tags = "instance_tags = {dc = a; flow_process = worker}";
        let monitoring =
            read(&format!("{{monitoring_port = 1; cluster_url = \"\"; monitoring = {{{tags}}}}}"));
        let expected = [
            &b"SP\x01\x01\x18\0\0\0\x38\0\0\0\x45\0\0\0\x02\0\0\0\x02\0\0\0"[..],
            &b"dc\0flow_process\0name\0sensor\0".repeat(2),
            b"a\0companion\0x\0flow_counter_total\0a\0companion\0y\\0z\0flow_counter_total\0",
            &[0, 0, 0, 0, 0],
            &[0x0D, 0, 4, 0, 0, 1, 1, 2, 2, 3, 3, 7, 0, 0, 0, 0, 0, 0, 0],
            &[0x0D, 0, 4, 4, 4, 5, 5, 6, 6, 7, 7, 0, 1, 0, 0, 0, 0, 0, 0],
        ];
        let (counters, late) = ([("x", 7), ("y\0z", 256)].into(), BTreeMap::new());
        assert_eq!(monitoring.unwrap().spack(&metrics(&counters, &late)), expected.concat());
    }

    #[test]
    fn late_rows_are_served_by_computation_and_stream() {
        count_late("served", "orders", 2);
        let page = read("{monitoring_port = 1}").unwrap().respond("/metrics");
        let labels = r"served\0companion\0flow_stream_late_rows_total\0orders\0";
        assert!(format!("{:?}", page.body()).contains(labels), "{page:?}");
    }
}
