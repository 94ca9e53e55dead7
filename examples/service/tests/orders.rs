//! The real server, on a free port.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::Duration;

/// Dropping it kills it.
struct Server {
    process: Child,
    address: String,
}

impl Server {
    fn start(state: &Path) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_service"));
        let mut process = command.arg(state).arg("0").stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { process, address: line.replace("listening on ", "") }
    }

    fn call(&self, route: &str, body: &str) -> String {
        let (mut socket, mut reply) = (TcpStream::connect(&self.address).unwrap(), String::new());
        let head =
            format!("{route} HTTP/1.1\r\nHost: test\r\nConnection: close\r\nContent-Length: {}", body.len());
        socket.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
        socket.read_to_string(&mut reply).unwrap();
        reply
    }

    fn order(&self, user: u64, amount: u64) {
        let reply = self.call("POST /orders", &format!(r#"{{"user": {user}, "amount": {amount}}}"#));
        assert!(reply.starts_with("HTTP/1.1 200"), "{reply}");
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

#[test]
fn every_order_that_was_answered_survives_a_kill() {
    let state = tempfile::tempdir().unwrap();
    let server = Server::start(state.path());
    thread::scope(|scope| {
        for user in 0..30 {
            let server = &server;
            scope.spawn(move || server.order(user, 10));
        }
    });
    assert!(server.call("POST /orders", r#"{"user": "nobody"}"#).starts_with("HTTP/1.1 400"));
    drop(server);

    let server = Server::start(state.path());
    (0..3).for_each(|user| server.order(user, user + 1));
    let are_right = |_| {
        thread::sleep(Duration::from_millis(10));
        server.call("GET /totals", "").contains(r#"{"Chile":101,"Japan":102,"Kenya":103}"#)
    };
    assert!((0..6000).any(are_right), "{}", server.call("GET /totals", ""));
}
