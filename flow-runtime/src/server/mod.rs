//! The accept loop that the companion and the status server share.

pub(crate) mod http;

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{self, Runtime};

/// The companion runs handlers on the runtime's blocking threads, so these get the stack of a main thread.
const STACK_BYTES: usize = 8 << 20;

/// A listening socket, and the runtime that will serve it.
pub(crate) struct Server {
    pub address: SocketAddr,
    listener: TcpListener,
    runtime: Runtime,
}

impl Server {
    pub(crate) fn bind(address: impl ToSocketAddrs) -> io::Result<Self> {
        let listener = std::net::TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        let mut runtime = runtime::Builder::new_current_thread();
        let runtime = runtime.enable_all().thread_name("flow-call").thread_stack_size(STACK_BYTES).build()?;
        let _context = runtime.enter();
        Ok(Self { address: listener.local_addr()?, listener: TcpListener::from_std(listener)?, runtime })
    }

    /// Serves all connections on this thread until `end` is ready, and then closes them and the socket. How one ends is
    /// ignored, as an error only means that its client left.
    pub(crate) fn run_until<F>(self, end: impl Future, serve: impl Fn(TcpStream) -> F + Send + 'static)
    where
        F: Future<Output: Send> + Send + 'static,
    {
        self.runtime.spawn(async move {
            loop {
                match self.listener.accept().await {
                    Ok((socket, _)) => {
                        // Without this option answers are slower, and nothing worse.
                        let _ = socket.set_nodelay(true);
                        tokio::spawn(serve(socket));
                    }
                    Err(error) => {
                        // File descriptors have probably run out, and the open connections are still worth serving.
                        tracing::warn!("cannot accept a connection: {error}");
                        tokio::time::sleep(Duration::from_millis(100)).await;
                    }
                }
            }
        });
        self.runtime.block_on(end);
    }
}
