//! Who may ask what, and how often.
//!
//! A token travels only in the `Authorization` header, which a browser never adds by itself. So no
//! other site can act with it.

use std::{net::IpAddr, num::NonZeroU32, sync::Arc};

use axum::{
    extract::{Request, State},
    http::{StatusCode, header, uri::Authority},
    middleware::Next,
    response::Response,
};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};

use super::api::{Caller, Problem};
use crate::formats::{config::ServeTable, tokens::Tokens};

/// An open page asks once in two seconds.
const QUOTA: Quota =
    Quota::per_second(NonZeroU32::new(20).unwrap()).allow_burst(NonZeroU32::new(100).unwrap());

pub struct Access {
    tokens: Tokens,
    /// One for each token, and the last for everyone else, so that a flood shuts no operator out.
    limiters: Vec<DefaultDirectRateLimiter>,
    hosts: Vec<String>,
    is_exposed: bool,
}

impl Access {
    pub fn new(settings: &ServeTable, tokens: Tokens) -> Self {
        let limiters = (0..=tokens.names().count()).map(|_| RateLimiter::direct(QUOTA)).collect();
        Self { tokens, limiters, hosts: settings.hosts.clone(), is_exposed: settings.is_exposed() }
    }

    fn holder(&self, request: &Request) -> Option<usize> {
        let (scheme, token) =
            request.headers().get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        self.tokens.position(token.trim()).filter(|_| scheme.eq_ignore_ascii_case("bearer"))
    }

    /// Another site can point its own name at this machine, but not an IP address or `localhost`.
    fn knows_host(&self, request: &Request) -> bool {
        let authority = request
            .headers()
            .get(header::HOST)
            .and_then(|host| Authority::try_from(host.as_bytes()).ok());
        authority.is_some_and(|authority| {
            let host = authority.host().to_lowercase();
            host == "localhost"
                || self.hosts.contains(&host)
                || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        })
    }
}

/// Comes before every request but the health check.
pub async fn admit(
    State(access): State<Arc<Access>>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let limiter = &access.limiters[access.holder(&request).unwrap_or(access.limiters.len() - 1)];
    if limiter.check().is_err() {
        return Err(Problem::new(
            StatusCode::TOO_MANY_REQUESTS,
            "Too many requests. Wait a second.",
        ));
    }
    if !access.knows_host(&request) {
        let cause = "This host name is not known. Add it to `hosts` under [serve].";
        return Err(Problem::new(StatusCode::MISDIRECTED_REQUEST, cause));
    }
    Ok(next.run(request).await)
}

/// Comes before whatever shows or changes the cluster.
pub async fn authorise(
    State(access): State<Arc<Access>>,
    mut request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let name = access.holder(&request).and_then(|at| access.tokens.names().nth(at));
    let has_offered = request.headers().contains_key(header::AUTHORIZATION);
    match name {
        Some(name) => _ = request.extensions_mut().insert(Caller(name.into())),
        None if request.method().is_safe() && !access.is_exposed && !has_offered => {}
        None if access.tokens.names().next().is_none() => {
            let cause = "The service has no tokens, so it takes no orders. Give it `token-file` under [serve].";
            return Err(Problem::new(StatusCode::UNAUTHORIZED, cause));
        }
        None if has_offered => {
            return Err(Problem::new(StatusCode::UNAUTHORIZED, "That token is not known."));
        }
        None => return Err(Problem::new(StatusCode::UNAUTHORIZED, "This needs a token.")),
    }
    Ok(next.run(request).await)
}
