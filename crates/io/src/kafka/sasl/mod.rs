//! The ways to log in, and which of them the client properties ask for.

mod aws;
mod bearer;
mod http;
mod kerberos;
mod oauth;
mod scram;

use anyhow::{Context, anyhow, bail};
use bytes::Bytes;

pub use self::bearer::Bearer;
use self::{aws::Iam, kerberos::Kerberos, scram::Hash};
use super::{credentials::unsupported, socket::Address};
use crate::formats::{jaas, properties::Properties};

#[derive(Clone)]
pub struct Token {
    pub value: String,
    pub expires: Option<std::time::SystemTime>,
}

/// Sends one SASL message and returns the broker's, or [`Rejected`].
pub type Exchange<'a> = dyn FnMut(&[u8]) -> anyhow::Result<Bytes> + 'a;

#[derive(Debug, thiserror::Error)]
#[error("the broker refused the login")]
pub struct Rejected;

pub enum Sasl {
    Plain(User),
    Scram(Hash, User),
    /// OAuth, and MSK IAM too: MSK takes its signature as a bearer token on the same port.
    Bearer(Box<Bearer>),
    Kerberos(Kerberos),
}

impl Sasl {
    /// Opens no file and no connection.
    pub fn new(properties: &Properties, bootstrap: &[Address]) -> anyhow::Result<Self> {
        let jaas_text = properties.get("sasl.jaas.config");
        let jaas = jaas_text.map(jaas::options).transpose()?.unwrap_or_default();
        if jaas.is("tokenauth", "true") {
            return Err(unsupported("a delegation token"));
        }
        let handlers = ["sasl.login.callback.handler.class", "sasl.client.callback.handler.class"];
        let names_iam = |key| properties.get(key).is_some_and(|c| c.contains(".msk.auth.iam."));
        let user = || User::new(properties, &jaas);
        let iam = || Self::Bearer(Box::new(Bearer::for_iam(Iam::new(&jaas, bootstrap))));
        let mechanism = properties.first(&["sasl.mechanism", "sasl.mechanisms"]);
        Ok(match mechanism.map(str::to_ascii_uppercase).as_deref() {
            Some("PLAIN") => Self::Plain(user()?),
            Some("SCRAM-SHA-256") => Self::Scram(Hash::Sha256, user()?),
            Some("SCRAM-SHA-512") => Self::Scram(Hash::Sha512, user()?),
            Some("AWS_MSK_IAM") => iam(),
            Some("OAUTHBEARER") if handlers.into_iter().any(names_iam) => iam(),
            Some("OAUTHBEARER") => Self::Bearer(Box::new(Bearer::for_oauth(properties, jaas)?)),
            None if jaas_text.is_some_and(|text| !text.contains("Krb5LoginModule"))
                || properties.has("sasl.username") =>
            {
                bail!("sasl.mechanism is not set, and its default, GSSAPI, does not fit this login")
            }
            None | Some("GSSAPI") => Self::Kerberos(Kerberos::new(properties, &jaas)?),
            Some(_) => return Err(unsupported("this sasl.mechanism")),
        })
    }

    /// As the broker knows it.
    pub fn mechanism(&self) -> &'static str {
        match self {
            Self::Plain(_) => "PLAIN",
            Self::Scram(Hash::Sha256, _) => "SCRAM-SHA-256",
            Self::Scram(Hash::Sha512, _) => "SCRAM-SHA-512",
            Self::Bearer(_) => "OAUTHBEARER",
            Self::Kerberos(_) => "GSSAPI",
        }
    }

    /// Call it before the first connection is made.
    pub fn set_environment(&self) {
        if let Self::Kerberos(kerberos) = self {
            kerberos.set_environment();
        }
    }

    /// Makes sure of a current token or ticket.
    pub fn prepare(&self) -> anyhow::Result<()> {
        match self {
            Self::Plain(_) | Self::Scram(..) => Ok(()),
            Self::Bearer(bearer) => bearer.token().map(drop),
            Self::Kerberos(kerberos) => kerberos.credentials().map(drop),
        }
    }

    /// Call it before each request, for credentials that can be renewed only while they last.
    pub fn renew_if_due(&self) {
        if let Self::Kerberos(kerberos) = self {
            kerberos.renew_if_due();
        }
    }

    pub fn log_in(&self, host: &str, exchange: &mut Exchange) -> anyhow::Result<()> {
        let outcome = match self {
            Self::Bearer(bearer) => return bearer.log_in(exchange),
            Self::Kerberos(kerberos) => return kerberos.log_in(host, exchange),
            Self::Scram(hash, user) => scram::log_in(*hash, user, exchange),
            Self::Plain(user) => {
                let message = format!("\0{}\0{}", user.name, user.password);
                exchange(message.as_bytes()).map(drop)
            }
        };
        explain_rejection(outcome, || {
            let hint = match self {
                Self::Plain(user) | Self::Scram(_, user) if !user.is_ascii() => {
                    ". Like Java, rackplan reads the file as ISO 8859-1: write é as \\u00e9"
                }
                _ => "",
            };
            anyhow!("the broker refused the user name or password for {}{hint}", self.mechanism())
        })
    }
}

/// Replaces a bare [`Rejected`] with its likely cause.
fn explain_rejection(
    outcome: anyhow::Result<()>,
    cause: impl FnOnce() -> anyhow::Error,
) -> anyhow::Result<()> {
    outcome.map_err(|error| if error.is::<Rejected>() { cause() } else { error })
}

pub struct User {
    pub name: String,
    pub password: String,
}

impl User {
    fn new(properties: &Properties, jaas: &Properties) -> anyhow::Result<Self> {
        let credential = |name: &str| {
            let value = jaas.get(name).or(properties.get(&format!("sasl.{name}")));
            value.map(String::from).with_context(|| {
                format!(
                    "SASL needs a {name}, in sasl.jaas.config or sasl.{name}. If \
                     sasl.jaas.config spans lines, end each but the last with a backslash"
                )
            })
        };
        Ok(Self { name: credential("username")?, password: credential("password")? })
    }

    fn is_ascii(&self) -> bool {
        self.name.is_ascii() && self.password.is_ascii()
    }
}

fn hmac(digest: openssl::hash::MessageDigest, key: &[u8], data: &[u8]) -> anyhow::Result<Vec<u8>> {
    let key = openssl::pkey::PKey::hmac(key)?;
    Ok(openssl::sign::Signer::new(digest, &key)?.sign_oneshot_to_vec(data)?)
}
