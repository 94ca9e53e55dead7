//! A client of Schema Registry's REST interface.

use std::path::Path;
use std::time::Duration;
use std::{env, fs, thread};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use ureq::Agent;
use ureq::http::{Request, Uri};

use super::client::OutageStatus;
use super::topic::Topic;
use crate::error::Error;

const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";
const DEFAULT_PASSWORD_VARIABLE: &str = "SCHEMA_REGISTRY_PASSWORD";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
const MAX_REFERENCES: usize = 1000;
/// The registry's own codes for a subject, a version and a schema that it does not have.
const NOT_FOUND: [u32; 3] = [40401, 40402, 40403];

/// It holds a password, so it does not print.
pub(super) struct Registry {
    url: String,
    authorization: Option<String>,
    agent: Agent,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) enum RegistryError {
    /// It gave no answer, or one that says to come back later.
    Down(String),
    /// It lacks what was asked for.
    NotFound(String),
    Refused(String),
}

/// A schema and, in the order of their use, those that it refers to.
pub(super) struct RegisteredSchema {
    /// `AVRO`, `JSON` or `PROTOBUF`.
    pub kind: String,
    pub text: String,
    pub references: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SchemaAnswer {
    schema: String,
    schema_type: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Deserialize, PartialEq)]
struct Reference {
    subject: String,
    version: i64,
}

#[derive(Deserialize)]
struct IdAnswer {
    id: u32,
}

#[derive(Deserialize)]
struct ErrorAnswer {
    error_code: u32,
    message: String,
}

impl Registry {
    pub(super) fn new(topic: &Topic) -> Result<Self, Error> {
        let url = topic.text("schema_registry");
        let url = url.ok_or_else(|| topic.usage_error("Avro needs `schema_registry=http://HOST:PORT`"))?;
        let is_plain = |uri: &Uri| {
            uri.host().is_some_and(|host| !host.is_empty()) && !url.contains(['@', '?', '#', ','])
        };
        let uri = url.parse().ok().filter(is_plain);
        let config = Agent::config_builder().http_status_as_error(false).max_redirects(0).proxy(None);
        let config = config.timeout_global(Some(topic.request_timeout()?)).user_agent("flow");
        let config = match uri.as_ref().and_then(Uri::scheme_str) {
            Some("http") => config,
            #[cfg(feature = "kafka-tls")]
            Some("https") => config.tls_config(tls_config(topic)?),
            #[cfg(not(feature = "kafka-tls"))]
            Some("https") => {
                return Err(topic.usage_error(
                    "this program was built without TLS; build it with `--features flow-runtime/kafka-tls`",
                ));
            }
            // The address is not repeated, since it may hold a password.
            _ => {
                return Err(topic.usage_error(format!(
                    "`schema_registry` is one address, as http://HOST:PORT or https://HOST; to log in, add \
                     `schema_registry_username=NAME` and set {DEFAULT_PASSWORD_VARIABLE}"
                )));
            }
        };
        let login = match topic.text("schema_registry_username") {
            Some(user) => Some(format!("{user}:{}", password(topic)?)),
            None => None,
        };
        let authorization = login.map(|login| format!("Basic {}", BASE64_STANDARD.encode(login)));
        Ok(Self { url: url.trim_end_matches('/').to_owned(), authorization, agent: config.build().into() })
    }

    pub(super) fn schema(&self, id: u32) -> Result<RegisteredSchema, RegistryError> {
        let answer: SchemaAnswer =
            self.ask(&format!("schemas/ids/{id}"), None, &format!("give schema {id}"))?;
        let mut references = Vec::new();
        self.gather(answer.references, &mut Vec::new(), &mut references)?;
        let kind = answer.schema_type.unwrap_or_else(|| "AVRO".to_owned());
        Ok(RegisteredSchema { kind, text: answer.schema, references })
    }

    fn gather(
        &self,
        references: Option<Vec<Reference>>,
        seen: &mut Vec<Reference>,
        texts: &mut Vec<String>,
    ) -> Result<(), RegistryError> {
        for reference in references.into_iter().flatten() {
            if seen.contains(&reference) {
                continue;
            }
            if seen.len() == MAX_REFERENCES {
                return Err(RegistryError::Refused(format!(
                    "a schema refers to over {MAX_REFERENCES} others"
                )));
            }
            let Reference { subject, version } = &reference;
            // A version that was deleted still serves the schemas that refer to it.
            let path = format!("{}/versions/{version}?deleted=true", path_of(subject));
            let answer: SchemaAnswer =
                self.ask(&path, None, &format!("give version {version} of `{subject}`"))?;
            seen.push(reference);
            self.gather(answer.references, seen, texts)?;
            texts.push(answer.schema);
        }
        Ok(())
    }

    /// The id of a schema that the subject already has. It changes nothing, and needs no right to write.
    pub(super) fn look_up(&self, subject: &str, schema: &str) -> Result<u32, RegistryError> {
        let answer = self.ask(&path_of(subject), Some(schema), &format!("look into the subject `{subject}`"));
        answer.map(|IdAnswer { id }| id)
    }

    pub(super) fn register(&self, subject: &str, schema: &str) -> Result<u32, RegistryError> {
        let path = format!("{}/versions", path_of(subject));
        let answer = self.ask(&path, Some(schema), &format!("register the schema under `{subject}`"));
        answer.map(|IdAnswer { id }| id)
    }

    /// A request that has a schema is a POST.
    fn ask<T: DeserializeOwned>(
        &self,
        path: &str,
        schema: Option<&str>,
        action: &str,
    ) -> Result<T, RegistryError> {
        let say = |reason: &str| format!("the schema registry at {} does not {action}: {reason}", self.url);
        let (status, body) = self.send(path, schema).map_err(|error| match error.to_string() {
            reason if reason.contains("certificate") => {
                RegistryError::Refused(say(&format!("{reason}; see `schema_registry_ca_location`")))
            }
            reason => RegistryError::Down(say(&reason)),
        })?;
        let stranger =
            || say(&format!("the answer, with status {status}, is not a registry's; check the address"));
        Err(match (status, serde_json::from_slice::<ErrorAnswer>(&body)) {
            (200, _) => return serde_json::from_slice(&body).map_err(|_| RegistryError::Refused(stranger())),
            // What the server says is left out, in case it repeats the login.
            (401 | 403, _) => RegistryError::Refused(say(&format!(
                "status {status}; check `schema_registry_username`, its password and its rights"
            ))),
            (408 | 429 | 500.., _) => RegistryError::Down(say(&format!("status {status}"))),
            (404, Ok(error)) if NOT_FOUND.contains(&error.error_code) => {
                RegistryError::NotFound(say(&error.message))
            }
            (409, Ok(error)) => RegistryError::Refused(say(&format!(
                "{}; make new fields `Option`s, or choose another `subject`",
                error.message
            ))),
            (404, _) | (_, Err(_)) => RegistryError::Refused(stranger()),
            (_, Ok(error)) => RegistryError::Refused(say(&error.message)),
        })
    }

    fn send(&self, path: &str, schema: Option<&str>) -> Result<(u16, Vec<u8>), ureq::Error> {
        let mut request = Request::builder().uri(format!("{}/{path}", self.url)).header("Accept", MEDIA_TYPE);
        if let Some(authorization) = &self.authorization {
            request = request.header("Authorization", authorization);
        }
        let mut response = match schema.map(|schema| json!({ "schema": schema }).to_string()) {
            Some(body) => {
                self.agent.run(request.method("POST").header("Content-Type", MEDIA_TYPE).body(body)?)
            }
            None => self.agent.run(request.body(())?),
        }?;
        Ok((response.status().as_u16(), response.body_mut().read_to_vec()?))
    }
}

/// Asks until the registry answers, or until nobody waits for that any more, and shows the outage meanwhile.
pub(super) fn retry<T>(
    outage: &OutageStatus,
    is_wanted: impl Fn() -> bool,
    ask: impl Fn() -> Result<T, RegistryError>,
) -> Result<T, RegistryError> {
    let mut pause = FIRST_PAUSE;
    loop {
        match ask() {
            Err(RegistryError::Down(reason)) if is_wanted() => _ = outage.raise(&reason),
            outcome => {
                outage.clear();
                return outcome;
            }
        }
        thread::sleep(pause);
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

fn path_of(subject: &str) -> String {
    format!("subjects/{}", utf8_percent_encode(subject, ESCAPED))
}

fn password(topic: &Topic) -> Result<String, Error> {
    if let Some(file) = topic.text("schema_registry_password_file").map(Path::new) {
        let text = fs::read_to_string(file).map_err(Error::io("read the registry's password from", file))?;
        return Ok(text.trim_end_matches(['\r', '\n']).to_owned());
    }
    let variable = topic.text("schema_registry_password_env").unwrap_or(DEFAULT_PASSWORD_VARIABLE);
    env::var(variable).map_err(|_| {
        topic.usage_error(format!(
            "there is no password for the registry: set {variable}, or add `schema_registry_password_file=FILE`"
        ))
    })
}

#[cfg(feature = "kafka-tls")]
fn tls_config(topic: &Topic) -> Result<ureq::tls::TlsConfig, Error> {
    use ureq::tls::{PemItem, RootCerts, TlsConfig, TlsProvider, parse_pem};

    let mut roots = RootCerts::PlatformVerifier;
    if let Some(file) = topic.text("schema_registry_ca_location").map(Path::new) {
        let text = fs::read(file).map_err(Error::io("read certificates from", file))?;
        let certificate = |item| if let Ok(PemItem::Certificate(found)) = item { Some(found) } else { None };
        let certificates: Vec<_> = parse_pem(&text).filter_map(certificate).collect();
        if certificates.is_empty() {
            return Err(topic.usage_error(format!("{} has no certificate in PEM form", file.display())));
        }
        roots = RootCerts::new_with_certs(&certificates);
    }
    Ok(TlsConfig::builder().provider(TlsProvider::NativeTls).root_certs(roots).build())
}
