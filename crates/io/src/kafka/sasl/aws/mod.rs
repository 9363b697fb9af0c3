//! MSK IAM: the token is a presigned request for `kafka-cluster:Connect`, which the broker has
//! AWS check. Signing needs no network, though finding credentials may.

mod credentials;

use std::time::{Duration, SystemTime};

use anyhow::Context;
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use itertools::Itertools;
use jiff::Timestamp;
use openssl::{hash::MessageDigest, sha::sha256};
use reqsign_aws_v4::Credential;

use self::credentials::Chain;
use super::{Token, hmac};
use crate::{formats::properties::Properties, kafka::socket::Address};

const SERVICE: &str = "kafka-cluster";
/// What AWS's own signers use.
const TOKEN_LIFE: Duration = Duration::from_secs(900);

pub struct Iam {
    /// From the name of a bootstrap server, if it is one of MSK's own.
    region: Option<String>,
    chain: Chain,
}

impl Iam {
    pub fn new(jaas: &Properties, bootstrap: &[Address]) -> Self {
        let region = bootstrap.iter().find_map(|address| region_of(&address.host));
        Self { region, chain: Chain::new(jaas) }
    }

    pub fn token(&self) -> anyhow::Result<Token> {
        let region = self.region.clone().or_else(|| self.chain.region()).context(
            "MSK IAM needs the cluster's region, and the bootstrap server's name does not show \
             it. Set AWS_REGION",
        )?;
        let credential = self.chain.credential(&region)?;
        let now = Timestamp::now();
        let url = presigned_url(&credential, &region, now)?;
        let lasts_until = credential.expires_in.map(|at| at.as_system_time());
        let expires = lasts_until.into_iter().chain([SystemTime::now() + TOKEN_LIFE]).min();
        Ok(Token { value: URL_SAFE_NO_PAD.encode(url), expires })
    }
}

/// MSK's names end like `.kafka.eu-west-1.amazonaws.com`.
fn region_of(host: &str) -> Option<String> {
    let host = host.to_ascii_lowercase();
    let mut labels = host.split('.').tuple_windows();
    let found = labels.find(|&(service, _, domain)| {
        matches!(service, "kafka" | "kafka-serverless") && domain == "amazonaws"
    });
    found.map(|(_, region, _)| region.into())
}

/// AWS Signature Version 4, in the query. `reqsign` cannot do this one: it presigns with an
/// unsigned payload, where MSK expects the hash of an empty one.
fn presigned_url(credential: &Credential, region: &str, now: Timestamp) -> anyhow::Result<String> {
    const ALGORITHM: &str = "AWS4-HMAC-SHA256";
    let host = format!("kafka.{region}.amazonaws.com");
    let time = now.strftime("%Y%m%dT%H%M%SZ").to_string();
    let scope = [&time[..8], region, SERVICE, "aws4_request"];
    // In the order of their names, as the signature requires.
    let parameters = [
        ("Action", Some(format!("{SERVICE}:Connect"))),
        ("X-Amz-Algorithm", Some(ALGORITHM.into())),
        ("X-Amz-Credential", Some(format!("{}/{}", credential.access_key_id, scope.join("/")))),
        ("X-Amz-Date", Some(time.clone())),
        ("X-Amz-Expires", Some(TOKEN_LIFE.as_secs().to_string())),
        ("X-Amz-Security-Token", credential.session_token.clone()),
        ("X-Amz-SignedHeaders", Some("host".into())),
    ];
    let pair = |(name, value): (_, Option<String>)| Some(format!("{name}={}", escape(&value?)));
    let query = parameters.into_iter().filter_map(pair).join("&");

    let request = format!("GET\n/\n{query}\nhost:{host}\n\nhost\n{}", hex(&sha256(b"")));
    let digest = hex(&sha256(request.as_bytes()));
    let to_sign = format!("{ALGORITHM}\n{time}\n{}\n{digest}", scope.join("/"));
    // Each part of the scope derives the next key, and the last key signs.
    let secret = format!("AWS4{}", credential.secret_access_key).into_bytes();
    let signature = (scope.into_iter().chain([&*to_sign]))
        .try_fold(secret, |key, part| hmac(MessageDigest::sha256(), &key, part.as_bytes()))?;
    let agent = escape(concat!("rackplan/", env!("CARGO_PKG_VERSION")));
    Ok(format!("https://{host}/?{query}&X-Amz-Signature={}&User-Agent={agent}", hex(&signature)))
}

/// AWS's rule, which differs from that of forms for a space, `*` and `~`.
fn escape(text: &str) -> String {
    let form: String = form_urlencoded::byte_serialize(text.as_bytes()).collect();
    form.replace('+', "%20").replace('*', "%2A").replace("%7E", "~")
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_region_is_read_from_msk_host_names_only() {
        for (host, region) in [
            ("b-1.demo.abc123.c2.kafka.eu-west-1.amazonaws.com", Some("eu-west-1")),
            ("boot-abc123.c1.kafka-serverless.us-east-2.amazonaws.com", Some("us-east-2")),
            ("b-1.kafka.abc123.c2.kafka.cn-north-1.amazonaws.com.cn", Some("cn-north-1")),
            ("kafka.internal.example.test", None),
        ] {
            assert_eq!(region_of(host).as_deref(), region);
        }
    }
}
