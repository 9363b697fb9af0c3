//! OAUTHBEARER. The broker runs Kafka's validator of unsigned tokens, which checks expiry and scope.

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use serde_json::json;

use super::{
    Secured,
    mock::{MockCluster, State},
    web::Web,
};
use crate::harness::Run;

pub const MODULE: &str = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule";
const CLIENT: &str = r#"clientId="app" clientSecret="a+b s3cr3t" scope="kafka""#;
const HOUR: i64 = 3600;

/// Every token starts with this, so that a search finds any of them.
pub fn token_header() -> String {
    URL_SAFE_NO_PAD.encode(r#"{"alg":"none"}"#)
}

pub fn token(scope: &str, seconds: i64) -> String {
    let expiry = jiff::Timestamp::now().as_second() + seconds;
    let claims = json!({"sub": "reader", "scope": scope, "exp": expiry});
    format!("{}.{}.", token_header(), URL_SAFE_NO_PAD.encode(claims.to_string()))
}

/// Gives a token for the scope that is asked for, to the one client that it knows.
pub fn issuer(cluster: &Secured, https: bool, seconds: i64) -> Web {
    let pem = https.then(|| cluster.path("broker.pem"));
    Web::start(pem.as_deref(), move |request| {
        let login = format!("authorization: Basic {}\r\n", STANDARD.encode("app:a+b s3cr3t"));
        let scope = request.split_once("\r\n\r\ngrant_type=client_credentials&scope=");
        match scope.filter(|_| request.starts_with("POST /token ") && request.contains(&login)) {
            Some((_, scope)) => (200, json!({"access_token": token(scope, seconds)}).to_string()),
            None => (401, json!({"error": "invalid_client", "sent": request}).to_string()),
        }
    })
}

fn with_url(url: &str, options: &str) -> String {
    format!(
        "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER\n\
         sasl.oauthbearer.token.endpoint.url={url}\nsasl.jaas.config={MODULE} required {options};\n"
    )
}

pub fn with_issuer(issuer: &Web) -> String {
    with_url(&format!("{}/token", issuer.url), CLIENT)
}

pub fn with_file(cluster: &Secured, file: &str) -> String {
    with_url(&format!("file://{}", cluster.path(file).display()), "")
}

pub fn client_credentials_log_in(cluster: &Secured) {
    let web = issuer(cluster, false, HOUR);
    let url = format!("{}/token", web.url);
    let keys = |prefix: &str| {
        format!(
            "{prefix}client.id=app\n{prefix}client.secret=a+b s3cr3t\nsasl.oauthbearer.scope=kafka"
        )
    };
    let strimzi = format!(
        r#"oauth.token.endpoint.uri="{url}" oauth.client.id="app" oauth.client.secret="a+b s3cr3t" oauth.scope="kafka""#
    );
    let forms = [
        with_issuer(&web),
        with_url(&url, "") + &keys("sasl.oauthbearer.client.credentials."),
        with_url(&url, "") + &keys("sasl.oauthbearer."),
        with_url("", &strimzi),
    ];
    forms.iter().for_each(|form| cluster.sees_everything("OAUTH", form));
    assert_eq!(web.requests().len(), forms.len(), "one token serves every connection");

    let web = issuer(cluster, true, HOUR);
    for prefix in ["", "oauth."] {
        let trust = format!(r#"{CLIENT} {prefix}ssl.truststore.location="trust.jks""#);
        cluster.sees_everything("OAUTH", &with_url(&format!("{}/token", web.url), &trust));
    }
}

pub fn a_token_file_logs_in(cluster: &Secured) {
    for (before, after) in [("", ""), ("", "\n"), ("\u{feff}", "\r\n")] {
        cluster.write("token", &format!("{before}{}{after}", token("kafka", HOUR)));
        cluster.sees_everything("OAUTH", &with_file(cluster, "token"));
    }
}

pub fn each_oauth_failure_names_its_cause(cluster: &Secured) {
    let (web, untrusted) = (issuer(cluster, false, HOUR), issuer(cluster, true, HOUR));
    let page = Web::start(None, |_| (200, "<html>s3cr3t</html>".into()));
    let redirect = Web::start(None, |_| (302, String::new()));
    let good = with_issuer(&web);
    cluster.write("expired", &token("kafka", -HOUR));
    cluster.write("json", &json!({"access_token": token("kafka", HOUR)}).to_string());
    for (properties, cause) in [
        (good.replace("a+b", "bad"), "401 Unauthorized (invalid_client). Check the client id"),
        (good.replace("\"kafka\"", "\"other\""), "refused the token (insufficient_scope)"),
        (good.replace("clientSecret", "secret"), "needs clientSecret"),
        (with_issuer(&untrusted), "failed the TLS handshake"),
        (good.replace("scope=", "ssl.enabled.protocols=TLSv1.3 scope="), "cannot limit the TLS"),
        (with_issuer(&page), "holds no access_token"),
        (with_issuer(&redirect), "answered 302"),
        (with_url("", CLIENT), "needs sasl.oauthbearer.token.endpoint.url"),
        (with_file(cluster, "expired"), "the token, which has expired"),
        (with_file(cluster, "json"), "the token and nothing else"),
        (with_file(cluster, "absent"), "cannot read the token file"),
    ] {
        cluster.fails("OAUTH", &properties, cause);
    }
    // Like Java, it sends the secret as it stands unless told to encode it.
    cluster.fails("OAUTH", &format!("{good}sasl.oauthbearer.header.urlencode=true"), "401");
    assert!(web.requests().last().unwrap().contains(&STANDARD.encode("app:a%2Bb+s3cr3t")));
}

/// A real broker does not say which extensions it was sent.
pub fn every_connection_sends_the_extensions(cluster: &Secured) {
    let token = token("kafka", HOUR);
    cluster.write("token", &token);
    let mock = MockCluster::start(State::default());
    let options = r#"extension_logicalCluster="lkc-1" extension_identityPoolId="pool-2""#;
    let properties = with_url("file:token", options);
    cluster.command_at("snapshot", &mock.address(), &properties).args(["--sample", "1s"]).success();
    let expected = format!(
        "n,,\x01auth=Bearer {token}\x01identityPoolId=pool-2\x01logicalCluster=lkc-1\x01\x01"
    );
    let logins = &mock.state().logins;
    assert!(logins.len() > 1 && logins.iter().all(|login| *login == expected), "{logins:?}");
}
