//! Client settings and failures that need no broker.

mod faults;

use std::{io::Write, net::TcpListener, thread};

use crate::{Outcome, run};

/// A loopback port that accepts connections and says nothing.
fn listener() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

fn connect(address: &str, properties: &str) -> Outcome {
    let arguments = format!("snapshot --bootstrap-server {address} --command-config c -vvv");
    let outcome = run(&arguments, &[("c", properties)]);
    assert!(!outcome.stderr.contains("hunter2"), "{}", outcome.stderr);
    outcome
}

#[test]
fn a_closed_port_is_an_error_that_names_it() {
    let (listener, address) = listener();
    drop(listener);
    connect(&address, "").assert_error(&[&format!("cluster at {address}: cannot connect")]);
}

#[test]
fn a_silent_server_times_out() {
    let (_listener, address) = listener();
    for protocol in ["PLAINTEXT", "SSL"] {
        let settings =
            format!("security.protocol={protocol}\nsocket.connection.setup.timeout.ms=1000");
        connect(&address, &settings).assert_error(&["no answer", "in time"]);
    }
}

#[test]
fn a_server_that_is_not_kafka_is_told_apart() {
    let (listener, address) = listener();
    let server = thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        stream.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").unwrap();
        stream
    });
    connect(&address, "").assert_error(&["does not answer as a plain Kafka listener"]);
    server.join().unwrap();
}

#[test]
fn a_mechanism_that_is_lacking_shows_how_to_save_files() {
    let (_listener, address) = listener();
    let cases = [
        ("sasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.assertion.file=hunter2", "assertion"),
        (
            "sasl.mechanism=PLAIN\nsasl.username=u\nsasl.password=p\nssl.engine.factory.class=hunter2",
            "ssl.engine.factory.class",
        ),
        ("sasl.mechanism=hunter2", "this sasl.mechanism"),
        ("sasl.mechanism=SCRAM-SHA-256\nsasl.jaas.config=M required tokenauth=true;", "token"),
        ("config.providers=env\nsasl.password=${env:hunter2}", "config.providers"),
    ];
    for (settings, name) in cases {
        connect(&address, &format!("security.protocol=SASL_SSL\n{settings}")).assert_error(&[
            name,
            "kafka-topics.sh --bootstrap-server",
            "kafka-broker-api-versions.sh",
        ]);
    }
}

#[test]
fn a_faulty_setting_is_named_and_never_shown() {
    let (_listener, address) = listener();
    let plain = "security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\n";
    let cases = [
        ("security.protocol=hunter2".into(), "security.protocol must be"),
        ("a=1\nb=hunter2\\uzzzz".into(), "line 2"),
        (
            "security.protocol=SASL_SSL\nsasl.jaas.config=M required password=hunter2;".into(),
            "sasl.mechanism is not set",
        ),
        ("request.timeout.ms=hunter2".into(), "request.timeout.ms must be"),
        (format!("{plain}sasl.jaas.config=M required username=u\npassword=hunter2;"), "backslash"),
        (format!("{plain}sasl.jaas.config=M required password=\"hunter2;"), "must look like"),
        (
            format!("{plain}sasl.jaas.config=M required username=u password=\"hunter2\\\\0\";"),
            "NUL",
        ),
        ("security.protocol=SSL\nssl.ca.location=hunter2".into(), "that ssl.ca.location names"),
        (
            "security.protocol=SSL\nssl.truststore.location=c".into(),
            "not in the JKS, PKCS12 or PEM",
        ),
        ("security.protocol=SSL\nssl.enabled.protocols=TLSv1.1".into(), "allow no cipher suite"),
        ("security.protocol=SSL\nssl.cipher.suites=TLS_hunter2".into(), "allow no cipher suite"),
        ("security.protocol=SSL\nssl.cipher.suites=hunter2".into(), "names no cipher suite"),
        ("security.protocol=SSL\nssl.key.pem=hunter2".into(), "both a certificate and a key"),
        ("security.protocol=SSL\nssl.crl.location=c".into(), "revocation list"),
    ];
    for (settings, cause) in cases {
        connect(&address, &settings).assert_error(&[cause]);
    }
    connect(&format!("me:hunter2@{address}"), "").assert_error(&["must be HOST:PORT"]);
}

#[test]
fn an_oauth_secret_goes_through_no_proxy_in_clear() {
    let closed = listener().1;
    let (proxy, proxy_address) = listener();
    proxy.set_nonblocking(true).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    let properties = format!(
        "security.protocol=SASL_SSL\nsasl.mechanism=OAUTHBEARER\n\
         sasl.oauthbearer.token.endpoint.url=http://{closed}/token\n\
         sasl.jaas.config=M required clientId=app clientSecret=hunter2;"
    );
    std::fs::write(&file, properties).unwrap();
    let mut command = crate::rackplan();
    command.env_clear().env("HTTP_PROXY", proxy_address);
    command.args(["snapshot", "--bootstrap-server", &closed, "--command-config"]).arg(file.path());
    let stderr = String::from_utf8(command.output().unwrap().stderr).unwrap();
    crate::assert_mentions(
        &stderr,
        &["token endpoint cannot be reached", "HTTP_PROXY is not used"],
    );
    assert!(proxy.accept().is_err());
}

#[test]
fn client_properties_given_as_a_cluster_are_not_echoed() {
    let outcome = run("snapshot c", &[("c", "sasl.password=hunter2")]);
    outcome.assert_error(&["c, line 1"]);
    assert!(!outcome.stderr.contains("hunter2"));
}

#[test]
fn properties_in_utf16_are_read_even_if_they_end_inside_a_character() {
    let text = "\u{feff}security.protocol=SASL_SSL\r\nsasl.mechanism=PLAIN\r\n";
    let bytes: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).chain([b'#']).collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let (_listener, address) = listener();
    let source = format!("--bootstrap-server {address} --command-config {}", file.path().display());
    run(&format!("snapshot {source}"), &[]).assert_error(&["SASL needs a username"]);
}
