//! A topic and how to reach it, as a URL or a spec says it. Both use the spec's names for parameters.

use std::collections::BTreeMap;
use std::fmt;

use flow_core::spec::{self, Spec};
use flow_core::yson::{self, Node};
use percent_encoding::percent_decode_str;

use super::options::{KafkaOptions, parse_topic_name};
use crate::connector::address::unknown_parameter;
use crate::error::Error;
use crate::setting::Setting;

/// What the id of a topic's partition starts with.
pub(super) const PARTITION_PREFIX: &str = "kafka:";

/// The default of the parameter `transactional_id_prefix`.
pub(super) const TRANSACTIONAL_ID_PREFIX: &str = "flow";

const CLIENT: &[&str] = &[
    "security_protocol",
    "sasl_mechanism",
    "sasl_username",
    "sasl_password_env",
    "sasl_password_file",
    "ssl_ca_location",
    "cluster_name",
    "metadata_timeout",
    "format",
    "schema_registry",
    "schema_registry_username",
    "schema_registry_password_env",
    "schema_registry_password_file",
    "schema_registry_ca_location",
];
const SOURCE: &[&str] = &[
    "group_id",
    "use_consumer_group_offset",
    "finite",
    "partition_filter",
    "max_buffer_bytes",
    "update_partition_count_period",
    "watermark_update_period",
];
const SINK: &[&str] = &[
    "key_column",
    "payload_column",
    "headers_column",
    "timestamp_column",
    "use_event_time",
    "subject",
    "delivery_guarantee",
    "transactional_id_prefix",
    "transaction_timeout",
    "set_aside",
];

const CLIENT_RESOURCE: &str = "KafkaClient";

/// A topic prints without its parameters, which may hold secrets.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Topic {
    /// `HOST:PORT`, or several between commas.
    pub(super) servers: String,
    pub(super) name: String,
    pub(super) parameters: BTreeMap<String, String>,
    /// These are passed to librdkafka as they are.
    pub(super) properties: BTreeMap<String, String>,
    /// Whether the spec declares it, so that a cluster's defaults apply.
    pub(super) declared: bool,
    pub(super) options: KafkaOptions,
}

impl Topic {
    /// From `kafka://HOST:PORT/TOPIC?KEY=VALUE&…`. No error repeats what may be a password.
    pub(crate) fn from_url(url: &str) -> Result<Self, Error> {
        let (address, query) = url.split_once('?').unwrap_or((url, ""));
        let usage_error = |reason: &str| Error::Usage(format!("{address}: {reason}"));
        let parts = address.strip_prefix("kafka://").and_then(|rest| rest.split_once('/'));
        // A password may itself hold a `/` or a `?`.
        if address.contains('@') || (parts.is_none() && query.contains('@')) {
            return Err(Error::Usage(
                "a Kafka address takes no user or password: add `?sasl_username=NAME`, and put the password in \
                 the environment variable KAFKA_SASL_PASSWORD"
                    .to_owned(),
            ));
        }
        let Some((servers, name)) = parts.filter(|(servers, name)| !servers.is_empty() && !name.is_empty())
        else {
            return Err(usage_error("expected kafka://HOST:PORT/TOPIC"));
        };
        let mut topic = Self::new(servers, name, false).map_err(|reason| usage_error(&reason))?;
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (key, value) =
                pair.split_once('=').ok_or_else(|| usage_error("expected KEY=VALUE after ? and &"))?;
            let known = [CLIENT, SOURCE, SINK].concat();
            let settings = if known.contains(&key) {
                &mut topic.parameters
            } else if key == "schema_registry_password" {
                return Err(usage_error(
                    "other users can read a command line, so a password is not taken there: set \
                     SCHEMA_REGISTRY_PASSWORD, or add `schema_registry_password_file=FILE`",
                ));
            } else if is_secret(key) {
                return Err(usage_error(&format!(
                    "other users can read a command line, so `{key}` is not taken there: set KAFKA_SASL_PASSWORD, \
                     add `sasl_password_file=FILE`, or put it in a {} file",
                    Setting::KafkaConfig
                )));
            } else if key.contains('.') || key == "partitioner" {
                &mut topic.properties
            } else {
                return Err(usage_error(&unknown_parameter(key, &known)));
            };
            if settings.insert(key.to_owned(), percent_decode_str(value).decode_utf8_lossy().into()).is_some()
            {
                return Err(usage_error(&format!("`{key}` is given twice")));
            }
        }
        Ok(topic)
    }

    /// The topic of a `TKafkaSource`; nothing for another class.
    pub(crate) fn of_source(spec: &Spec, source: &spec::Connector) -> Option<Result<Self, Error>> {
        (short_class_name(&source.class) == "TKafkaSource").then(|| {
            Self::from_spec(spec, &source.id, [&source.parameters, &source.dynamic_parameters], SOURCE)
        })
    }

    /// The topic of a `TKafkaSink` or a `TAtLeastOnceKafkaSink`; nothing for another class.
    pub(crate) fn of_sink(spec: &Spec, sink: &spec::Sink) -> Option<Result<Self, Error>> {
        let at_least_once = short_class_name(&sink.class) == "TAtLeastOnceKafkaSink";
        (at_least_once || short_class_name(&sink.class) == "TKafkaSink").then(|| {
            let mut topic = Self::from_spec(spec, &sink.id, [&sink.parameters, &sink.dynamic_parameters], SINK)?;
            if sink.parameters.get("message_id_header").is_some_and(|header| !header.is_entity()) {
                return Err(Error::Usage(format!(
                    "`{}` in the spec: the embedded engine does not implement `message_id_header`; remove it, \
                     or give the stream an {output}",
                    sink.id, output = Setting::Output)));
            }
            if at_least_once {
                topic.parameters.insert("delivery_guarantee".to_owned(), "at_least_once".to_owned());
            }
            Ok(topic)
        })
    }

    /// Takes the run's options. Refuses a sink's parameters on an input, and the reverse.
    pub(crate) fn prepare(&mut self, options: &KafkaOptions, is_input: bool) -> Result<(), Error> {
        self.options = options.clone();
        let (foreign, role) = if is_input { (SINK, "an output") } else { (SOURCE, "an input") };
        match foreign.iter().find(|key| self.parameters.contains_key(**key)) {
            Some(key) => Err(Error::Usage(format!("{self}: `{key}` is only for {role}; remove it"))),
            None => Ok(()),
        }
    }

    /// Whether a command line names one topic twice. A spec may close a loop on purpose.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.servers == other.servers && self.name == other.name && !(self.declared && other.declared)
    }

    /// Whether one stream's exactly-once outputs to the two would have one transactional id.
    pub(crate) fn shares_transactions(&self, other: &Self) -> bool {
        let id = |topic: &Self| {
            let parameter = |key| topic.parameters.get(key).map(String::as_str);
            let prefix = parameter("transactional_id_prefix").unwrap_or(TRANSACTIONAL_ID_PREFIX);
            (parameter("delivery_guarantee") != Some("at_least_once")).then(|| format!("{prefix}/{topic}"))
        };
        id(self).is_some() && id(self) == id(other)
    }

    fn from_spec(spec: &Spec, id: &str, sections: [&Node; 2], known: &[&str]) -> Result<Self, Error> {
        let usage_error = |reason: &str| Error::Usage(format!("`{id}` in the spec: {reason}"));
        let client = spec.resource(CLIENT_RESOURCE).map(|resource| &resource.parameters);
        let Some((client, servers)) =
            client.and_then(|client| Some((client, client.get("bootstrap_servers")?)))
        else {
            return Err(usage_error(&format!(
                "it needs a resource: add `{CLIENT_RESOURCE} = {{resource_class_name = \"NYT::NFlow::TKafkaClient\"; \
                 parameters = {{bootstrap_servers = \"HOST:PORT\"}}}}` to `resources`"
            )));
        };
        let servers = match servers.as_list() {
            Some(servers) => servers.iter().map(as_url_value).collect::<Vec<_>>().join(","),
            None => as_url_value(servers),
        };
        let name = sections[0].get("topic").and_then(Node::as_str);
        let name = name.ok_or_else(|| usage_error("add `topic = NAME` to its parameters"))?;
        let mut topic = Self::new(&servers, name, true).map_err(|reason| usage_error(&reason))?;
        for section in [client].into_iter().chain(sections) {
            for key in CLIENT.iter().chain(known) {
                let value = section.get(key).filter(|value| !value.is_entity());
                topic.parameters.extend(value.map(|value| ((*key).to_owned(), as_url_value(value))));
            }
        }
        let extra =
            client.get("extra_config").and_then(Node::as_map).into_iter().flat_map(|map| &map.entries);
        topic.properties.extend(extra.map(|entry| (entry.name().into_owned(), as_url_value(&entry.node))));
        Ok(topic)
    }

    fn new(servers: &str, name: &str, declared: bool) -> Result<Self, String> {
        // librdkafka would take a port that is no number for 0, and no address for this machine.
        let is_sound = |server: &str| match server.trim().rsplit_once(':') {
            Some((host, port)) if !port.ends_with(']') => !host.is_empty() && port.parse::<u16>().is_ok(),
            _ => !server.trim().is_empty(),
        };
        if !servers.split(',').all(is_sound) {
            return Err("expected brokers as HOST:PORT, with commas between them".to_owned());
        }
        Ok(Self { servers: servers.to_owned(), name: parse_topic_name(name)?, declared, ..Self::default() })
    }
}

impl fmt::Display for Topic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "kafka://{}/{}", self.servers, self.name)
    }
}

fn is_secret(key: &str) -> bool {
    ["password", "passphrase", "secret", "key.pem", "jaas"].iter().any(|word| key.contains(word))
}

fn short_class_name(class: &str) -> &str {
    class.rsplit("::").next().unwrap_or(class)
}

/// A value of the spec, as a URL would have it.
fn as_url_value(node: &Node) -> String {
    let scalar =
        || node.as_bool().map(|flag| flag.to_string()).or(node.as_u64().map(|number| number.to_string()));
    node.as_str().map(str::to_owned).or_else(scalar).unwrap_or_else(|| yson::to_text(node))
}

#[cfg(test)]
mod tests {
    use flow_core::spec::SpecSource;

    use super::*;

    fn pairs(settings: &BTreeMap<String, String>) -> Vec<String> {
        settings.iter().map(|(key, value)| format!("{key}={value}")).collect()
    }

    #[test]
    fn a_url_has_parameters_and_properties_and_prints_without_them() {
        let topic =
            Topic::from_url("kafka://a:1,[::1]:2/hits?sasl_username=me%26you@x&client.id=100%").unwrap();
        assert_eq!(topic.to_string(), "kafka://a:1,[::1]:2/hits");
        assert_eq!(pairs(&topic.parameters), ["sasl_username=me&you@x"]);
        assert_eq!(pairs(&topic.properties), ["client.id=100%"]);
    }

    #[test]
    fn a_wrong_url_is_refused_with_the_fix_and_without_its_password() {
        for (url, fix) in [
            ("kafka://host:1", "expected kafka://HOST:PORT/TOPIC"),
            ("kafka:///hits", "expected kafka://HOST:PORT/TOPIC"),
            ("kafka://host:port/hits", "HOST:PORT, with commas"),
            ("kafka://host:1,/hits", "HOST:PORT, with commas"),
            ("kafka://host:1/a/b", "letters, digits"),
            ("kafka://host:1/hits?groupid=g", "did you mean `group_id`?"),
            ("kafka://host:1/hits?finite=true&finite=false", "given twice"),
            ("kafka://host:1/hits?hunter2", "KEY=VALUE"),
            ("kafka://me:hunter2@host:1/hits", "KAFKA_SASL_PASSWORD"),
            ("kafka://me:hunter2?@host:1/hits", "KAFKA_SASL_PASSWORD"),
            ("kafka://host:1/hits?sasl.password=hunter2", "KAFKA_SASL_PASSWORD"),
            ("kafka://host:1/hits?sasl_password=hunter2", "KAFKA_SASL_PASSWORD"),
        ] {
            let message = Topic::from_url(url).unwrap_err().to_string();
            assert!(message.contains(fix) && !message.contains("hunter2"), "{url}: {message}");
        }
        let mut keyed = Topic::from_url("kafka://host:1/hits?key_column=id").unwrap();
        assert!(keyed.prepare(&KafkaOptions::default(), false).is_ok());
        assert!(
            keyed
                .prepare(&KafkaOptions::default(), true)
                .unwrap_err()
                .to_string()
                .contains("`key_column` is only for an output")
        );
    }

    fn spec(sink: &str, resources: &str) -> Spec {
        let text = format!(
            "{{spec = {{computations = {{copy = {{
                 computation_class_name = TSwiftPassthroughOrderedSourceComputation; output_stream_ids = [rows];
                 source_streams = {{input = {{source_class_name = \"NYT::NFlow::TKafkaSource\"; parameters = {{
                     topic = hits; group_id = readers; finite = %true; partition_filter = [[0; 2]];
                     max_buffer_bytes = 1024u}}}}}};
                 sinks = {{output = {{input_stream_ids = [rows]; {sink}}}}}}}}};
               resources = {{{resources}}}}}}}"
        );
        let (spec, diagnostics) = Spec::parse(&SpecSource::new("test", text));
        spec.unwrap_or_else(|| panic!("{diagnostics}"))
    }

    #[test]
    fn a_spec_gives_what_a_url_would() {
        let client =
            "KafkaClient = {resource_class_name = TKafkaClient; parameters = {bootstrap_servers = \"a:1\";
                      sasl_username = me; extra_config = {\"linger.ms\" = 20; \"check.crcs\" = %true}}}";
        let sink_of = |spec: &Spec| Topic::of_sink(spec, &spec.computations[0].sinks[0]);
        let whole = spec("sink_class_name = TAtLeastOnceKafkaSink; parameters = {topic = out}", client);
        let source = Topic::of_source(&whole, &whole.computations[0].sources[0]).unwrap().unwrap();
        assert_eq!(source.to_string(), "kafka://a:1/hits");
        assert_eq!(
            pairs(&source.parameters).join("&").replace(' ', ""),
            "finite=true&group_id=readers&max_buffer_bytes=1024&partition_filter=[[0;2]]&sasl_username=me"
        );
        assert_eq!(pairs(&source.properties), ["check.crcs=true", "linger.ms=20"]);
        let sink = sink_of(&whole).unwrap().unwrap();
        assert_eq!(pairs(&sink.parameters), ["delivery_guarantee=at_least_once", "sasl_username=me"]);

        assert!(sink_of(&spec("sink_class_name = TSyncQueueSink", client)).is_none());
        for (parameters, resources, fix) in [
            ("topic = out", "", "add `KafkaClient = "),
            ("", client, "add `topic = NAME`"),
            ("topic = out; message_id_header = id", client, "does not implement `message_id_header`"),
        ] {
            let spec =
                spec(&format!("sink_class_name = TKafkaSink; parameters = {{{parameters}}}"), resources);
            let message = sink_of(&spec).unwrap().unwrap_err().to_string();
            assert!(message.contains(fix), "{message}");
        }
    }
}
