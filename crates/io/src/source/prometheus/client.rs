//! Sends queries to Prometheus, and words its failures. No secret reaches a message.

use std::{
    env,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use ureq::http::{Request, Response, StatusCode};

use crate::{
    formats::{
        input::read_file,
        limits::{MAX_ANSWER_BYTES, MAX_SETTINGS_BYTES},
        prometheus::{self, Fault, Series},
    },
    http::{self, Failure},
};

const TOKEN_VARIABLE: &str = "RACKPLAN_PROMETHEUS_TOKEN";
const PASSWORD_VARIABLE: &str = "RACKPLAN_PROMETHEUS_PASSWORD";
const LIGHTEN: &str =
    "Give a shorter --window, or a --prometheus-query that reads a recording rule";

#[derive(Clone, Debug)]
pub struct Server {
    /// What comes before `/api/v1/query`. It holds no login.
    pub url: String,
    /// With a user, the secret is a password. Without one, it is a bearer token.
    pub user: Option<String>,
    /// Read at each load, since tokens are rotated. Without it, the environment gives the secret.
    pub secret_file: Option<PathBuf>,
    /// For each query.
    pub timeout: Duration,
}

pub struct Client<'a> {
    server: &'a Server,
    login: Option<Login>,
}

struct Login {
    scheme: &'static str,
    /// As sent.
    credentials: String,
    /// As given.
    secret: String,
}

impl<'a> Client<'a> {
    pub fn new(server: &'a Server) -> Result<Self> {
        Ok(Self { server, login: Login::read(server)? })
    }

    pub fn query(&self, promql: &str) -> Result<Vec<Series>> {
        tracing::debug!("asking Prometheus: {promql}");
        let response = self.exchange(promql)?;
        let status = response.status();
        if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            match &self.login {
                Some(_) if self.server.user.is_some() => {
                    bail!("it refused the user and password ({status})")
                }
                Some(_) => bail!("it refused the token ({status})"),
                None => bail!(
                    "it wants a login ({status}). Set {TOKEN_VARIABLE}, or give --prometheus-user \
                     and set {PASSWORD_VARIABLE}"
                ),
            }
        }
        match prometheus::read(response.body()) {
            Ok(series) if status.is_success() => Ok(series),
            Err(Fault::Failed { kind, message }) => match (kind.as_str(), self.quote(&message)) {
                ("bad_data", said) => bail!(
                    "it rejected a query: {said}. Check --prometheus-filter and \
                     --prometheus-query. The query was {promql}"
                ),
                (_, said) => bail!("it gave up on a query: {said}. {LIGHTEN}"),
            },
            Err(Fault::Partial(warning)) => bail!(
                "its answer is partial, so rates would be too low: {}. Try again once all its \
                 stores answer",
                self.quote(&warning)
            ),
            Err(Fault::CutShort) => bail!("its answer stops short. Try again"),
            _ if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
                bail!("it answered {status}. Try again later")
            }
            _ => bail!(
                "it answered {status}, with no result of a query. Give the URL that comes before \
                 /api/v1/query; redirects are not followed"
            ),
        }
    }

    fn exchange(&self, promql: &str) -> Result<Response<Vec<u8>>> {
        let mut request = Request::post(format!("{}/api/v1/query", self.server.url))
            .header("content-type", "application/x-www-form-urlencoded");
        if let Some(Login { scheme, credentials, .. }) = &self.login {
            request = request.header("authorization", format!("{scheme} {credentials}"));
        }
        let form =
            form_urlencoded::Serializer::new(String::new()).append_pair("query", promql).finish();
        let client = http::Client {
            carries_secret: self.login.is_some(),
            ..http::Client::new(self.server.timeout, MAX_ANSWER_BYTES)
        };
        client.send(request.body(form.as_bytes())?).map_err(|failure| match failure {
            Failure::Timeout => anyhow!(
                "it did not answer within {}. Raise --prometheus-timeout, or give a shorter --window",
                humantime::format_duration(self.server.timeout)
            ),
            Failure::TooLarge => anyhow!(
                "its answer is over the limit of {} MiB. Narrow it with --prometheus-filter",
                MAX_ANSWER_BYTES >> 20
            ),
            other => anyhow!("it {other}"),
        })
    }

    /// The start of the server's own words. A gateway may repeat the request's headers in them.
    fn quote(&self, text: &str) -> String {
        let secrets = self.login.iter().flat_map(|login| [&login.credentials, &login.secret]);
        let text = secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "[secret]"));
        format!("{:?}", text.chars().take(300).collect::<String>())
    }
}

impl Login {
    fn read(server: &Server) -> Result<Option<Self>> {
        let variable = if server.user.is_some() { PASSWORD_VARIABLE } else { TOKEN_VARIABLE };
        let secret = match &server.secret_file {
            // The name is not shown: it may be the secret itself, given by mistake.
            Some(path) => Some(read_secret(path).context("cannot use --prometheus-secret-file")?),
            None => env::var(variable).ok().filter(|secret| !secret.trim().is_empty()),
        };
        let Some(secret) = secret else {
            ensure!(
                server.user.is_none(),
                "--prometheus-user needs a password. Set {PASSWORD_VARIABLE}, or give \
                 --prometheus-secret-file"
            );
            return Ok(None);
        };
        let Some(user) = &server.user else {
            let token = secret.trim().to_owned();
            ensure!(
                token.bytes().all(|byte| byte.is_ascii_graphic()),
                "the token must be one word of ASCII, without \"Bearer\". For a password, give \
                 --prometheus-user"
            );
            return Ok(Some(Self { scheme: "Bearer", credentials: token.clone(), secret: token }));
        };
        let secret = secret.trim_end_matches(['\r', '\n']).to_owned();
        let credentials = openssl::base64::encode_block(format!("{user}:{secret}").as_bytes());
        Ok(Some(Self { scheme: "Basic", credentials, secret }))
    }
}

fn read_secret(path: &Path) -> Result<String> {
    let bytes = read_file(path, MAX_SETTINGS_BYTES)?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    ensure!(!text.trim().is_empty(), "it is empty");
    Ok(text.into_owned())
}
