//! A topic's parameters as typed values, and the librdkafka properties that they stand for.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;
use std::{env, fs};

use flow_core::names::list;
use flow_core::yson;
use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use serde::de::DeserializeOwned;

use super::topic::Topic;
use crate::error::Error;
use crate::format::WITHOUT_AVRO;
use crate::setting::Setting;

/// The properties that the guarantees rest on, each with what to do instead.
const OWNED: &[(&str, &str)] = &[
    ("group.id", "use the parameter `group_id`"),
    ("transactional.id", "use the parameter `transactional_id_prefix`"),
    ("transaction.timeout.ms", "use the parameter `transaction_timeout`"),
    ("queued.max.messages.kbytes", "use the parameter `max_buffer_bytes`"),
    ("auto.offset.reset", "reading starts at the stored offset or the earliest record"),
    ("enable.auto.commit", "offsets are committed after each checkpoint"),
    ("enable.auto.offset.store", "offsets are committed after each checkpoint"),
    ("enable.partition.eof", "remove it"),
    ("delivery.report.only.error", "remove it"),
    ("allow.auto.create.topics", "create the topic first"),
];

/// librdkafka's other names for properties, each with the one that is used here.
const ALIASES: &[(&str, &str)] = &[
    ("compression.type", "compression.codec"),
    ("delivery.timeout.ms", "message.timeout.ms"),
    ("fetch.message.max.bytes", "max.partition.fetch.bytes"),
    ("max.in.flight.requests.per.connection", "max.in.flight"),
    ("message.send.max.retries", "retries"),
    ("metadata.broker.list", "bootstrap.servers"),
    ("queue.buffering.max.ms", "linger.ms"),
    ("request.required.acks", "acks"),
    ("sasl.mechanisms", "sasl.mechanism"),
];

const DEFAULT_PASSWORD_VARIABLE: &str = "KAFKA_SASL_PASSWORD";

impl Topic {
    pub(super) fn text(&self, key: &str) -> Option<&str> {
        self.parameters.get(key).map(String::as_str).filter(|text| !text.is_empty())
    }

    pub(super) fn choice(&self, key: &str, choices: &[&str]) -> Result<Option<&str>, Error> {
        match self.text(key) {
            Some(text) if !choices.contains(&text) => {
                Err(self.invalid(key, &format!("one of {}", list(choices))))
            }
            text => Ok(text),
        }
    }

    /// The format of values, if it is given. A schema registry implies Avro.
    pub(super) fn format(&self, choices: &[&str]) -> Result<Option<&str>, Error> {
        match self.choice("format", choices)?.or(self.text("schema_registry").map(|_| "avro")) {
            Some("avro") if !cfg!(feature = "avro") => Err(self.usage_error(WITHOUT_AVRO)),
            format => Ok(format),
        }
    }

    pub(super) fn flag(&self, key: &str) -> Result<Option<bool>, Error> {
        Ok(self.choice(key, &["true", "false"])?.map(|text| text == "true"))
    }

    pub(super) fn duration(&self, key: &str, default: Duration) -> Result<Duration, Error> {
        let Some(text) = self.text(key) else { return Ok(default) };
        let duration = text.parse().map(Duration::from_millis).ok().or_else(|| yson::duration::parse(text));
        // librdkafka counts milliseconds in 32 bits.
        let in_range = |duration: &Duration| (1..=i32::MAX as u128).contains(&duration.as_millis());
        duration.filter(in_range).ok_or_else(|| self.invalid(key, "a time, such as 500ms or 10s"))
    }

    /// A parameter that is spelled in YSON.
    pub(super) fn value<T: DeserializeOwned>(&self, key: &str, expected: &str) -> Result<Option<T>, Error> {
        let read = |text: &str| yson::from_node(&yson::parse(text.as_bytes())?);
        self.text(key).map(read).transpose().map_err(|_| self.invalid(key, expected))
    }

    /// How long the brokers have to answer a question.
    pub(super) fn request_timeout(&self) -> Result<Duration, Error> {
        self.duration("metadata_timeout", Duration::from_secs(5))
    }

    fn invalid(&self, key: &str, expected: &str) -> Error {
        self.usage_error(format!("`{key}` is {:?}; expected {expected}", self.text(key).unwrap_or_default()))
    }

    pub(super) fn usage_error(&self, reason: impl std::fmt::Display) -> Error {
        Error::Usage(format!("{self}: {reason}"))
    }

    pub(super) fn failure(&self, reason: impl std::fmt::Display) -> Error {
        Error::connector(self, format!("{self}: {reason}"))
    }
}

/// What every client of one topic is configured with. It holds passwords, so it does not print.
#[derive(Clone)]
pub(super) struct ClientProperties(BTreeMap<String, String>);

impl ClientProperties {
    /// The topic's own settings win over the file's.
    pub(super) fn new(topic: &Topic) -> Result<Self, Error> {
        let of_file = topic.options.config.as_deref().map(read_properties).transpose()?.unwrap_or_default();
        let mut all = BTreeMap::new();
        for (key, value) in of_file.into_iter().chain(topic.properties.clone()) {
            all.insert(usual_name(&key).to_owned(), value);
        }
        if let Some((key, instead)) = OWNED.iter().find(|(key, _)| all.contains_key(*key)) {
            let see = if *key == "auto.offset.reset" {
                format!("; see {}", Setting::KafkaReset)
            } else {
                String::new()
            };
            return Err(topic.usage_error(format!("the property `{key}` cannot be set: {instead}{see}")));
        }
        if all.get("acks").is_some_and(|acks| acks.parse() == Ok(0)) {
            return Err(topic.usage_error("with `acks=0` a lost row would go unnoticed; remove it"));
        }
        if all.get("isolation.level").is_some_and(|level| !level.eq_ignore_ascii_case("read_committed")) {
            return Err(
                topic.usage_error("only committed records are read; remove the property `isolation.level`")
            );
        }
        // A provider's file lists its brokers, but those of the place are the ones that messages name.
        all.insert("bootstrap.servers".to_owned(), topic.servers.clone());
        for key in ["security_protocol", "sasl_mechanism", "sasl_username", "ssl_ca_location"] {
            all.extend(topic.text(key).map(|value| (key.replace('_', "."), value.to_owned())));
        }
        add_login(topic, &mut all)?;
        let needs_tls = |(key, value): (&String, &String)| {
            let value = value.to_ascii_lowercase();
            key.starts_with("ssl.")
                || (key == "security.protocol" && value.ends_with("ssl"))
                || (key == "sasl.mechanism" && value.starts_with("scram"))
        };
        if !cfg!(feature = "kafka-tls") && all.iter().any(needs_tls) {
            return Err(topic.usage_error(
                "this program was built without TLS and SCRAM; build it with `--features flow-runtime/kafka-tls`",
            ));
        }
        let properties = Self(all);
        properties
            .config(&[], &[])
            .create_native_config()
            .map_err(|error| topic.usage_error(describe_refusal(error)))?;
        Ok(properties)
    }

    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub(super) fn number(&self, key: &str) -> Option<usize> {
        self.get(key)?.parse().ok()
    }

    pub(super) fn set_default(&mut self, key: &str, value: impl ToString) {
        self.0.entry(key.to_owned()).or_insert_with(|| value.to_string());
    }

    /// These properties, which win over `defaults` and lose to `fixed`.
    pub(super) fn config(&self, defaults: &[(&str, &str)], fixed: &[(&str, &str)]) -> ClientConfig {
        let common = [
            ("client.id", "flow"),
            ("reconnect.backoff.max.ms", "3000"),
            ("allow.auto.create.topics", "false"),
        ];
        let own = self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let all = common.iter().chain(defaults).copied().chain(own).chain(fixed.iter().copied());
        let mut config: ClientConfig = all.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
        config.set_log_level(rdkafka::config::RDKafkaLogLevel::Debug);
        config
    }
}

/// Under two names, a property would get past a refusal, and either value might win.
fn usual_name(key: &str) -> &str {
    // Any property of topics may have this prefix, but a few of the client's own start with it too.
    let is_of_topics = |rest: &&str| !rest.starts_with("metadata.") && *rest != "blacklist";
    let key = key.strip_prefix("topic.").filter(is_of_topics).unwrap_or(key);
    ALIASES.iter().find(|(alias, _)| *alias == key).map_or(key, |(_, name)| name)
}

/// rdkafka's own text repeats the value, which may be a password under a misspelt key.
pub(super) fn describe_refusal(error: KafkaError) -> String {
    match error {
        KafkaError::ClientConfig(_, reason, key, _) => format!("the property `{key}` is refused: {reason}"),
        KafkaError::ClientCreation(reason) => format!("the client's properties are refused: {reason}"),
        _ => "the client's properties are refused".to_owned(),
    }
}

fn add_login(topic: &Topic, all: &mut BTreeMap<String, String>) -> Result<(), Error> {
    let uses_sasl =
        all.get("security.protocol").is_some_and(|it| it.to_ascii_lowercase().starts_with("sasl"));
    match (all.contains_key("sasl.username"), uses_sasl) {
        (true, true) => _ = all.entry("sasl.mechanism".to_owned()).or_insert_with(|| "PLAIN".to_owned()),
        // librdkafka would connect without logging in.
        (true, false) => {
            return Err(
                topic.usage_error("a user name needs `security_protocol=SASL_SSL`, or SASL_PLAINTEXT")
            );
        }
        // librdkafka would ask for Kerberos, which is not built.
        (false, true) if !all.contains_key("sasl.mechanism") => {
            return Err(topic.usage_error("SASL needs a user name; add `sasl_username`"));
        }
        (false, _) => return Ok(()),
    }
    let password = match (topic.text("sasl_password_file").map(Path::new), topic.text("sasl_password_env")) {
        (Some(file), _) => {
            let text = fs::read_to_string(file).map_err(Error::io("read the Kafka password from", file))?;
            text.trim_end_matches(['\r', '\n']).to_owned()
        }
        (None, None) if all.contains_key("sasl.password") => return Ok(()),
        (None, variable) => {
            let variable = variable.unwrap_or(DEFAULT_PASSWORD_VARIABLE);
            env::var(variable).map_err(|_| {
                topic.usage_error(format!(
                    "there is no password: set {variable}, or add `sasl_password_file=FILE`"
                ))
            })?
        }
    };
    all.insert("sasl.password".to_owned(), password);
    Ok(())
}

fn read_properties(path: &Path) -> Result<BTreeMap<String, String>, Error> {
    let text = fs::read_to_string(path).map_err(Error::io("read", path))?;
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..);
    let property = |(line, number): (&str, usize)| match line.split_once('=') {
        Some((key, value)) if !key.trim().contains([' ', ':']) => {
            Ok((key.trim().to_owned(), value.trim().to_owned()))
        }
        _ => Err(Error::Usage(format!("{}, line {number}: expected KEY=VALUE", path.display()))),
    };
    lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')).map(property).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn properties(query: &str, file: &str) -> Result<ClientProperties, String> {
        let directory = tempfile::tempdir().unwrap();
        let (config, password) = (directory.path().join("config"), directory.path().join("password"));
        fs::write(&config, file).unwrap();
        fs::write(&password, "hunter2\n").unwrap();
        let url = format!("kafka://host:1/hits?{query}").replace("FILE", password.to_str().unwrap());
        let mut topic = Topic::from_url(&url).unwrap();
        topic.options.config = Some(config);
        ClientProperties::new(&topic).map_err(|error| error.to_string())
    }

    #[test]
    fn the_place_wins_over_the_file_and_the_file_over_defaults() {
        let query = "security_protocol=SASL_PLAINTEXT&sasl_username=me&sasl_password_file=FILE&linger.ms=7";
        let file = "# ours\nbootstrap.servers=other:2\n linger.ms = 5\nclient.id=a=b\n";
        let config = properties(query, file).unwrap().config(&[], &[]);
        let keys = ["bootstrap.servers", "linger.ms", "client.id", "sasl.mechanism", "sasl.password"];
        assert_eq!(keys.map(|key| config.get(key).unwrap()), ["host:1", "7", "a=b", "PLAIN", "hunter2"]);
    }

    #[test]
    fn the_place_wins_under_any_name_of_a_property() {
        let query = "security_protocol=SASL_PLAINTEXT&sasl_mechanism=PLAIN&sasl_username=me&sasl_password_file=FILE\
                     &request.required.acks=1";
        let file = "sasl.mechanisms=GSSAPI\ntopic.acks=0\nmetadata.broker.list=other:2\n\
                    topic.metadata.refresh.sparse=false\nisolation.level=read_committed";
        let properties = properties(query, file).unwrap();
        let keys = ["sasl.mechanism", "acks", "bootstrap.servers", "topic.metadata.refresh.sparse"];
        assert_eq!(keys.map(|key| properties.get(key).unwrap()), ["PLAIN", "1", "host:1", "false"]);
        assert_eq!(
            ["sasl.mechanisms", "topic.acks", "metadata.broker.list"].map(|key| properties.get(key)),
            [None; 3]
        );
    }

    #[test]
    fn wrong_properties_are_refused_by_name_and_passwords_stay_unprinted() {
        let login = "security_protocol=SASL_PLAINTEXT&sasl_username=me&sasl_password_env=FLOW_UNSET_PASSWORD";
        for (query, file, fix) in [
            ("group.id=g", "", "use the parameter `group_id`"),
            ("", "acks=0", "would go unnoticed"),
            ("topic.request.required.acks=0", "", "would go unnoticed"),
            ("topic.auto.offset.reset=latest", "", "`auto.offset.reset` cannot be set"),
            ("", "isolation.level=read_uncommitted", "remove the property `isolation.level`"),
            ("security_protocol=SASL_PLAINTEXT", "", "add `sasl_username`"),
            ("sasl_username=me", "", "needs `security_protocol=SASL_SSL`"),
            (login, "", "set FLOW_UNSET_PASSWORD"),
            ("", "sasl.pasword=hunter2", "`sasl.pasword` is refused"),
            ("", "\nsasl.password hunter2=", "line 2: expected KEY=VALUE"),
        ] {
            let message = properties(query, file).err().unwrap();
            assert!(message.contains(fix) && !message.contains("hunter2"), "{message}");
        }
        let tls = properties("security_protocol=SSL", "").err();
        assert_eq!(tls.is_some_and(|message| message.contains("kafka-tls")), !cfg!(feature = "kafka-tls"));
    }
}
