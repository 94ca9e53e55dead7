//! A read-only HTTP/1.1 server, with limits that keep slow or many clients from harming the run.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use hyper::body::Body;
use hyper::header::{ALLOW, CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::io;
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::Server;

/// Each connection takes a file descriptor, which the run's inputs need more.
pub(crate) const MAX_CONNECTIONS: usize = 32;
/// This bounds a whole exchange, so that a client cannot keep its connection by sending a byte now and then.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(5);
/// Browsers send the cookies of every other port of the host.
const MAX_HEAD_BYTES: usize = 64 << 10;

/// Answers one request on each connection, until `end` is ready. `respond` is given the path, without its query.
pub(crate) fn serve<B>(
    server: Server,
    end: impl Future,
    respond: impl Fn(&str) -> Response<B> + Send + Sync + 'static,
) where
    B: Body<Data: Send, Error = Infallible> + From<String> + Send + 'static,
{
    let (permits, respond) = (Arc::new(Semaphore::new(MAX_CONNECTIONS)), Arc::new(respond));
    server.run_until(end, move |socket| {
        let (permit, respond) = (permits.clone().try_acquire_owned(), respond.clone());
        async move {
            let _permit = permit.ok()?;
            timeout(CONNECTION_TIMEOUT, exchange(socket, &*respond)).await.ok()
        }
    })
}

async fn exchange<B>(mut socket: TcpStream, respond: &impl Fn(&str) -> Response<B>) -> io::Result<u64>
where
    B: Body<Error = Infallible> + From<String> + 'static,
{
    let service = service_fn(|request| {
        std::future::ready(Ok::<_, Infallible>(match *request.method() {
            Method::GET | Method::HEAD => respond(request.uri().path()),
            _ => text(StatusCode::METHOD_NOT_ALLOWED, "this server is read-only").map(B::from),
        }))
    });
    let mut http = http1::Builder::new();
    http.keep_alive(false)
        .half_close(true)
        .title_case_headers(true)
        .max_buf_size(MAX_HEAD_BYTES)
        .max_headers(128);
    // hyper answers a malformed request itself, before it returns the error.
    let _ = http.serve_connection(TokioIo::new(&mut socket), service).await;
    // Closing with bytes unread would reset the connection, and the client could lose the reply.
    io::copy(&mut socket, &mut io::sink()).await
}

pub(crate) fn response<B>(status: StatusCode, content_type: &'static str, body: B) -> Response<B> {
    let head =
        Response::builder().status(status).header(CONTENT_TYPE, content_type).header(ALLOW, "GET, HEAD");
    let head = head.header(CACHE_CONTROL, "no-store").header(X_CONTENT_TYPE_OPTIONS, "nosniff");
    head.body(body).expect("the headers are valid constants")
}

pub(crate) fn text(status: StatusCode, line: &str) -> Response<String> {
    response(status, "text/plain; charset=utf-8", format!("{line}\n"))
}
