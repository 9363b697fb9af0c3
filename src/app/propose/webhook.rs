//! A message to a Slack-style incoming webhook. Its URL is a secret, and appears in no output.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use ureq::http::{Request, Uri};

use crate::{
    formats::{config::WebhookTable, toml_file::read_text},
    http,
    retry::Backoff,
    text::printable,
};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_TIMEOUT: Duration = Duration::from_secs(600);
const RETRIES: u32 = 2;
const MAX_RETRIES: u32 = 10;
const BACKOFF: Backoff =
    Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(30) };
/// Chat services cut or refuse long messages.
const MAX_CHARACTERS: usize = 3000;

pub struct Webhook {
    url: Uri,
    pub url_file: Option<PathBuf>,
    timeout: Duration,
    retries: u32,
}

struct Failure {
    cause: String,
    is_retriable: bool,
    retry_after: Option<Duration>,
}

impl Webhook {
    /// `locate` turns a path in the config into one that can be opened.
    pub fn new(settings: WebhookTable, locate: impl Fn(PathBuf) -> PathBuf) -> Result<Self> {
        let url_file = settings.url_file.map(locate);
        // Neither value is quoted back: it may be the URL itself, by mistake.
        let url = match (settings.url_env, &url_file) {
            (Some(name), None) => std::env::var(name)
                .map_err(|_| anyhow!("the environment variable that `url-env` names is not set"))?,
            (None, Some(path)) => read_text(path).context("`url-file`")?,
            _ => bail!("give one of `url-env` and `url-file`"),
        };
        let url = url.trim().parse::<Uri>().ok().filter(|url| {
            matches!(url.scheme_str(), Some("http" | "https"))
                && url.host().is_some_and(|host| !host.is_empty())
        });
        let url = url.context("the URL must be one line that begins with https or http")?;
        let timeout = settings.timeout.map_or(Ok(TIMEOUT), |t| humantime::parse_duration(&t));
        let timeout = timeout.ok().filter(|time| !time.is_zero() && *time <= MAX_TIMEOUT);
        let timeout = timeout.context("`timeout` must be a duration such as 10s, at most 10m")?;
        let retries = settings.retries.unwrap_or(RETRIES);
        ensure!(retries <= MAX_RETRIES, "`retries` must be at most {MAX_RETRIES}");
        Ok(Self { url, url_file, timeout, retries })
    }

    pub fn send(&self, text: &str) -> Result<()> {
        let body = payload(text);
        let sent = BACKOFF.retry(
            || self.post(&body),
            |failure, failures, due| {
                if !failure.is_retriable || failures > self.retries {
                    return None;
                }
                let pause = failure.retry_after.unwrap_or(due).min(BACKOFF.longest);
                let seconds = pause.as_secs();
                tracing::info!("Trying again in {seconds} s, as the webhook {}", failure.cause);
                Some(pause)
            },
        );
        sent.map_err(|failure| {
            anyhow!("the message is left for the next run, as the webhook {}", failure.cause)
        })
    }

    fn post(&self, body: &str) -> Result<(), Failure> {
        let request = Request::post(&self.url).header("content-type", "application/json");
        let request = request.body(body.as_bytes()).expect("the URL and the header are valid");
        let response = http::Client::new(self.timeout, 0).send(request).map_err(|cause| {
            Failure { cause: cause.to_string(), is_retriable: true, retry_after: None }
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(());
        }
        let retry_after = response.headers().get("retry-after");
        Err(Failure {
            cause: format!("answered {status}"),
            is_retriable: status.is_server_error() || matches!(status.as_u16(), 408 | 429),
            retry_after: retry_after
                .and_then(|seconds| seconds.to_str().ok()?.parse().ok())
                .map(Duration::from_secs),
        })
    }
}

/// Slack reads `<…>` as a link or a mention, and `*`, `_` and `~` as styles unless told not to.
fn payload(text: &str) -> String {
    let text = printable(text);
    let mut shown: String = text.chars().take(MAX_CHARACTERS).collect();
    if shown.len() < text.len() {
        shown += "… The rest is in its report.";
    }
    let shown = shown.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    serde_json::json!({ "text": shown, "mrkdwn": false }).to_string()
}
