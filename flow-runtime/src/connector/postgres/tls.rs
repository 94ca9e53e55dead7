//! What libpq's `sslmode` and `sslrootcert` mean.

use std::path::PathBuf;
use std::{env, fs};

use native_tls::{Certificate, TlsConnector};
use postgres_native_tls::MakeTlsConnector;
use tokio_postgres::config::SslMode;

use super::address::TableAddress;
use super::password::given_or;
use super::spool::failed;
use crate::connector::BoxError;

/// As `sslrootcert`, it stands for the authorities that the system trusts.
const SYSTEM: &str = "system";

pub(super) fn settings(address: &TableAddress) -> Result<(SslMode, MakeTlsConnector), BoxError> {
    let roots = given_or(&address.sslrootcert, "PGSSLROOTCERT");
    let trusts_system = roots.as_deref() == Some(SYSTEM);
    let mode = given_or(&address.sslmode, "PGSSLMODE");
    let mode = mode.as_deref().unwrap_or(if trusts_system { "verify-full" } else { "prefer" });
    let usual = || Some(env::home_dir()?.join(".postgresql/root.crt")).filter(|path| path.exists());
    let roots = roots.map(PathBuf::from).or_else(usual);
    let (ssl_mode, verifies) = match mode {
        "verify-full" => (SslMode::Require, true),
        _ if trusts_system => return Err("sslrootcert=system needs sslmode=verify-full".into()),
        "verify-ca" => (SslMode::Require, true),
        "require" => (SslMode::Require, roots.is_some()),
        "prefer" | "allow" => (SslMode::Prefer, false),
        "disable" => (SslMode::Disable, false),
        _ => {
            let modes = "disable, allow, prefer, require, verify-ca or verify-full";
            return Err(format!("sslmode can be {modes}, but not `{mode}`").into());
        }
    };
    let mut builder = TlsConnector::builder();
    builder.danger_accept_invalid_certs(!verifies).danger_accept_invalid_hostnames(mode != "verify-full");
    if verifies && !trusts_system {
        let path = roots.ok_or(format!("sslmode={mode} needs sslrootcert=FILE, or sslrootcert=system"))?;
        let pem = fs::read(&path).map_err(failed("read", &path))?;
        let certificates = Certificate::stack_from_pem(&pem).map_err(failed("read", &path))?;
        if certificates.is_empty() {
            return Err(failed("read", &path)("it holds no certificate in PEM form"));
        }
        builder.disable_built_in_roots(true);
        certificates.into_iter().for_each(|certificate| _ = builder.add_root_certificate(certificate));
    }
    Ok((ssl_mode, MakeTlsConnector::new(builder.build()?)))
}
