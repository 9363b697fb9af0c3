//! One broker with a listener for each way in, its KDC, and the files that clients need.

use std::{fs, path::PathBuf, process::Command};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    certificates,
    kerberos::{self, Kdc, REALM},
    oauth, over_tls,
};
use crate::{
    harness::{Finished, Kafka, Run, Setup, rackplan, wait_until},
    live::column,
};

/// Every password has this in it, so that one search finds any of them.
const SECRET: &str = "s3cr3t";
/// How long the broker lets an OAuth or Kerberos login last.
pub const SESSION_SECONDS: u64 = 4;

pub struct Secured {
    kafka: Kafka,
    pub kdc: Kdc,
    /// Certificates, stores and keytabs. Commands run here.
    dir: TempDir,
}

impl Secured {
    pub fn start() -> Self {
        let dir = TempDir::new().unwrap();
        certificates::write_all(dir.path());
        let kdc = Kdc::start(dir.path());
        let (oauth_module, kerberos_module) = (oauth::MODULE, kerberos::MODULE);
        let files = dir.path().display();
        let module = "sasl.jaas.config=org.apache.kafka.common.security";
        let scram = format!("{module}.scram.ScramLoginModule required;");
        let users =
            ["reader", "tenant", "auditor"].map(|u| format!("user_{u}=\"{u}-s3cr3t\"")).join(" ");
        let properties = format!(
            "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
            super.users=User:ANONYMOUS;User:CN=client;User:brief
            ssl.keystore.type=PEM
            ssl.keystore.location={files}/broker.pem
            ssl.truststore.type=PEM
            ssl.truststore.location={files}/root.pem
            listener.name.mutual.ssl.client.auth=required
            listener.name.misnamed.ssl.keystore.type=PEM
            listener.name.misnamed.ssl.keystore.location={files}/misnamed.pem
            listener.name.narrow.ssl.enabled.protocols=TLSv1.2
            listener.name.narrow.ssl.cipher.suites=TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256
            listener.name.modern.ssl.enabled.protocols=TLSv1.3
            listener.name.modern.ssl.cipher.suites=TLS_AES_128_GCM_SHA256
            sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
            listener.name.login.sasl.enabled.mechanisms=SCRAM-SHA-512
            listener.name.login.scram-sha-512.{scram}
            listener.name.login_tls.scram-sha-256.{scram}
            listener.name.login_tls.scram-sha-512.{scram}
            listener.name.login_tls.plain.{module}.plain.PlainLoginModule required {users} user_latin=\"s3cr3t\\u00e9\\u0080\\u00a0\";
            listener.name.oauth.sasl.enabled.mechanisms=OAUTHBEARER
            listener.name.oauth.oauthbearer.sasl.jaas.config={oauth_module} required \
                unsecuredLoginStringClaim_sub=broker unsecuredValidatorRequiredScope=kafka;
            listener.name.oauth.oauthbearer.connections.max.reauth.ms={SESSION_SECONDS}000
            sasl.kerberos.service.name=kafka
            listener.name.kerberos.sasl.enabled.mechanisms=GSSAPI
            listener.name.kerberos.gssapi.sasl.jaas.config={kerberos_module} required \
                isInitiator=false useKeyTab=true storeKey=true keyTab=\"{files}/kafka.keytab\" \
                principal=\"kafka/127.0.0.1@{REALM}\";
            listener.name.kerberos.gssapi.connections.max.reauth.ms={SESSION_SECONDS}000"
        );
        let add_scram = |bits| {
            ["--add-scram".into(), format!("SCRAM-SHA-{bits}=[name=reader,password=reader-s3cr3t]")]
        };
        let kafka = Kafka::start_with(Setup {
            racks: vec!["az-a"],
            properties: properties.lines().map(|line| line.trim().into()).collect(),
            listeners: vec![
                ("MUTUAL", "SSL"),
                ("MISNAMED", "SSL"),
                ("NARROW", "SSL"),
                ("MODERN", "SSL"),
                ("LOGIN", "SASL_PLAINTEXT"),
                ("LOGIN_TLS", "SASL_SSL"),
                ("OAUTH", "SASL_PLAINTEXT"),
                ("KERBEROS", "SASL_PLAINTEXT"),
            ],
            format_args: [256, 512].map(add_scram).concat(),
            java_options: vec![format!("-Djava.security.krb5.conf={files}/krb5.conf")],
            ..Setup::default()
        });
        kafka.create_topic("orders", &[&[1]], &[]);
        kafka.create_topic("payroll", &[&[1]], &[]);
        for rule in [
            "--allow-principal User:tenant --allow-principal User:auditor --topic orders",
            "--allow-principal User:reader --allow-principal User:auditor --cluster",
            "--allow-principal User:reader --operation DescribeConfigs --topic *",
        ] {
            let mut acls = kafka.tool("kafka-acls");
            acls.args(["--add", "--operation", "Describe"]).args(rule.split(' ')).success();
        }
        let cluster = Self { kafka, kdc, dir };
        let reader = over_tls("PLAIN", "reader", "reader-s3cr3t");
        wait_until("the last rule is in force", || {
            let Finished { stdout, .. } =
                cluster.command("snapshot", "LOGIN_TLS", &reader).finish();
            // A failed login would never pass, and the first step says why.
            stdout.is_empty() || stdout.contains("payroll\",\"min_isr")
        });
        cluster
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.dir.path().join(file)
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap()
    }

    pub fn write(&self, file: &str, content: &str) {
        fs::write(self.path(file), content).unwrap();
    }

    pub fn command(&self, name: &str, listener: &str, properties: &str) -> Command {
        self.command_at(name, &self.kafka.address(1, listener), properties)
    }

    pub fn command_at(&self, name: &str, address: &str, properties: &str) -> Command {
        let file = format!("client-{}.properties", fastrand::u64(..));
        self.write(&file, properties);
        let mut command = rackplan();
        command.args([name, "--command-config"]).arg(self.path(&file));
        kerberos::confine(&mut command, self.dir.path()).args(["--bootstrap-server", address]);
        command
    }

    /// The login works without a warning, and the fullest log holds no secret. The sample makes
    /// librdkafka log in too.
    #[track_caller]
    pub fn sees_everything(&self, listener: &str, properties: &str) {
        let mut command = self.command("snapshot", listener, properties);
        let finished = command.args(["--sample", "1s"]).env("RUST_LOG", "trace").finish();
        assert_eq!(finished.code, Some(0), "with {properties}: {finished}");
        self.assert_no_secret(&finished.to_string());
        assert_sees_everything(&finished.stdout);
    }

    #[track_caller]
    pub fn fails(&self, listener: &str, properties: &str, cause: &str) {
        let failed =
            self.command("snapshot", listener, properties).env("RUST_LOG", "trace").finish();
        assert!(failed.code == Some(1) && failed.stderr.contains(cause), "{cause}: {failed}");
        self.assert_no_secret(&failed.to_string());
    }

    #[track_caller]
    pub fn assert_no_secret(&self, text: &str) {
        let key = self.read("client.key");
        let key_line = key.lines().nth(5).unwrap();
        for secret in [SECRET, "PRIVATE KEY", "Basic ", key_line, &oauth::token_header()] {
            assert!(!text.contains(secret), "{secret} is in {text}");
        }
    }
}

#[track_caller]
pub fn assert_sees_everything(snapshot: &str) {
    let snapshot: Value = serde_json::from_str(snapshot).unwrap();
    // Nobody reads from this cluster, which a sample remarks on.
    let mut warnings = snapshot["warnings"].as_array().into_iter().flatten();
    assert!(warnings.all(|w| w.as_str().unwrap().contains("No consumer group")), "{snapshot}");
    assert_eq!(column(&snapshot["topics"], "min_isr"), json!([1, 1]));
    assert_eq!(column(&snapshot["partitions"], "size_bytes"), json!([0, 0]));
    assert_eq!(column(&snapshot["brokers"], "rack"), json!(["az-a"]));
}
