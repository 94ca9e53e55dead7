//! As much of an HTTP server and client as the example needs.

use std::net::{Ipv4Addr, SocketAddr};

use flow_runtime::connector::BoxError;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode, client, server};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};

const MOST_BODY_BYTES: usize = 64 << 10;

/// Serves this machine alone, in the background. `answer` is given a route, such as `GET /totals`, and the body.
pub async fn serve<F>(
    port: u16,
    answer: impl Fn(String, Vec<u8>) -> F + Clone + Send + 'static,
) -> Result<SocketAddr, BoxError>
where
    F: Future<Output = (StatusCode, String)> + Send,
{
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    let address = listener.local_addr()?;
    let service = service_fn(move |request: Request<Incoming>| {
        let (route, answer) = (format!("{} {}", request.method(), request.uri().path()), answer.clone());
        async move {
            let body = read(request.into_body()).await?;
            let (status, text) = answer(route, body).await;
            Ok::<_, BoxError>(Response::builder().status(status).body(text + "\n")?)
        }
    });
    tokio::spawn(async move {
        loop {
            let Ok((socket, _)) = listener.accept().await else { continue };
            tokio::spawn(
                server::conn::http1::Builder::new().serve_connection(TokioIo::new(socket), service.clone()),
            );
        }
    });
    Ok(address)
}

pub async fn get(address: SocketAddr, path: &str) -> Result<String, BoxError> {
    let socket = TokioIo::new(TcpStream::connect(address).await?);
    let (mut client, connection) = client::conn::http1::handshake(socket).await?;
    tokio::spawn(connection);
    let request = Request::get(path).header("host", address.to_string()).body(String::new())?;
    match client.send_request(request).await? {
        response if response.status() == StatusCode::OK => {
            Ok(str::from_utf8(&read(response.into_body()).await?)?.trim_end().to_owned())
        }
        response => Err(format!("{address} answered {}", response.status()).into()),
    }
}

async fn read(body: Incoming) -> Result<Vec<u8>, BoxError> {
    Ok(Limited::new(body, MOST_BODY_BYTES).collect().await?.to_bytes().into())
}
