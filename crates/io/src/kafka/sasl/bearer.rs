//! OAUTHBEARER (RFC 7628): shows the broker a token, and keeps that token fresh.

use std::time::{Duration, SystemTime};

use anyhow::{anyhow, ensure};
use itertools::Itertools;
use parking_lot::Mutex;

use super::{Exchange, Rejected, Token, aws::Iam, explain_rejection, oauth::OAuth};
use crate::formats::properties::Properties;

/// How much of a token's life passes before a new one is fetched, as in Java's client.
const RENEW_AFTER: f64 = 0.8;
/// For a token that does not say when it expires.
const ASSUMED_LIFE: Duration = Duration::from_secs(60);

pub struct Bearer {
    source: Source,
    /// Sent beside the token. Confluent Cloud names the cluster and the identity pool this way.
    pub extensions: Vec<(String, String)>,
    /// With the time from which a new one is wanted.
    cached: Mutex<Option<(Token, SystemTime)>>,
}

enum Source {
    OAuth(OAuth),
    Iam(Box<Iam>),
}

impl Bearer {
    pub fn for_iam(iam: Iam) -> Self {
        Self {
            source: Source::Iam(Box::new(iam)),
            extensions: Vec::new(),
            cached: Mutex::default(),
        }
    }

    pub fn for_oauth(properties: &Properties, jaas: Properties) -> anyhow::Result<Self> {
        let extensions = extensions(properties, &jaas)?;
        let source = Source::OAuth(OAuth::new(properties, jaas)?);
        Ok(Self { source, extensions, cached: Mutex::default() })
    }

    /// A current token. Connections share it, and wait for one another while it is fetched.
    pub fn token(&self) -> anyhow::Result<String> {
        let mut cached = self.cached.lock();
        let now = SystemTime::now();
        if let Some((token, _)) = cached.as_ref().filter(|(_, renew_at)| now < *renew_at) {
            return Ok(token.value.clone());
        }
        let fetched = match &self.source {
            Source::OAuth(oauth) => oauth.token(),
            Source::Iam(iam) => iam.token(),
        };
        let is_valid = |token: &Token| token.expires.is_some_and(|at| SystemTime::now() < at);
        let token = match (fetched, cached.take()) {
            (Ok(token), _) => token,
            // An outage at the issuer need not matter while the old token lasts.
            (Err(error), Some((old, _))) if is_valid(&old) => {
                tracing::warn!("Cannot renew the token, so the old one is kept: {error:#}.");
                old
            }
            (Err(error), _) => return Err(error),
        };
        let life = token.expires.map(|at| at.duration_since(now).unwrap_or_default());
        let renew_at = now + life.unwrap_or(ASSUMED_LIFE).mul_f64(RENEW_AFTER);
        Ok(cached.insert((token, renew_at)).0.value.clone())
    }

    pub fn log_in(&self, exchange: &mut Exchange) -> anyhow::Result<()> {
        let token = self.token()?;
        let extensions = self.extensions.iter().map(|(key, value)| format!("{key}={value}\x01"));
        let message = format!("n,,\x01auth=Bearer {token}\x01{}\x01", extensions.format(""));
        let mut status = None;
        // An empty answer is success. Any other is an error in JSON.
        let outcome = exchange(message.as_bytes()).and_then(|answer| {
            status = super::oauth::error_code(&answer, "status");
            if answer.is_empty() { Ok(()) } else { Err(Rejected.into()) }
        });
        explain_rejection(outcome, || {
            // It may have been revoked or replaced, so the next login fetches another.
            let expiry = self.cached.lock().take().and_then(|(token, _)| token.expires);
            let status = status.map(|status| format!(" ({status})")).unwrap_or_default();
            match &self.source {
                _ if expiry.is_some_and(|at| at <= SystemTime::now()) => {
                    anyhow!("the broker refused the token, which has expired")
                }
                Source::OAuth(_) => anyhow!(
                    "the broker refused the token{status}. Check its issuer, audience and scope, \
                     and any SASL extensions"
                ),
                Source::Iam(_) => anyhow!(
                    "the broker refused the AWS credentials. Check the region, this machine's \
                     clock, and that IAM allows them kafka-cluster:Connect on this cluster"
                ),
            }
        })
    }
}

/// Java's `extension_NAME` options, and librdkafka's list of `NAME=VALUE`.
fn extensions(properties: &Properties, jaas: &Properties) -> anyhow::Result<Vec<(String, String)>> {
    let java = jaas.iter().filter_map(|(k, value)| Some((k.strip_prefix("extension_")?, value)));
    let listed = properties.get("sasl.oauthbearer.extensions").into_iter();
    let listed = listed.flat_map(|all| all.split(',')).map(str::trim);
    let listed = listed.map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    let mut extensions = Vec::new();
    for (key, value) in java.chain(listed).sorted() {
        let is_key = !matches!(key, "" | "auth") && key.bytes().all(|b| b.is_ascii_alphabetic());
        let is_value = !value.is_empty() && value.bytes().all(|b| (b' '..=b'~').contains(&b));
        ensure!(
            is_key && is_value,
            "a SASL extension needs a name of letters, other than auth, and a value in ASCII"
        );
        extensions.push((key.into(), value.into()));
    }
    Ok(extensions)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its token is due for renewal, from a source that fails.
    fn holding(expires: SystemTime) -> Bearer {
        let token = Token { value: "old".into(), expires: Some(expires) };
        Bearer {
            source: Source::OAuth(OAuth::File("".into())),
            extensions: Vec::new(),
            cached: Mutex::new(Some((token, SystemTime::UNIX_EPOCH))),
        }
    }

    #[test]
    fn a_token_that_cannot_be_renewed_serves_until_it_expires() {
        let (now, hour) = (SystemTime::now(), Duration::from_secs(3600));
        assert_eq!(holding(now + hour).token().unwrap(), "old");
        assert!(holding(now - hour).token().is_err());
    }
}
