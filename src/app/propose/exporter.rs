//! Serves the last round's metrics over HTTP.

use std::{
    convert::Infallible,
    future,
    net::SocketAddr,
    sync::{Arc, Mutex, PoisonError},
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use hyper::{Response, header::CONTENT_TYPE, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpListener, runtime, time};

/// A client that stalls is dropped after this long.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(30);
/// Accepting fails while the process is out of file descriptors.
const ACCEPT_RETRY: Duration = Duration::from_secs(1);

type Page = Arc<Mutex<Option<String>>>;

pub struct Exporter {
    pub address: SocketAddr,
    page: Page,
}

impl Exporter {
    pub fn listen(address: SocketAddr) -> Result<Self> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = runtime.block_on(TcpListener::bind(address));
        let listener = listener.with_context(|| format!("cannot listen on {address}"))?;
        let exporter = Self { address: listener.local_addr()?, page: Page::default() };
        let page = Arc::clone(&exporter.page);
        thread::spawn(move || runtime.block_on(serve(listener, page)));
        Ok(exporter)
    }

    pub fn publish(&self, text: String) {
        *self.page.lock().unwrap_or_else(PoisonError::into_inner) = Some(text);
    }
}

async fn serve(listener: TcpListener, page: Page) {
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            time::sleep(ACCEPT_RETRY).await;
            continue;
        };
        let page = Arc::clone(&page);
        let service = service_fn(move |request| {
            future::ready(Ok::<_, Infallible>(answer(request.uri().path(), &page)))
        });
        let mut http = http1::Builder::new();
        // `nc` and the like close their side as soon as they have asked.
        http.keep_alive(false).half_close(true);
        let connection = http.serve_connection(TokioIo::new(stream), service);
        tokio::spawn(time::timeout(CONNECTION_TIMEOUT, connection));
    }
}

fn answer(path: &str, page: &Page) -> Response<String> {
    let page = page.lock().unwrap_or_else(PoisonError::into_inner).clone();
    let (status, body) = match (path, page) {
        ("/metrics", Some(page)) => (200, page),
        ("/metrics", None) => (503, "The first run has not ended yet.\n".into()),
        _ => (404, "The metrics are at /metrics.\n".into()),
    };
    let response = Response::builder().status(status);
    let response = response.header(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8");
    response.body(body).expect("the status and the header are valid")
}
