//! Unary gRPC over plaintext HTTP/2.
//!
//! One thread moves bytes for all connections, and each call but the health probe runs on a thread of its own,
//! so a busy handler holds up nothing else. A request's buffer grows with the bytes that arrive, never to the
//! length that it claims.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use h2::RecvStream;
use h2::server::SendResponse;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Request, Response};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use tokio::net::{TcpListener, TcpStream};

use super::service::{Method, Service};

/// A flag for compression and a big-endian length stand before each message.
const PREFIX: usize = 5;
const LARGEST_MESSAGE: usize = i32::MAX as usize;
/// Wide enough that a usual batch arrives without waiting for credit.
const WINDOW: u32 = 16 << 20;
const LARGEST_FRAME: u32 = 1 << 20;
/// That of a main thread, since handlers run on these.
const STACK: usize = 8 << 20;

/// gRPC's status codes.
#[derive(Clone, Copy)]
enum Code {
    Ok = 0,
    ResourceExhausted = 8,
    Unimplemented = 12,
    Internal = 13,
}

type Failure = (Code, String);

/// Returns only if it cannot start.
pub(super) fn serve(listener: std::net::TcpListener, service: Service) -> io::Result<()> {
    let service = Arc::new(service);
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().thread_name("flow-companion").thread_stack_size(STACK).build()?.block_on(async {
        listener.set_nonblocking(true)?;
        let listener = TcpListener::from_std(listener)?;
        loop {
            match listener.accept().await {
                Ok((socket, _)) => drop(tokio::spawn(connection(socket, service.clone()))),
                Err(error) => {
                    // Out of file descriptors, most likely: the open connections are still worth serving.
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    })
}

/// An error means that the peer has gone, and there is no one to tell.
async fn connection(socket: TcpStream, service: Arc<Service>) -> Result<(), h2::Error> {
    // Without it calls are slower, and nothing worse.
    let _ = socket.set_nodelay(true);
    let mut settings = h2::server::Builder::new();
    settings.initial_window_size(WINDOW).initial_connection_window_size(WINDOW).max_frame_size(LARGEST_FRAME);
    let mut connection = settings.handshake(socket).await?;
    while let Some((request, respond)) = connection.accept().await.transpose()? {
        tokio::spawn(call(request, respond, service.clone()));
    }
    Ok(())
}

async fn call(
    request: Request<RecvStream>,
    mut respond: SendResponse<Bytes>,
    service: Arc<Service>,
) -> Result<(), h2::Error> {
    let mut head = Response::new(());
    head.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    match answer(request, service).await {
        Ok(message) => {
            let mut body = respond.send_response(head, false)?;
            body.send_data(message.into(), false)?;
            body.send_trailers(status(Code::Ok, ""))
        }
        Err((code, text)) => {
            head.headers_mut().extend(status(code, &text));
            // Standard error may be full, or locked by a handler, and this thread must never wait.
            tokio::task::spawn_blocking(move || tracing::warn!("a call failed: {text}"));
            respond.send_response(head, true).map(drop)
        }
    }
}

/// The response with its prefix.
async fn answer(request: Request<RecvStream>, service: Arc<Service>) -> Result<Vec<u8>, Failure> {
    let (head, body) = request.into_parts();
    let chunks = receive(body).await?;
    let path = head.uri.path();
    let method =
        Method::at(path).ok_or_else(|| (Code::Unimplemented, format!("there is no method `{path}`")))?;
    let work = move || {
        let request = chunks.concat();
        drop(chunks);
        let mut response = vec![0; PREFIX];
        service.call(method, unframe(&request)?, &mut response).map_err(|text| (Code::Internal, text))?;
        let length = i32::try_from(response.len() - PREFIX).map_err(|_| too_large("response"))?;
        response[1..PREFIX].copy_from_slice(&length.to_be_bytes());
        Ok(response)
    };
    match method {
        Method::CompanionInfo => work(),
        _ => tokio::task::spawn_blocking(work).await.map_err(|error| (Code::Internal, error.to_string()))?,
    }
}

async fn receive(mut body: RecvStream) -> Result<Vec<Bytes>, Failure> {
    let broken = |error: h2::Error| (Code::Internal, format!("the request was cut off: {error}"));
    let (mut chunks, mut length) = (Vec::new(), 0);
    while let Some(chunk) = body.data().await.transpose().map_err(broken)? {
        body.flow_control().release_capacity(chunk.len()).map_err(broken)?;
        length += chunk.len();
        if length > PREFIX + LARGEST_MESSAGE {
            return Err(too_large("request"));
        }
        chunks.push(chunk);
    }
    Ok(chunks)
}

fn unframe(body: &[u8]) -> Result<&[u8], Failure> {
    match body.split_first_chunk::<PREFIX>() {
        Some((&[0, ref length @ ..], message)) if u32::from_be_bytes(*length) as usize == message.len() => {
            Ok(message)
        }
        Some(([1, ..], _)) => Err((Code::Unimplemented, "compressed requests are not supported".to_owned())),
        _ => Err((Code::Internal, "malformed request: the body is not one gRPC message".to_owned())),
    }
}

fn too_large(what: &str) -> Failure {
    (Code::ResourceExhausted, format!("the {what} is over 2 GiB; lower `max_rows_per_batch`"))
}

fn status(code: Code, text: &str) -> HeaderMap {
    /// Clients drop a response whose headers pass 8 KiB, and escaping can triple the text.
    const LONGEST_TEXT: usize = 2400;
    const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
    let mut headers = HeaderMap::new();
    headers.insert("grpc-status", HeaderValue::from(code as u16));
    let text =
        utf8_percent_encode(text[..text.floor_char_boundary(LONGEST_TEXT)].trim(), ESCAPED).to_string();
    if let Some(text) = HeaderValue::try_from(text).ok().filter(|text| !text.is_empty()) {
        headers.insert("grpc-message", text);
    }
    headers
}
