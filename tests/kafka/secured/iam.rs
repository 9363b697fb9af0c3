//! MSK IAM, with made-up keys. There is no MSK to try it on, so a mock cluster takes the token, and
//! AWS's own Java library says what it should be. Nothing here can reach AWS or instance metadata.

use std::{collections::BTreeMap, fs, process::Command, time::Duration};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde_json::json;
use tempfile::TempDir;

use super::{
    mock::{MockCluster, State},
    web::Web,
};
use crate::harness::{Finished, Leashed, Run, rackplan, wait_until};

const JAVA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kafka/secured/iam/java.sh");
const REGION: (&str, &str) = ("AWS_REGION", "eu-west-1");
const KEYS: [(&str, &str); 2] =
    [("AWS_ACCESS_KEY_ID", "FROMENVIRONMENT"), ("AWS_SECRET_ACCESS_KEY", "made/up+s3cr3t")];
const ROLE: &str = "arn:aws:iam::111122223333:role/planner";

type Variables<'a> = [(&'a str, &'a str)];

/// A home folder, and a proxy that stops any request that would leave this machine.
struct Machine {
    home: TempDir,
    proxy: Web,
}

impl Machine {
    fn new() -> Self {
        let home = TempDir::new().unwrap();
        fs::create_dir(home.path().join(".aws")).unwrap();
        Self { home, proxy: Web::start(None, |_| (403, String::new())) }
    }

    fn write(&self, file: &str, content: &str) {
        fs::write(self.home.path().join(file), content).unwrap();
    }

    fn confine(&self, command: &mut Command, variables: &Variables) {
        for (name, _) in std::env::vars() {
            if name.starts_with("AWS_") || name.to_ascii_uppercase().ends_with("_PROXY") {
                command.env_remove(name);
            }
        }
        command.current_dir(&self.home).env("HOME", self.home.path());
        command.env("AWS_EC2_METADATA_DISABLED", "true").env("ALL_PROXY", &self.proxy.url);
        command.envs(variables.iter().copied());
    }

    /// Reads a mock cluster, and gives the last login that it saw.
    fn run(&self, properties: &str, variables: &Variables) -> (Finished, Option<String>) {
        let cluster = MockCluster::start(State::default());
        self.write("client.properties", &format!("security.protocol=SASL_PLAINTEXT\n{properties}"));
        let mut command = rackplan();
        command
            .args(["snapshot", "--command-config", "client.properties"])
            .env("RUST_LOG", "trace");
        self.confine(command.args(["--bootstrap-server", &cluster.address()]), variables);
        let finished = command.finish();
        for secret in ["s3cr3t", "X-Amz-", &URL_SAFE_NO_PAD.encode("https://kafka.eu")[..20]] {
            assert!(!finished.to_string().contains(secret), "{finished}");
        }
        assert_eq!(self.proxy.requests(), [""; 0]);
        (finished, cluster.state().logins.pop())
    }

    #[track_caller]
    fn token(&self, properties: &str, variables: &Variables) -> SignedUrl {
        let (finished, login) = self.run(properties, variables);
        finished.success();
        let login = login.unwrap();
        SignedUrl::of(login.strip_prefix("n,,\x01auth=Bearer ").unwrap().trim_end_matches('\x01'))
    }

    #[track_caller]
    fn key_id(&self, options: &str, variables: &Variables) -> String {
        let token = self.token(&with_options(options), variables);
        token.query["X-Amz-Credential"].split('/').next().unwrap().into()
    }

    #[track_caller]
    fn fails(&self, options: &str, variables: &Variables, cause: &str) {
        let (finished, login) = self.run(&with_options(options), variables);
        assert!(finished.code == Some(1) && finished.stderr.contains(cause), "{finished}");
        assert_eq!(login, None);
    }
}

#[derive(Debug, PartialEq)]
struct SignedUrl {
    base: String,
    query: BTreeMap<String, String>,
}

impl SignedUrl {
    fn of(token: &str) -> Self {
        let url = String::from_utf8(URL_SAFE_NO_PAD.decode(token).unwrap()).unwrap();
        let (base, query) = url.split_once('?').unwrap();
        let mut query: BTreeMap<_, _> =
            form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        assert!(query.remove("User-Agent").is_some());
        Self { base: base.trim_end_matches('/').into(), query }
    }
}

fn with_options(options: &str) -> String {
    format!(
        "sasl.mechanism=AWS_MSK_IAM\n\
         sasl.client.callback.handler.class=software.amazon.msk.auth.iam.IAMClientCallbackHandler\n\
         sasl.jaas.config=software.amazon.msk.auth.iam.IAMLoginModule required {options};"
    )
}

#[test]
fn the_token_is_the_one_that_aws_s_java_library_makes() {
    let build = Leashed::spawn(Command::new(JAVA).arg("build"));
    let class_path = build.finish_within(Duration::MAX).success();
    let machine = Machine::new();
    let as_oauth = "sasl.mechanism=OAUTHBEARER\nsasl.login.callback.handler.class=\
                    software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler";
    let session = [("AWS_SESSION_TOKEN", "s3cr3t/+=~*_-.")];
    for (properties, more) in [(&*with_options(""), &session[..0]), (as_oauth, &session[..])] {
        let variables = [&[REGION], &KEYS[..], more].concat();
        let mut java = Command::new("java");
        java.args(["-XX:TieredStopAtLevel=1", "-cp", class_path.trim(), "AwsTokens"]);
        machine.confine(&mut java, &variables);
        let mut java = Leashed::spawn(&java);
        // Neither clock can be set, so Java signs all the time until both sign in the same second.
        wait_until("both sign in the same second", || {
            let ours = machine.token(properties, &variables);
            assert!(java.try_finish().is_none(), "{}", java.printed());
            let printed = java.printed().stdout;
            let whole_lines = printed.split_inclusive('\n').filter_map(|l| l.strip_suffix('\n'));
            // Now and then Java's library signs for 899 seconds, which changes the signature.
            let mut theirs =
                whole_lines.map(SignedUrl::of).filter(|url| url.query["X-Amz-Expires"] == "900");
            let same_second =
                theirs.find(|url| url.query["X-Amz-Date"] == ours.query["X-Amz-Date"]);
            same_second.inspect(|theirs| assert_eq!(ours, *theirs)).is_some()
        });
    }
}

#[test]
fn keys_come_from_the_environment_a_profile_or_a_helper_program() {
    let machine = Machine::new();
    let keys = |id| format!("aws_access_key_id = {id}\naws_secret_access_key = s3cr3t\n");
    machine.write(
        ".aws/credentials",
        &format!("[default]\n{}[ops]\n{}", keys("DEFAULT"), keys("OPS")),
    );
    machine.write(
        ".aws/config",
        "[default]\nregion = eu-west-1\n[profile helper]\ncredential_process = cat keys.json\n",
    );
    let printed = json!({"Version": 1, "AccessKeyId": "HELPER", "SecretAccessKey": "s3cr3t"});
    machine.write("keys.json", &printed.to_string());
    let with_keys = [&[REGION], &KEYS[..]].concat();
    assert_eq!(machine.key_id("", &[]), "DEFAULT");
    assert_eq!(machine.key_id("", &with_keys), "FROMENVIRONMENT");
    assert_eq!(machine.key_id("", &[REGION, ("AWS_PROFILE", "ops")]), "OPS");
    assert_eq!(machine.key_id(r#"awsProfileName="ops""#, &with_keys), "OPS");
    assert_eq!(machine.key_id(r#"awsProfileName="helper""#, &[REGION]), "HELPER");
    machine.fails(r#"awsProfileName="absent""#, &with_keys, "gives no AWS credentials");
    fs::remove_file(machine.home.path().join("keys.json")).unwrap();
    machine.fails(r#"awsProfileName="helper""#, &[REGION], "credential_process ended with");
}

#[test]
fn keys_come_from_a_container_a_web_identity_or_an_assumed_role() {
    let machine = Machine::new();
    let expiry =
        (jiff::Timestamp::now() + Duration::from_secs(3600)).strftime("%FT%TZ").to_string();
    let aws = Web::start(None, move |request| {
        let action = ["AssumeRoleWithWebIdentity", "AssumeRole"].into_iter();
        let body = match action.into_iter().find(|action| request.contains(action)) {
            _ if request.contains("forbidden") => {
                return (403, "<Code>AccessDenied</Code>s3cr3t".into());
            }
            Some(action) => format!(
                "<{action}Response><{action}Result><Credentials>\
                 <AccessKeyId>{}</AccessKeyId><SecretAccessKey>s3cr3t</SecretAccessKey>\
                 <SessionToken>s3cr3t</SessionToken><Expiration>{expiry}</Expiration>\
                 </Credentials></{action}Result></{action}Response>",
                action.to_ascii_uppercase() + "000000"
            ),
            None => json!({"AccessKeyId": "CONTAINER", "SecretAccessKey": "s3cr3t",
                           "Token": "s3cr3t", "Expiration": expiry})
            .to_string(),
        };
        (200, body)
    });
    let container = [REGION, ("AWS_CONTAINER_CREDENTIALS_FULL_URI", &aws.url)];
    assert_eq!(machine.key_id("", &container), "CONTAINER");

    machine.write("identity", "s3cr3t");
    let sts = [REGION, ("AWS_ENDPOINT_URL_STS", &aws.url)];
    let identity = [("AWS_ROLE_ARN", ROLE), ("AWS_WEB_IDENTITY_TOKEN_FILE", "identity")];
    assert_eq!(machine.key_id("", &[sts, identity].concat()), "ASSUMEROLEWITHWEBIDENTITY000000");
    machine.fails(
        r#"awsProfileName="absent""#,
        &[sts, identity].concat(),
        "gives no AWS credentials",
    );

    let (role, variables) = (format!(r#"awsRoleArn="{ROLE}""#), [sts, KEYS].concat());
    assert_eq!(machine.key_id(&role, &variables), "ASSUMEROLE000000");
    let request = aws.requests().pop().unwrap();
    assert!(request.contains("Credential=FROMENVIRONMENT/") && request.contains("planner"));
    machine.fails(
        &role.replace("planner", "forbidden"),
        &variables,
        "403 Forbidden (AccessDenied)",
    );
}

#[test]
fn a_missing_region_or_missing_keys_are_named() {
    let machine = Machine::new();
    machine.fails("", &KEYS, "Set AWS_REGION");
    machine.fails("", &[REGION], "found no AWS credentials");
}
