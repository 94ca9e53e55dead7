//! Whether a worker started this process, and where it will call.

use std::env;
use std::ffi::{OsStr, OsString};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use flow_core::yson;

use super::metrics::Monitoring;
use crate::error::Error;

const MODE: &str = "YT_FLOW_MODE";
const CONFIG: &str = "YT_FLOW_COMPANION_CONFIG";
const LISTEN: &str = "FLOW_COMPANION_LISTEN";

/// What a worker tells the companion that it starts.
pub(crate) struct CompanionConfig {
    pub(super) address: SocketAddr,
    pub(super) monitoring: Option<Monitoring>,
}

impl CompanionConfig {
    /// Gives `None` if the environment does not ask for a companion.
    pub(crate) fn of_process() -> Result<Option<Self>, Error> {
        read(|name| env::var_os(name).filter(|value| !value.is_empty())).map_err(Error::Usage)
    }
}

fn read(variable: impl Fn(&str) -> Option<OsString>) -> Result<Option<CompanionConfig>, String> {
    let config = match (variable(MODE), variable(CONFIG)) {
        (None, None) => return Ok(None),
        (Some(mode), Some(config)) if is_worker(&mode) => config,
        _ => {
            return Err(format!(
                "a companion needs both {MODE}=Worker and {CONFIG}; to use the command line, unset both"
            ));
        }
    };
    // The config can hold TLS keys, so no message quotes any of it, as the parser's own would.
    let config = yson::parse(config.as_encoded_bytes()).map_err(|error| {
        format!("{CONFIG} is not YSON, from byte {} on", error.span().unwrap_or_default().start)
    })?;
    let port = config.get("port").and_then(|port| u16::try_from(port.as_u64()?).ok());
    let port = port.ok_or_else(|| format!("{CONFIG} needs a `port` from 0 to 65535, as in {{port=9000}}"))?;
    // The protocol has no authentication.
    let host =
        variable(LISTEN).map_or(Some(IpAddr::V4(Ipv4Addr::LOCALHOST)), |host| host.to_str()?.parse().ok());
    let host = host.ok_or_else(|| format!("{LISTEN} must be an IP address, with no port"))?;
    Ok(Some(CompanionConfig { address: SocketAddr::new(host, port), monitoring: Monitoring::read(&config) }))
}

/// `flow_server` ignores case, and one node may have several modes.
fn is_worker(mode: &OsStr) -> bool {
    mode.to_string_lossy().split(['+', '|']).any(|mode| mode.trim().eq_ignore_ascii_case("worker"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decide(variables: &[(&str, &str)]) -> Result<Option<String>, String> {
        let variable = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.into());
        Ok(read(variable)?.map(|config| config.address.to_string()))
    }

    #[test]
    fn a_worker_gets_loopback_unless_told_otherwise() {
        let config = (CONFIG, r#"{"monitoring"={"port"=1;};"port"=9000;"later"=<a=b>[#];}"#);
        assert_eq!(decide(&[]), Ok(None));
        for mode in ["Worker", "controller+worker"] {
            assert_eq!(decide(&[(MODE, mode), config]).unwrap().unwrap(), "127.0.0.1:9000");
        }
        assert_eq!(decide(&[(MODE, "Worker"), config, (LISTEN, "::1")]).unwrap().unwrap(), "[::1]:9000");
        assert!(decide(&[(MODE, "Worker"), config, (LISTEN, "here")]).unwrap_err().contains(LISTEN));
        for half in [&[(MODE, "Worker")][..], &[config], &[(MODE, "Controller"), config]] {
            assert!(decide(half).unwrap_err().contains("unset both"));
        }
    }

    #[test]
    fn a_bad_config_is_never_quoted() {
        for config in ["{key=secret secret}", "{port=secret}", "{port=70000;key=secret}", "secret", "{secret"]
        {
            let message = decide(&[(MODE, "Worker"), (CONFIG, config)]).unwrap_err();
            assert!(message.starts_with(CONFIG) && !message.contains("secret"), "{message}");
        }
    }
}
