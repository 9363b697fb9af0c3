//! The HTTP server of `serve`, and of `propose --listen`. Nothing else sees the web framework.

mod access;
mod api;
mod openapi;
mod page;
mod server;

use std::{net::SocketAddr, sync::Arc};

use anyhow::{Context, Result};
use axum::{
    Router,
    http::{HeaderName, HeaderValue, StatusCode, header},
    middleware,
    routing::{MethodRouter, get},
};
use parking_lot::Mutex;
use tower_http::{csrf::CsrfLayer, set_header::SetResponseHeaderLayer};

use self::access::Access;
pub use self::openapi::openapi;
use crate::{app::serve::Service, formats::tokens::Tokens};

/// On every answer. The charts set their heights in style attributes.
const HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; connect-src 'self'; \
         img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    (header::CACHE_CONTROL, "no-store"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
];

/// The last round's metrics, in Prometheus' text format.
#[derive(Clone, Default)]
pub struct Metrics(Arc<Mutex<Option<String>>>);

impl Metrics {
    pub fn publish(&self, text: String) {
        *self.0.lock() = Some(text);
    }

    fn route(self) -> MethodRouter {
        get(async move || {
            let kind = [(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")];
            match self.0.lock().clone() {
                Some(text) => (StatusCode::OK, kind, text),
                None => (
                    StatusCode::SERVICE_UNAVAILABLE,
                    kind,
                    "The first run has not ended yet.\n".into(),
                ),
            }
        })
    }
}

/// Serves the metrics alone, to anyone. Returns the URL of the server's root, with no `/` at its end.
pub fn serve_metrics(address: SocketAddr, metrics: Metrics) -> Result<String> {
    let elsewhere = (StatusCode::NOT_FOUND, "The metrics are at /metrics.\n");
    server::start(
        address,
        None,
        Router::new().route("/metrics", metrics.route()).fallback(elsewhere),
    )
}

/// Serves the page, the API and the metrics as the config says. Returns the same.
pub fn serve(service: Arc<Service>, metrics: Metrics) -> Result<String> {
    let settings = service.config.serve.clone();
    let tokens =
        settings.token_file.as_deref().map(Tokens::read).transpose().context("`token-file`")?;
    let access = Arc::new(Access::new(&settings, tokens.unwrap_or_default()));
    let data =
        api::routes().merge(page::view()).with_state(service).route("/metrics", metrics.route());
    let mut router = data
        .layer(middleware::from_fn_with_state(Arc::clone(&access), access::authorise))
        // These say nothing of the cluster, and the page must load to ask for a token.
        .merge(page::files())
        .route("/openapi.json", get(axum::Json(openapi())))
        .layer(CsrfLayer::new())
        .layer(middleware::from_fn_with_state(access, access::admit))
        // A probe has neither a token nor a known host name, and a flood must not make it fail.
        .route("/healthz", get("ok\n"));
    for (name, value) in HEADERS {
        router =
            router.layer(SetResponseHeaderLayer::overriding(name, HeaderValue::from_static(value)));
    }
    server::start(settings.listen, settings.tls.as_ref(), router)
}
