//! Listens on a thread of its own, with limits on connections, requests and their time.

use std::{
    future::{self, Ready},
    io,
    net::{SocketAddr, TcpListener},
    path::PathBuf,
    sync::Arc,
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use axum::{Router, extract::DefaultBodyLimit, http::StatusCode};
use axum_server::{
    accept::Accept,
    tls_openssl::{OpenSSLAcceptor, OpenSSLConfig},
};
use hyper_util::rt::TokioTimer;
use openssl::ssl::{SslAcceptor, SslFiletype, SslMethod};
use tokio::runtime;
use tower_http::timeout::TimeoutLayer;

/// Of a request's head, and of its body.
const MAX_BYTES: usize = 16 << 10;
/// A client that stalls is dropped after this long.
const TIMEOUT: Duration = Duration::from_secs(10);
/// Well under the usual 1,024 open files, since the executor needs some too.
const MAX_CONNECTIONS: usize = 256;

/// `tls` has the certificate chain and its key. Returns the URL.
pub fn start(address: SocketAddr, tls: Option<&[PathBuf; 2]>, router: Router) -> Result<String> {
    let tls = tls.map(read_certificate).transpose()?;
    let listener =
        TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))?;
    listener.set_nonblocking(true)?;
    let url =
        format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr()?);

    let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    let server = runtime.block_on(async { axum_server::from_tcp(listener) })?;
    let mut server = server.http1_only().first_request_timeout(TIMEOUT);
    // `nc` and the like close their side as soon as they have asked.
    server
        .http_builder()
        .http1()
        .half_close(true)
        .max_buf_size(MAX_BYTES)
        .timer(TokioTimer::new())
        .header_read_timeout(TIMEOUT);
    let router = router
        .layer(DefaultBodyLimit::max(MAX_BYTES))
        .layer(TimeoutLayer::with_status_code(StatusCode::REQUEST_TIMEOUT, TIMEOUT))
        .into_make_service();
    thread::spawn(move || match tls {
        Some(tls) => runtime.block_on(
            server.acceptor(OpenSSLAcceptor::new(tls).acceptor(Counted::default())).serve(router),
        ),
        None => runtime.block_on(server.acceptor(Counted::default()).serve(router)),
    });
    Ok(url)
}

fn read_certificate([chain, key]: &[PathBuf; 2]) -> Result<OpenSSLConfig> {
    let mut acceptor = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server())?;
    acceptor.set_certificate_chain_file(chain).with_context(|| {
        format!("`tls-cert`: {} is no PEM certificate that can be read", chain.display())
    })?;
    acceptor
        .set_private_key_file(key, SslFiletype::PEM)
        .and_then(|()| acceptor.check_private_key())
        .with_context(|| {
            format!(
                "`tls-key`: {} is not that certificate's key, as unencrypted PEM",
                key.display()
            )
        })?;
    Ok(OpenSSLConfig::from_acceptor(Arc::new(acceptor.build())))
}

/// Refuses connections beyond the limit. The server gives each open one a clone of this to hold.
#[derive(Clone, Default)]
struct Counted(Arc<()>);

impl<Stream> Accept<Stream, Router> for Counted {
    type Stream = Stream;
    type Service = Router;
    type Future = Ready<io::Result<(Stream, Router)>>;

    fn accept(&self, stream: Stream, router: Router) -> Self::Future {
        let is_full = Arc::strong_count(&self.0) > MAX_CONNECTIONS;
        future::ready(if is_full {
            Err(io::Error::other("too many connections"))
        } else {
            Ok((stream, router))
        })
    }
}
