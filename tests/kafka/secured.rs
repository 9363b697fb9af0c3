//! TLS, SASL and ACLs, on one broker with a listener for each way in.

mod certificates;
mod cluster;
mod iam;
mod kerberos;
#[path = "../mocks/broker.rs"]
mod mock;
mod oauth;
mod renewal;
mod web;

use std::{fs, path::Path, process::Stdio};

use serde_json::json;
use tempfile::TempDir;

use self::cluster::{SESSION_SECONDS, Secured, assert_sees_everything};
use crate::{
    harness::{Run, scenarios, wait_until},
    live::{Reading, column},
};

const STORE_SECRET: &str = "store-s3cr3t";
const KEY_SECRET: &str = "key-s3cr3t";
const TRUST: &str = "ssl.truststore.location=trust.jks\nssl.truststore.password=store-s3cr3t";

#[test]
fn a_secured_cluster_is_read_with_the_files_that_operators_have() {
    let cluster = Secured::start();
    scenarios!(&cluster;
        every_kind_of_store_opens_mutual_tls,
        a_pkcs12_key_s_issuers_are_not_trusted,
        only_the_listed_versions_and_suites_are_used,
        plain_and_scram_log_in,
        each_failure_has_its_own_message,
        missing_rights_are_named,
        no_secret_leaves_the_process,
        a_password_is_read_as_java_reads_it,
        oauth::client_credentials_log_in,
        oauth::a_token_file_logs_in,
        oauth::each_oauth_failure_names_its_cause,
        oauth::every_connection_sends_the_extensions,
        kerberos::a_keytab_logs_in,
        kerberos::a_ticket_cache_logs_in,
        kerberos::each_kerberos_failure_names_its_cause,
        renewal::tokens_and_tickets_are_renewed,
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

fn a_pkcs12_key_s_issuers_are_not_trusted(cluster: &Secured) {
    let trusting = |store| format!("security.protocol=SSL\n{}", TRUST.replace("trust.jks", store));
    for store in ["client.p12", "client-old.p12", "client-and-other.p12"] {
        cluster.fails("MODERN", &trusting(store), "certificate is not trusted");
    }
    cluster.sees_everything("MODERN", &trusting("client-and-root.p12"));
}

/// `NARROW` has one suite of TLS 1.2, and `MODERN` one of TLS 1.3.
fn only_the_listed_versions_and_suites_are_used(cluster: &Secured) {
    let tls = |limit: &str| format!("security.protocol=SSL\n{TRUST}\nssl.{limit}");
    for (listener, limit) in [
        ("NARROW", "enabled.protocols=TLSv1.3"),
        ("NARROW", "cipher.suites=TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384"),
        ("NARROW", "cipher.suites=TLS_AES_128_GCM_SHA256"),
        ("NARROW", "cipher.suites=ECDHE-RSA-AES256-GCM-SHA384"),
        ("MODERN", "enabled.protocols=TLSv1.2,TLSv1.1,TLSv1"),
        ("MODERN", "protocol=TLSv1.2"),
        ("MODERN", "cipher.suites=TLS_AES_256_GCM_SHA384"),
        ("MODERN", "cipher.suites=TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"),
    ] {
        cluster.fails(listener, &tls(limit), "a version and a cipher suite");
    }
    cluster.sees_everything("MODERN", &tls("enabled.protocols=TLSv1.3"));
    cluster.sees_everything("NARROW", &tls("cipher.suites=ECDHE-RSA-AES128-GCM-SHA256"));
    for (listener, limit) in [
        ("NARROW", "enabled.protocols=TLSv1.2, TLSv1.1"),
        ("NARROW", "cipher.suites=TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"),
        ("MODERN", "cipher.suites=TLS_AES_128_GCM_SHA256"),
    ] {
        assert_sees_everything(&cluster.command("snapshot", listener, &tls(limit)).success());
    }
    let mut sample = cluster.command(
        "snapshot",
        "MUTUAL",
        &tls("protocol=TLSv1.2\nssl.keystore.location=client.pem\nssl.key.password=key-s3cr3t"),
    );
    let Reading { snapshot, warnings } = Reading::of(sample.args(["--sample", "1s"]));
    assert!(warnings.contains("cannot be kept from TLSv1.3"), "{warnings}");
    assert_eq!(column(&snapshot["partitions"], "messages_per_sec"), json!([null, null]));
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

/// Windows-1252 would turn the byte 0x80 into the euro sign.
fn a_password_is_read_as_java_reads_it(cluster: &Secured) {
    let text = over_tls("PLAIN", "latin", "s3cr3t\u{e9}\u{80}\u{a0}");
    let mut command = cluster.command("snapshot", "LOGIN_TLS", "");
    let file = command.get_args().nth(2).unwrap();
    fs::write(file, encoding_rs::mem::encode_latin1_lossy(&text)).unwrap();
    command.success();
    cluster.fails("LOGIN_TLS", &text, "reads the file as ISO 8859-1");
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
        // Its key's chain ends at the right root, but Java trusts only the key's own certificate.
        ("LOGIN_TLS", login.replace("trust.jks", "client.jks"), "certificate is not trusted"),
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
        cluster.fails(listener, &properties, expected);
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
    assert_eq!(snapshot["brokers"], json!([{"id": 1, "rack": "az-a", "disks_unread": true}]));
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
    let (temporary, log) = (TempDir::new().unwrap(), cluster.path("log"));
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
    let bundle = contents(&cluster.path("bundle"));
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
