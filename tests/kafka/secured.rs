//! TLS, SASL and ACLs, on one broker with a listener for each way in.

mod certificates;

use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    harness::{Finished, Kafka, Run, Setup, rackplan, scenarios, wait_until},
    live::{Reading, column},
};

/// Every password has this in it, so that one search finds any of them.
const SECRET: &str = "s3cr3t";
const STORE_SECRET: &str = "store-s3cr3t";
const KEY_SECRET: &str = "key-s3cr3t";
const TRUST: &str = "ssl.truststore.location=trust.jks\nssl.truststore.password=store-s3cr3t";

struct Secured {
    kafka: Kafka,
    /// Certificates and stores. Commands run here.
    dir: TempDir,
}

#[test]
fn a_secured_cluster_is_read_with_the_files_that_operators_have() {
    let cluster = Secured::start();
    scenarios!(&cluster;
        every_kind_of_store_opens_mutual_tls,
        plain_and_scram_log_in,
        each_failure_has_its_own_message,
        missing_rights_are_named,
        no_secret_leaves_the_process,
    );
}

fn every_kind_of_store_opens_mutual_tls(cluster: &Secured) {
    let inline = |file: &str| cluster.read(file).trim_end().replace('\n', " \\\n  ");
    let store = "ssl.keystore.password=store-s3cr3t\nssl.truststore.password=store-s3cr3t";
    let forms = [
        format!(
            "ssl.truststore.location=trust.jks\nssl.keystore.location=client.jks\n{store}\n\
             ssl.key.password=key-s3cr3t"
        ),
        format!(
            "ssl.truststore.type=PKCS12\nssl.truststore.location=trust.p12\n\
             ssl.keystore.type=PKCS12\nssl.keystore.location=client.p12\n{store}"
        ),
        // Java needs no password for a JKS trust store, and no type for a PKCS12 key store.
        "ssl.truststore.location=trust.jks\nssl.keystore.location=client-old.p12\n\
         ssl.keystore.password=store-s3cr3t"
            .into(),
        "ssl.truststore.type=PEM\nssl.truststore.location=both-roots.pem\n\
         ssl.keystore.type=PEM\nssl.keystore.location=client.pem\nssl.key.password=key-s3cr3t"
            .into(),
        format!(
            "ssl.truststore.certificates={}\nssl.keystore.certificate.chain={}\nssl.keystore.key={}",
            inline("both-roots.pem"),
            inline("client.crt"),
            inline("client.key")
        ),
        "ssl.ca.location=root.pem\nssl.certificate.location=client.crt\n\
         ssl.key.location=client-locked.key\nssl.key.password=key-s3cr3t"
            .into(),
    ];
    for form in forms {
        cluster.sees_everything("MUTUAL", &format!("security.protocol=SSL\n{form}"));
    }
    let client =
        "security.protocol=SSL\nssl.keystore.location=client.pem\nssl.key.password=key-s3cr3t";
    for trust in [
        "ssl.ca.location=authorities",
        "ssl.ca.location=root.pem\nssl.crl.location=misnamed-revoked.crl",
        "enable.ssl.certificate.verification=false",
    ] {
        cluster.sees_everything("MUTUAL", &format!("{client}\n{trust}"));
    }
    for off in ["", "none"] {
        let unchecked = format!("ssl.endpoint.identification.algorithm={off}");
        cluster
            .sees_everything("MISNAMED", &format!("security.protocol=SSL\n{TRUST}\n{unchecked}"));
    }
}

/// `reader` has only the rights that `docs/security.md` lists.
fn plain_and_scram_log_in(cluster: &Secured) {
    for mechanism in ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] {
        cluster.sees_everything("LOGIN_TLS", &over_tls(mechanism, "reader", "reader-s3cr3t"));
    }
    cluster.sees_everything(
        "LOGIN",
        "security.protocol=sasl_plaintext\nsasl.mechanisms=SCRAM-SHA-512\n\
         sasl.username=reader\nsasl.password=reader-s3cr3t",
    );
    let from_notepad = over_tls("PLAIN", "reader", "reader-s3cr3t").replace('\n', "  \r\n");
    cluster
        .sees_everything("LOGIN_TLS", &format!("\u{feff}{}", from_notepad.replace("\\  ", "\\")));
}

fn each_failure_has_its_own_message(cluster: &Secured) {
    let tls = |more: &str| format!("security.protocol=SSL\n{TRUST}\n{more}");
    let login = over_tls("PLAIN", "reader", "reader-s3cr3t");
    let jks = "ssl.keystore.location=client.jks\nssl.keystore.password=store-s3cr3t";
    let cases = [
        (
            "LOGIN_TLS",
            over_tls("PLAIN", "reader", "bad-s3cr3t"),
            "refused the user name or password",
        ),
        ("LOGIN_TLS", over_tls("SCRAM-SHA-512", "reader", "bad-s3cr3t"), "user name or password"),
        ("LOGIN_TLS", login.replace("trust.jks", "other-root.pem"), "certificate is not trusted"),
        ("LOGIN_TLS", login.replace(TRUST, ""), "certificate is not trusted"),
        ("LOGIN", login.replace("SASL_SSL", "SASL_PLAINTEXT"), "It offers SCRAM-SHA-512"),
        (
            "MISNAMED",
            tls("ssl.endpoint.identification.algorithm=\nssl.crl.location=misnamed-revoked.crl"),
            "revoked",
        ),
        ("MISNAMED", tls(""), "not for the host name 127.0.0.1"),
        (
            "MISNAMED",
            tls("ssl.endpoint.identification.algorithm=").replace("trust.jks", "other-root.pem"),
            "certificate is not trusted",
        ),
        ("MUTUAL", tls(""), "If it wants a client certificate"),
        ("MUTUAL", tls("ssl.keystore.location=stranger.pem"), "refused the client certificate"),
        ("MUTUAL", String::new(), "If it uses TLS"),
        ("LOGIN", String::new(), "If this listener wants a login"),
        ("PLAINTEXT", tls(""), "Does this listener use TLS?"),
        ("PLAINTEXT", login.replace("SASL_SSL", "SASL_PLAINTEXT"), "does not use SASL"),
        ("MUTUAL", tls("ssl.truststore.password=bad-s3cr3t"), "ssl.truststore.password does not"),
        ("MUTUAL", tls(jks), "ssl.key.password does not open"),
        ("MUTUAL", tls("ssl.keystore.location=client.p12"), "ssl.keystore.password does not open"),
        ("MUTUAL", tls("ssl.keystore.location=client.pem"), "or ssl.key.password is wrong"),
        (
            "MUTUAL",
            tls("ssl.certificate.location=root.pem\nssl.key.location=client.key"),
            "is not that of the first certificate",
        ),
    ];
    for (listener, properties, expected) in cases {
        let failed =
            cluster.command("snapshot", listener, &properties).env("RUST_LOG", "trace").finish();
        assert_eq!(failed.code, Some(1), "{expected}: {failed}");
        assert!(failed.stderr.contains(expected), "{expected}: {failed}");
        cluster.assert_no_secret(&failed.to_string());
    }
}

fn missing_rights_are_named(cluster: &Secured) {
    let as_user = |user: &str, more: &[&str]| {
        let properties = over_tls("PLAIN", user, &format!("{user}-s3cr3t"));
        Reading::of(cluster.command("snapshot", "LOGIN_TLS", &properties).args(more))
    };
    // This user may describe one topic and nothing else.
    let Reading { snapshot, warnings } = as_user("tenant", &["--sample", "1s"]);
    assert_eq!(
        snapshot["partitions"],
        json!([{"topic": "orders", "partition": 0, "replicas": [1], "leader": 1, "isr": [1]}])
    );
    assert_eq!(snapshot["brokers"], json!([{"id": 1, "rack": "az-a"}]));
    assert_eq!(snapshot["partial"], true);
    for expected in [
        "this view may be partial",
        "Sizes and disks are unknown for broker 1: this user lacks the Describe right on the cluster",
        "Moves under way are unknown",
        "unknown for 1 topic (orders). This user lacks the DescribeConfigs right",
        "Write rates are unknown",
    ] {
        assert!(warnings.contains(expected), "{expected}: {warnings}");
    }
    // This one may describe the cluster too, whose log directories give the other topic away.
    let Reading { snapshot, warnings } = as_user("auditor", &[]);
    assert_eq!(column(&snapshot["partitions"], "topic"), json!(["orders"]));
    assert_eq!(snapshot["brokers"][0]["log_dirs"][0]["strays"], json!(["payroll-0"]));
    assert!(warnings.contains("may show only part of the cluster"), "{warnings}");
}

fn no_secret_leaves_the_process(cluster: &Secured) {
    let client = "ssl.keystore.location=client.pem\nssl.key.password=key-s3cr3t";
    let properties =
        format!("{}\n{client}\ndebug=all", over_tls("PLAIN", "reader", "reader-s3cr3t"));
    let (temporary, log) = (TempDir::new().unwrap(), cluster.dir.path().join("log"));
    let mut plan = cluster.command("plan", "LOGIN_TLS", &properties);
    plan.args(["--sample", "2s", "--out", "bundle", "-vvv"]).stdin(Stdio::null());
    plan.env("RUST_LOG", "trace").env("TMPDIR", temporary.path());
    let output = fs::File::create(&log).unwrap();
    let mut running = plan.stdout(output.try_clone().unwrap()).stderr(output).spawn().unwrap();
    wait_until("the plan is made", || {
        assert_eq!(fs::read_dir(temporary.path()).unwrap().count(), 0, "a temporary file was made");
        // A process list shows arguments, so nothing can reach it if no process is started.
        let threads = fs::read_dir(format!("/proc/{}/task", running.id())).unwrap().flatten();
        for thread in threads {
            assert_eq!(fs::read_to_string(thread.path().join("children")).unwrap_or_default(), "");
        }
        running.try_wait().unwrap().is_some()
    });
    let log = fs::read_to_string(log).unwrap();
    assert!(running.wait().unwrap().success() && log.contains("TRACE"), "{log}");
    cluster.assert_no_secret(&log);
    let bundle = contents(&cluster.dir.path().join("bundle"));
    assert!(bundle.contains("az-a"), "the bundle was not written");
    cluster.assert_no_secret(&bundle);
}

fn over_tls(mechanism: &str, user: &str, password: &str) -> String {
    let module = if mechanism == "PLAIN" { "plain.Plain" } else { "scram.Scram" };
    format!(
        "security.protocol=SASL_SSL\n{TRUST}\nsasl.mechanism={mechanism}\n\
         sasl.jaas.config=org.apache.kafka.common.security.{module}LoginModule required \\\n\
         \tusername=\"{user}\" \\\n\tpassword=\"{password}\";"
    )
}

fn contents(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| contents(&entry.unwrap().path())).collect(),
        Err(_) => fs::read_to_string(path).unwrap(),
    }
}

impl Secured {
    fn start() -> Self {
        let dir = TempDir::new().unwrap();
        certificates::write_all(dir.path());
        let files = dir.path().display();
        let module = "sasl.jaas.config=org.apache.kafka.common.security";
        let scram = format!("{module}.scram.ScramLoginModule required;");
        let users =
            ["reader", "tenant", "auditor"].map(|u| format!("user_{u}=\"{u}-s3cr3t\"")).join(" ");
        let properties = format!(
            "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
            super.users=User:ANONYMOUS;User:CN=client
            ssl.keystore.type=PEM
            ssl.keystore.location={files}/broker.pem
            ssl.truststore.type=PEM
            ssl.truststore.location={files}/root.pem
            listener.name.mutual.ssl.client.auth=required
            listener.name.misnamed.ssl.keystore.type=PEM
            listener.name.misnamed.ssl.keystore.location={files}/misnamed.pem
            sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
            listener.name.login.sasl.enabled.mechanisms=SCRAM-SHA-512
            listener.name.login.scram-sha-512.{scram}
            listener.name.login_tls.scram-sha-256.{scram}
            listener.name.login_tls.scram-sha-512.{scram}
            listener.name.login_tls.plain.{module}.plain.PlainLoginModule required {users};"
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
                ("LOGIN", "SASL_PLAINTEXT"),
                ("LOGIN_TLS", "SASL_SSL"),
            ],
            format_args: [256, 512].map(add_scram).concat(),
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
        let cluster = Self { kafka, dir };
        let reader = over_tls("PLAIN", "reader", "reader-s3cr3t");
        wait_until("the last rule is in force", || {
            let Finished { stdout, .. } =
                cluster.command("snapshot", "LOGIN_TLS", &reader).finish();
            // A failed login would never pass, and the first step says why.
            stdout.is_empty() || stdout.contains("payroll\",\"min_isr")
        });
        cluster
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.dir.path().join(file)).unwrap()
    }

    fn command(&self, name: &str, listener: &str, properties: &str) -> Command {
        fs::write(self.dir.path().join("client.properties"), properties).unwrap();
        let mut command = rackplan();
        command.current_dir(self.dir.path()).args([name, "--command-config", "client.properties"]);
        command.args(["--bootstrap-server", &self.kafka.address(1, listener)]);
        command
    }

    #[track_caller]
    fn sees_everything(&self, listener: &str, properties: &str) {
        let finished = self.command("snapshot", listener, properties).finish();
        assert_eq!(finished.stderr, "", "with {properties}");
        let snapshot: Value = serde_json::from_str(&finished.success()).unwrap();
        assert_eq!(column(&snapshot["topics"], "min_isr"), json!([1, 1]));
        assert_eq!(column(&snapshot["partitions"], "size_bytes"), json!([0, 0]));
        assert_eq!(column(&snapshot["brokers"], "rack"), json!(["az-a"]));
    }

    #[track_caller]
    fn assert_no_secret(&self, text: &str) {
        let key = self.read("client.key");
        for secret in [SECRET, "PRIVATE KEY", key.lines().nth(5).unwrap()] {
            assert!(!text.contains(secret), "{secret} is in {text}");
        }
    }
}
