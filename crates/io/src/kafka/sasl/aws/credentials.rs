//! AWS's usual chain of credentials, from `reqsign`: the environment, profiles with their roles,
//! single sign-on and helper programs, web identity, the container's role and the instance's.
//!
//! `reqsign` does no I/O or hashing of its own, so [`System`] lends it ours. AWS's own crates would
//! bring an async runtime, and a second HTTP and TLS stack.

use std::{
    path::Path,
    process::{Command, Stdio},
    sync::Arc,
};

use anyhow::bail;
use bytes::Bytes;
use futures_executor::block_on;
use openssl::hash::MessageDigest;
use parking_lot::Mutex;
use reqsign_aws_v4::{
    AssumeRoleCredentialProvider, Credential, DefaultCredentialProvider, RequestSigner,
    SharedConfig, StaticCredentialProvider,
};
use reqsign_core::{
    CommandExecute, CommandOutput, Context, Error, FileRead, HttpSend, OsEnv, ProvideCredential,
    Result, Signer, crypto::CryptoProvider,
};
use tracing::subscriber::{NoSubscriber, with_default};
use ureq::http::{Request, Response};

use crate::{
    formats::properties::Properties,
    kafka::{
        credentials::read_small,
        sasl::{hmac, http},
    },
};

/// The JAAS options of AWS's login module.
pub struct Chain {
    profile: Option<String>,
    role: Option<Role>,
}

struct Role {
    arn: String,
    session_name: String,
    external_id: Option<String>,
    sts_region: Option<String>,
    /// To assume it with, in place of the chain's.
    keys: Option<Credential>,
}

impl Chain {
    pub fn new(jaas: &Properties) -> Self {
        let option = |name| jaas.get(name).map(String::from);
        let keys = option("awsRoleAccessKeyId").zip(option("awsRoleSecretAccessKey"));
        let role = option("awsRoleArn").map(|arn| Role {
            arn,
            session_name: option("awsRoleSessionName").unwrap_or("rackplan".into()),
            external_id: option("awsRoleExternalId"),
            sts_region: option("awsStsRegion"),
            keys: keys.map(|(access_key_id, secret_access_key)| Credential {
                access_key_id,
                secret_access_key,
                session_token: option("awsRoleSessionToken"),
                expires_in: None,
            }),
        });
        Self { profile: option("awsProfileName"), role }
    }

    /// The region of the environment or the profile.
    pub fn region(&self) -> Option<String> {
        let shared = self.profile.iter().fold(SharedConfig::new(), SharedConfig::with_profile);
        let context = System::new().context();
        quietly(shared.load(&context)).ok()?.region().map(String::from)
    }

    pub fn credential(&self, region: &str) -> anyhow::Result<Credential> {
        let Some(role) = &self.role else { return self.own_credential() };
        let own = role.keys.clone().map_or_else(|| self.own_credential(), Ok)?;
        let mut keys = StaticCredentialProvider::new(&own.access_key_id, &own.secret_access_key);
        if let Some(token) = &own.session_token {
            keys = keys.with_session_token(token);
        }
        let region = role.sts_region.as_deref().unwrap_or(region);
        let system = System::new();
        let signer = Signer::new(system.context(), keys, RequestSigner::new("sts", region));
        let sts = AssumeRoleCredentialProvider::new(role.arn.clone(), signer)
            .with_role_session_name(role.session_name.clone())
            .with_region(region.into())
            .with_regional_sts_endpoint();
        let sts = role.external_id.iter().cloned().fold(sts, |sts, id| sts.with_external_id(id));
        system
            .outcome(quietly(sts.provide_credential(&system.context())), "cannot assume awsRoleArn")
    }

    fn own_credential(&self) -> anyhow::Result<Credential> {
        let chain = DefaultCredentialProvider::builder();
        let (chain, none) = match &self.profile {
            // Falling back on the machine's own identity would log in as someone else.
            Some(name) => (
                chain.no_env().no_web_identity().no_ecs().no_imds().with_profile(name),
                "the profile that awsProfileName names gives no AWS credentials",
            ),
            None => (
                chain,
                "MSK IAM found no AWS credentials in the environment, the profile, a web \
                 identity, the container or the instance",
            ),
        };
        let system = System::new();
        system.outcome(quietly(chain.build().provide_credential(&system.context())), none)
    }
}

/// `reqsign` logs its errors whole, and they can quote an answer that holds keys.
fn quietly<T>(future: impl Future<Output = T>) -> T {
    with_default(NoSubscriber::default(), || block_on(future))
}

/// This machine's files, network and programs.
#[derive(Clone, Debug)]
struct System {
    /// The chain passes over a source that fails, so the causes are kept here.
    failures: Arc<Mutex<Vec<String>>>,
}

impl System {
    fn new() -> Self {
        Self { failures: Arc::default() }
    }

    fn context(&self) -> Context {
        Context::new()
            .with_env(OsEnv)
            .with_file_read(self.clone())
            .with_http_send(self.clone())
            .with_command_execute(self.clone())
            .with_crypto(self.clone())
    }

    fn note(&self, failure: String) {
        self.failures.lock().push(failure);
    }

    /// The credential, or an error that starts with `failed` and goes on to the causes.
    fn outcome(
        &self,
        found: Result<Option<Credential>>,
        failed: &str,
    ) -> anyhow::Result<Credential> {
        let failures = self.failures.lock();
        match found {
            Ok(Some(credential)) => Ok(credential),
            // After a refusal, `reqsign`'s own message would quote the whole answer.
            _ if !failures.is_empty() => bail!("{failed}: {}", failures.join("; ")),
            Ok(None) => bail!("{failed}"),
            Err(error) => bail!("{failed}: {error}"),
        }
    }
}

impl FileRead for System {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        read_small(Path::new(path)).map_err(|_| Error::unexpected(format!("cannot read {path}")))
    }
}

impl HttpSend for System {
    async fn http_send(&self, request: Request<Bytes>) -> Result<Response<Bytes>> {
        let host = request.uri().host().unwrap_or_default().to_owned();
        let client = http::for_aws(request.uri().scheme_str() == Some("http"));
        let (head, body) = request.into_parts();
        let answer = client.send(Request::from_parts(head, &body)).map_err(|cause| {
            self.note(format!("{host} {cause}"));
            Error::unexpected("a request failed")
        })?;
        if !answer.status().is_success() {
            let code = sts_error_code(answer.body()).map(|code| format!(" ({code})"));
            self.note(format!("{host} answered {}{}", answer.status(), code.unwrap_or_default()));
        }
        Ok(answer.map(Bytes::from))
    }
}

/// Such as `AccessDenied` or `ExpiredToken`.
fn sts_error_code(xml: &[u8]) -> Option<&str> {
    let (code, _) = str::from_utf8(xml).ok()?.split_once("<Code>")?.1.split_once("</Code>")?;
    code.bytes().all(|byte| byte.is_ascii_alphabetic()).then_some(code)
}

impl CommandExecute for System {
    /// Runs a profile's `credential_process`.
    async fn command_execute(&self, program: &str, arguments: &[&str]) -> Result<CommandOutput> {
        let output = Command::new(program).args(arguments).stdin(Stdio::null()).output();
        let output = output.map_err(|error| {
            self.note(format!("credential_process cannot be run ({})", error.kind()));
            Error::unexpected("a program failed")
        })?;
        if !output.status.success() {
            self.note(format!("credential_process ended with {}", output.status));
        }
        let status = output.status.code().unwrap_or(-1);
        Ok(CommandOutput { status, stdout: output.stdout, stderr: Vec::new() })
    }
}

impl CryptoProvider for System {
    fn sha1(&self, input: &[u8]) -> Result<[u8; 20]> {
        Ok(openssl::sha::sha1(input))
    }

    fn sha256(&self, input: &[u8]) -> Result<[u8; 32]> {
        Ok(openssl::sha::sha256(input))
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> Result<[u8; 20]> {
        sized_hmac(MessageDigest::sha1(), key, input)
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32]> {
        sized_hmac(MessageDigest::sha256(), key, input)
    }
}

fn sized_hmac<const N: usize>(digest: MessageDigest, key: &[u8], input: &[u8]) -> Result<[u8; N]> {
    let code = hmac(digest, key, input).ok().and_then(|code| code.try_into().ok());
    code.ok_or_else(|| Error::unexpected("OpenSSL cannot compute an HMAC"))
}
