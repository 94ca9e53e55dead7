//! Just enough of an HTTP/1.1 server: one `GET` or `HEAD` for each connection.
//!
//! The usual servers bring an async runtime, which an app without the companion does not otherwise build.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

/// Each has a thread and a file descriptor, which the run's inputs need more.
const MAX_CONNECTIONS: usize = 32;
/// Browsers send the cookies of every other port of the host.
const MAX_HEAD_BYTES: usize = 64 << 10;
const MAX_HEADERS: usize = 128;
/// For a whole exchange.
const PATIENCE: Duration = Duration::from_secs(5);
const AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

pub(super) struct Response {
    pub status: &'static str,
    content_type: &'static str,
    pub body: String,
}

impl Response {
    pub(super) fn ok(content_type: &'static str, body: String) -> Self {
        Self { status: "200 OK", content_type, body }
    }

    pub(super) fn text(status: &'static str, line: &str) -> Self {
        Self { status, content_type: "text/plain; charset=utf-8", body: format!("{line}\n") }
    }

    fn head(&self) -> String {
        format!(
            "HTTP/1.1 {}\r\nContent-Type: {}\r\nContent-Length: {}\r\nAllow: GET, HEAD\r\n\
             Cache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\nConnection: close\r\n\r\n",
            self.status,
            self.content_type,
            self.body.len(),
        )
    }
}

/// Never returns. `respond` is given the path, without its query.
pub(super) fn serve(listener: &TcpListener, respond: impl Fn(&str) -> Response + Sync) {
    let (open, respond) = (&AtomicUsize::new(0), &respond);
    thread::scope(|scope| {
        for stream in listener.incoming() {
            let Ok(stream) = stream else {
                thread::sleep(AFTER_FAILED_ACCEPT);
                continue;
            };
            let Some(seat) = Seat::take(open) else { continue };
            // Whatever fails here drops the connection, which is all that can be done for that client.
            let _ = thread::Builder::new().name("flow-http".to_owned()).spawn_scoped(scope, move || {
                let _seat = seat;
                exchange(Hurried { stream, deadline: Instant::now() + PATIENCE }, respond)
            });
        }
    });
}

fn exchange(mut client: Hurried, respond: impl Fn(&str) -> Response) -> io::Result<()> {
    let reply = answer(&mut client, respond)?;
    client.write_all(reply.as_bytes())?;
    // Closing with bytes unread would reset the connection, and the client could lose the reply.
    client.stream.shutdown(Shutdown::Write)?;
    io::copy(&mut client, &mut io::sink()).map(drop)
}

/// Reads a request's head, and gives the whole reply.
pub(super) fn answer(client: &mut impl Read, respond: impl Fn(&str) -> Response) -> io::Result<String> {
    let (mut head, mut filled) = (vec![0; MAX_HEAD_BYTES], 0);
    let response = loop {
        match client.read(&mut head[filled..])? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            bytes => filled += bytes,
        }
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&head[..filled]) {
            Ok(httparse::Status::Complete(_)) => {
                let path = request.path.and_then(|target| target.split('?').next()).unwrap_or_default();
                match request.method {
                    Some("GET") => break respond(path),
                    Some("HEAD") => return Ok(respond(path).head()),
                    _ => break Response::text("405 Method Not Allowed", "this server is read-only"),
                }
            }
            Ok(httparse::Status::Partial) if filled < MAX_HEAD_BYTES => {}
            Ok(httparse::Status::Partial) | Err(httparse::Error::TooManyHeaders) => {
                break Response::text("431 Request Header Fields Too Large", "the request is too large");
            }
            Err(_) => break Response::text("400 Bad Request", "this port speaks plain HTTP/1.1"),
        }
    };
    Ok(response.head() + &response.body)
}

/// One of the connections that may be open at once.
struct Seat<'a>(&'a AtomicUsize);

impl<'a> Seat<'a> {
    fn take(open: &'a AtomicUsize) -> Option<Self> {
        let seat = Self(open);
        (open.fetch_add(1, Ordering::Relaxed) < MAX_CONNECTIONS).then_some(seat)
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

/// A connection with one deadline for all of its reads and writes, so that a trickle cannot keep it open.
struct Hurried {
    stream: TcpStream,
    deadline: Instant,
}

impl Hurried {
    fn time_left(&self) -> io::Result<Duration> {
        self.deadline.checked_duration_since(Instant::now()).ok_or_else(|| io::ErrorKind::TimedOut.into())
    }
}

impl Read for Hurried {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream.set_read_timeout(Some(self.time_left()?))?;
        self.stream.read(buffer)
    }
}

impl Write for Hurried {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream.set_write_timeout(Some(self.time_left()?))?;
        self.stream.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
