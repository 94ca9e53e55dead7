//! A client that is still open while its process exits.

use std::ffi::c_int;
use std::process::Command;
use std::{env, thread};

use crate::connector::kafka::Topic;
use crate::connector::kafka::client::{self, Consumer};
use crate::connector::kafka::settings::ClientProperties;

const IS_CHILD: &str = "FLOW_TEST_IS_CHILD";

#[expect(unsafe_code, reason = "the standard library runs nothing at exit")]
unsafe extern "C" {
    safe fn atexit(handler: extern "C" fn()) -> c_int;
}

/// With no brokers to connect to, the client only sets TLS up.
extern "C" fn use_tls() {
    let topic = Topic::from_url("kafka://127.0.0.1:1/rows?security_protocol=SSL").unwrap();
    let mut config = ClientProperties::new(&topic).unwrap().config(&[], &[]);
    let _: Consumer = client::create(&topic, config.remove("bootstrap.servers")).unwrap();
    eprintln!("TLS works");
}

/// OpenSSL starts once in a process, so the test runs again in a process of its own.
#[test]
fn tls_works_until_the_process_is_gone() {
    if env::var_os(IS_CHILD).is_some() {
        // Handlers run in reverse order, so this one follows any that OpenSSL adds.
        assert_eq!(atexit(use_tls), 0);
        return use_tls();
    }
    let mut child = Command::new(env::current_exe().unwrap());
    child.args([thread::current().name().unwrap(), "--exact", "--nocapture"]).env(IS_CHILD, "1");
    let output = child.output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{}: {log}", output.status);
    assert_eq!(log.matches("TLS works").count(), 2, "{log}");
}
