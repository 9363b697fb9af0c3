//! OAuth tokens: from a token endpoint by client credentials, or from a file.

use std::{
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::{Context, anyhow, bail, ensure};
use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use serde_json::Value;
use ureq::http::{Request, Uri};

use super::{Token, http};
use crate::{
    formats::properties::Properties,
    kafka::credentials::{read_small, unsupported},
};

const URL: &str = "sasl.oauthbearer.token.endpoint.url";

/// The error codes of OAuth (RFC 6749 and 6750). Anything else from a server could be a secret.
const ERROR_CODES: [&str; 9] = [
    "access_denied",
    "insufficient_scope",
    "invalid_client",
    "invalid_grant",
    "invalid_request",
    "invalid_scope",
    "invalid_token",
    "unauthorized_client",
    "unsupported_grant_type",
];

pub enum OAuth {
    /// Something else keeps it fresh, as Kubernetes does a service account's token.
    File(PathBuf),
    Endpoint(Box<Endpoint>),
}

pub struct Endpoint {
    url: Uri,
    authorization: String,
    form: String,
    /// Java takes the endpoint's `ssl.` settings from here, and not from those for the brokers.
    jaas: Properties,
}

impl OAuth {
    pub fn new(properties: &Properties, jaas: Properties) -> anyhow::Result<Self> {
        let assertion = "sasl.oauthbearer.assertion.";
        if properties
            .first(&[&format!("{assertion}file"), &format!("{assertion}private.key.file")])
            .is_some()
        {
            return Err(unsupported("a signed OAuth assertion"));
        }
        // The JAAS options that start with `oauth.` are those of Strimzi's login handler.
        if let Some(path) = jaas.get("oauth.access.token.location") {
            return Ok(Self::File(path.into()));
        }
        let url = properties.get(URL).or(jaas.get("oauth.token.endpoint.uri"));
        let url = url.with_context(|| {
            format!("OAUTHBEARER needs {URL}: a token endpoint, or file: and a token file's path")
        })?;
        if let Some(path) = url.strip_prefix("file:") {
            return Ok(Self::File(path.strip_prefix("//").unwrap_or(path).into()));
        }
        let url: Option<Uri> = url.parse().ok();
        let url = url.filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
        let url = url.with_context(|| format!("{URL} must be an https:, http: or file: URL"))?;

        // Kafka 4.1's key, then librdkafka's, then the JAAS options.
        let setting = |name: &str, option: &str| {
            let keys = ["client.credentials.", ""].map(|p| format!("sasl.oauthbearer.{p}{name}"));
            let strimzi = format!("oauth.{name}");
            properties.first(&[&keys[0], &keys[1]]).or(jaas.first(&[option, &strimzi]))
        };
        let encodes = properties.is("sasl.oauthbearer.header.urlencode", "true");
        let credential = |name: &str, option: &str| {
            let value = setting(name, option).with_context(|| {
                format!(
                    "the token endpoint needs {option} in sasl.jaas.config, or \
                     sasl.oauthbearer.client.credentials.{name}"
                )
            })?;
            anyhow::Ok(match encodes {
                true => form_urlencoded::byte_serialize(value.as_bytes()).collect(),
                false => value.to_owned(),
            })
        };
        let id = credential("client.id", "clientId")?;
        let secret = credential("client.secret", "clientSecret")?;
        let form = form_urlencoded::Serializer::new(String::new())
            .append_pair("grant_type", "client_credentials")
            .extend_pairs(setting("scope", "scope").map(|scope| ("scope", scope)))
            .extend_pairs(jaas.get("oauth.audience").map(|audience| ("audience", audience)))
            .finish();
        let authorization = format!("Basic {}", STANDARD.encode(format!("{id}:{secret}")));
        Ok(Self::Endpoint(Box::new(Endpoint { url, authorization, form, jaas })))
    }

    pub fn token(&self) -> anyhow::Result<Token> {
        match self {
            Self::File(path) => from_file(path),
            Self::Endpoint(endpoint) => endpoint.token().context("cannot get an OAuth token"),
        }
    }
}

fn from_file(path: &Path) -> anyhow::Result<Token> {
    let bytes = read_small(path).context("cannot read the token file")?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    token(text.trim(), None).context("the token file must hold the token and nothing else")
}

impl Endpoint {
    fn token(&self) -> anyhow::Result<Token> {
        let request = Request::post(&self.url)
            .header("authorization", &self.authorization)
            .header("accept", "application/json")
            .header("content-type", "application/x-www-form-urlencoded")
            .body(self.form.as_bytes())?;
        let asked = SystemTime::now();
        let answer =
            http::for_token_endpoint(&self.jaas).context("sasl.jaas.config")?.send(request);
        let answer = answer.map_err(|cause| anyhow!("the token endpoint {cause}"))?;
        let status = answer.status();
        if !status.is_success() {
            let code = error_code(answer.body(), "error");
            let advice = match (code, status.as_u16()) {
                (Some("invalid_scope"), _) => ". Check the scope",
                (Some("invalid_client"), _) | (_, 401) => ". Check the client id and secret",
                _ => "",
            };
            let code = code.map(|code| format!(" ({code})")).unwrap_or_default();
            bail!("the token endpoint answered {status}{code}{advice}");
        }
        let json: Value = serde_json::from_slice(answer.body()).unwrap_or_default();
        let value = json["access_token"].as_str().or(json["id_token"].as_str());
        let value = value.context("the token endpoint's answer holds no access_token")?;
        let expires = after(asked, &json["expires_in"]);
        token(value, expires).context("the token endpoint's access_token cannot be used")
    }
}

/// `stated` is when its issuer says that it expires. A JWT says so itself.
fn token(value: &str, stated: Option<SystemTime>) -> anyhow::Result<Token> {
    let is_legal = |b: u8| b.is_ascii_alphanumeric() || b"-._~+/=".contains(&b);
    ensure!(!value.is_empty(), "it is empty");
    ensure!(value.bytes().all(is_legal), "it has characters that no bearer token has");
    let claims = value.split('.').nth(1).and_then(|part| URL_SAFE_NO_PAD.decode(part).ok());
    let claims: Option<Value> = claims.and_then(|json| serde_json::from_slice(&json).ok());
    let claimed = claims.and_then(|claims| after(SystemTime::UNIX_EPOCH, &claims["exp"]));
    Ok(Token { value: value.into(), expires: stated.into_iter().chain(claimed).min() })
}

/// Some issuers write the number of seconds as a string.
fn after(start: SystemTime, seconds: &Value) -> Option<SystemTime> {
    let seconds = seconds.as_f64().or_else(|| seconds.as_str()?.parse().ok())?;
    start.checked_add(Duration::try_from_secs_f64(seconds).ok()?)
}

/// The standard error code in one field of a JSON answer, if there is one.
pub fn error_code(json: &[u8], field: &str) -> Option<&'static str> {
    let json: Value = serde_json::from_slice(json).ok()?;
    ERROR_CODES.into_iter().find(|&code| json[field] == code)
}
