//! Kerberos, with MIT's KDC on the loopback interface.

use std::{
    fs,
    net::TcpStream,
    path::{Path, PathBuf},
    process::Command,
};

use super::Secured;
use crate::harness::{Leashed, Port, Run, wait_until};

pub const MODULE: &str = "com.sun.security.auth.module.Krb5LoginModule";
pub const REALM: &str = "RACKPLAN.TEST";
/// How long the tickets of the principal `brief` last.
pub const BRIEF_SECONDS: u64 = 24;

pub struct Kdc {
    dir: PathBuf,
    _process: Leashed,
    _port: Port,
}

impl Kdc {
    /// Writes `krb5.conf` into `dir`, and a keytab named after each principal.
    pub fn start(dir: &Path) -> Self {
        let port = Port::reserve();
        let (address, files) = (format!("127.0.0.1:{}", port.number), dir.display());
        let config = format!(
            "[libdefaults]\ndefault_realm = {REALM}\ndns_lookup_kdc = false\n\
             dns_lookup_realm = false\ndns_uri_lookup = false\ndns_canonicalize_hostname = false\n\
             rdns = false\nudp_preference_limit = 1\n\
             [realms]\n{REALM} = {{\nkdc = {address}\nkdc_listen = {address}\n\
             kdc_tcp_listen = {address}\ndatabase_name = {files}/kdc.db\n\
             key_stash_file = {files}/kdc.stash\nmax_renewable_life = 1d\n}}\n\
             [logging]\ndefault = STDERR\n"
        );
        fs::write(dir.join("krb5.conf"), config).unwrap();
        tool(dir, "/usr/sbin/kdb5_util").args(["create", "-s", "-P", "master"]).success();
        let admin =
            |query: String| tool(dir, "/usr/sbin/kadmin.local").args(["-q", &query]).success();
        let brief = format!("-maxlife \"{BRIEF_SECONDS} seconds\"");
        for (principal, options) in
            [("kafka/127.0.0.1", ""), ("other/127.0.0.1", ""), ("reader", ""), ("brief", &brief)]
        {
            admin(format!("addprinc -randkey +requires_preauth {options} {principal}"));
            admin(format!("ktadd -k {}.keytab {principal}", principal.split('/').next().unwrap()));
        }
        // Exporting a key changes it, which outdates the earlier keytab.
        fs::rename(dir.join("reader.keytab"), dir.join("outdated.keytab")).unwrap();
        admin("ktadd -k reader.keytab reader".into());
        let process = Leashed::spawn(tool(dir, "/usr/sbin/krb5kdc").arg("-n"));
        wait_until("the KDC listens", || TcpStream::connect(&address).is_ok());
        Self { dir: dir.into(), _process: process, _port: port }
    }

    /// Puts a renewable ticket into the cache of that name.
    pub fn kinit(&self, principal: &str, cache: &str, more: &[&str]) {
        let mut kinit = tool(&self.dir, "kinit");
        kinit.args(["-r", "1h", "-c", cache, "-kt", &format!("{principal}.keytab")]);
        kinit.args(more).arg(principal).success();
    }
}

/// Keeps a command away from this machine's own Kerberos settings and tickets.
pub fn confine<'a>(command: &'a mut Command, dir: &Path) -> &'a mut Command {
    let config = dir.join("krb5.conf");
    command.current_dir(dir).env("KRB5_CONFIG", &config).env("KRB5_KDC_PROFILE", &config);
    command.env("KRB5CCNAME", dir.join("default.cache")).env("KRB5_CLIENT_KTNAME", dir.join("none"))
}

fn tool(dir: &Path, program: &str) -> Command {
    let mut command = Command::new(program);
    confine(&mut command, dir);
    command
}

const BASE: &str = "security.protocol=SASL_PLAINTEXT\nsasl.kerberos.service.name=kafka\n";

fn with_options(options: &str) -> String {
    format!("{BASE}sasl.mechanism=GSSAPI\nsasl.jaas.config={MODULE} required {options};")
}

pub fn with_keytab(file: &str, principal: &str) -> String {
    with_options(&format!(
        r#"useKeyTab=true storeKey=true keyTab="{file}.keytab" principal="{principal}@{REALM}""#
    ))
}

pub fn with_cache(cache: &str) -> String {
    with_options(&format!(r#"useTicketCache=true ticketCache="{cache}""#))
}

pub fn a_keytab_logs_in(cluster: &Secured) {
    cluster.sees_everything("KERBEROS", &with_keytab("reader", "reader"));
    let librdkafka = "sasl.kerberos.keytab=reader.keytab\nsasl.kerberos.principal=reader";
    cluster.sees_everything("KERBEROS", &format!("{BASE}{librdkafka}"));
    assert!(!cluster.path("default.cache").exists(), "a keytab's tickets stay in memory");
}

pub fn a_ticket_cache_logs_in(cluster: &Secured) {
    cluster.kdc.kinit("reader", "reader.cache", &[]);
    cluster.sees_everything("KERBEROS", &with_cache("reader.cache"));
    cluster.kdc.kinit("reader", "default.cache", &[]);
    cluster.sees_everything("KERBEROS", &with_options("useTicketCache=true"));
    cluster.sees_everything("KERBEROS", BASE);
    fs::remove_file(cluster.path("default.cache")).unwrap();
}

pub fn each_kerberos_failure_names_its_cause(cluster: &Secured) {
    cluster.kdc.kinit("reader", "expired.cache", &["-l", "1s"]);
    let is_valid = || tool(&cluster.kdc.dir, "klist").args(["-s", "expired.cache"]).finish().code;
    wait_until("the ticket has expired", || is_valid() != Some(0));
    let good = with_keytab("reader", "reader");
    for (properties, cause) in [
        (with_keytab("absent", "reader"), "cannot read the Kerberos keytab"),
        (with_keytab("outdated", "reader"), "Preauthentication failed"),
        (with_keytab("reader", "brief"), "Check that it holds the principal's current key"),
        (with_cache("absent.cache"), "Run kinit"),
        (with_cache("expired.cache"), "expired"),
        (good.replace("name=kafka", "name=absent"), "absent/127.0.0.1@RACKPLAN.TEST not found"),
        (good.replace("name=kafka", "name=other"), "the broker refused the Kerberos ticket"),
    ] {
        cluster.fails("KERBEROS", &properties, cause);
    }
    let hasty = format!("{good}\nrequest.timeout.ms=5000");
    let mut without_plugins = cluster.command("snapshot", "KERBEROS", &hasty);
    let failed = without_plugins
        .args(["--sample", "1s"])
        .env("SASL_PATH", cluster.path("authorities"))
        .finish();
    assert!(failed.stderr.contains("Install Cyrus SASL's GSSAPI plugin"), "{failed}");
}
