//! Serves the [`Service`] as unary gRPC over plaintext HTTP/2.
//!
//! One thread moves bytes for all connections, and each call but the health probe runs on a thread of its own,
//! so a busy handler holds up nothing else. The codec passes messages on as bytes, which leaves their decoding to
//! the call's thread.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::server::{Grpc, UnaryService};
use tonic::{Request, Response, Status};

use super::service::{Method, Service};
use crate::server::Server;

/// A worker sends and accepts messages of up to this size.
const MAX_MESSAGE_BYTES: usize = i32::MAX as usize;
/// The flow-control window is wide enough that a usual batch arrives without a pause.
const WINDOW_BYTES: u32 = 16 << 20;
/// Clients drop a response whose headers pass 8 KiB, and escaping can triple an error's text.
const MAX_ERROR_BYTES: usize = 2400;

pub(super) fn serve(server: Server, service: Service) -> ! {
    let service = Arc::new(service);
    let mut http = http2::Builder::new(TokioExecutor::new());
    http.initial_stream_window_size(WINDOW_BYTES).initial_connection_window_size(WINDOW_BYTES);
    http.max_frame_size(1 << 20);
    server.run_until(std::future::pending::<()>(), move |socket| {
        let service = service.clone();
        let calls = service_fn(move |request| route(request, service.clone()));
        http.serve_connection(TokioIo::new(socket), calls)
    });
    unreachable!("it serves for ever")
}

async fn route(
    request: hyper::Request<Incoming>,
    service: Arc<Service>,
) -> Result<hyper::Response<tonic::body::Body>, Infallible> {
    let call = UnaryCall { service, path: request.uri().path().to_owned() };
    let response =
        Grpc::new(BytesCodec).max_decoding_message_size(MAX_MESSAGE_BYTES).unary(call, request).await;
    if let Some(status) = Status::from_header_map(response.headers()) {
        // Standard error may be full, or locked by a handler, and this thread must never wait.
        spawn_blocking(move || tracing::warn!("a call failed: {}", status.message()));
    }
    Ok(response)
}

struct UnaryCall {
    service: Arc<Service>,
    path: String,
}

impl UnaryService<Bytes> for UnaryCall {
    type Response = Vec<u8>;
    type Future = Pin<Box<dyn Future<Output = Result<Response<Vec<u8>>, Status>> + Send>>;

    fn call(&mut self, request: Request<Bytes>) -> Self::Future {
        let unknown = || Status::unimplemented(format!("there is no method `{}`", self.path));
        let (method, service) = (Method::at(&self.path).ok_or_else(unknown), self.service.clone());
        Box::pin(async move { run(service, method?, request.into_inner()).await.map(Response::new) })
    }
}

async fn run(service: Arc<Service>, method: Method, request: Bytes) -> Result<Vec<u8>, Status> {
    // When the worker cancels the call or hangs up, hyper drops this future, and that closes the channel.
    let (sender, receiver) = oneshot::channel();
    let work = move || {
        let outcome = service.call(method, &request, &|| sender.is_closed());
        let _ = sender.send(outcome);
    };
    match method {
        Method::CompanionInfo => work(),
        _ => drop(spawn_blocking(work)),
    }
    match receiver.await.unwrap_or_else(|_| Err("the companion panicked".to_owned())) {
        Ok(response) if response.len() <= MAX_MESSAGE_BYTES => Ok(response),
        Ok(_) => Err(Status::resource_exhausted("the response is over 2 GiB; lower `max_rows_per_batch`")),
        Err(text) => Err(Status::internal(text[..text.floor_char_boundary(MAX_ERROR_BYTES)].trim())),
    }
}

struct BytesCodec;

impl Codec for BytesCodec {
    type Encode = Vec<u8>;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for BytesCodec {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, message: Vec<u8>, out: &mut EncodeBuf<'_>) -> Result<(), Status> {
        out.put_slice(&message);
        Ok(())
    }
}

impl Decoder for BytesCodec {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, message: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(message.copy_to_bytes(message.remaining())))
    }
}
