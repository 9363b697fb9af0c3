//! A small certificate authority, and its keys in each form that operators keep them in.

use std::{fs, path::Path, process::Command};

use openssl::{
    asn1::Asn1Time,
    bn::BigNum,
    hash::MessageDigest,
    nid::Nid,
    pkcs12::Pkcs12,
    pkey::{PKey, Private},
    provider::Provider,
    rsa::Rsa,
    stack::Stack,
    symm::Cipher,
    x509::{
        X509, X509CrlBuilder, X509Name, X509RevokedBuilder,
        extension::{AuthorityKeyIdentifier, BasicConstraints, CrlNumber, SubjectAlternativeName},
    },
};

use super::{KEY_SECRET, STORE_SECRET};
use crate::harness::Run;

#[derive(Clone, Copy)]
enum Role {
    Authority,
    Loopback,
    /// Version 1, with only a common name: what `openssl x509 -req` makes unless told more.
    Bare,
}

struct Holder {
    key: PKey<Private>,
    /// Its own certificate first, without the root.
    chain: Vec<X509>,
}

impl Holder {
    fn new(name: &str, role: Role, issuer: Option<&Holder>) -> Self {
        let key = PKey::from_rsa(Rsa::generate(2048).unwrap()).unwrap();
        let mut subject = X509Name::builder().unwrap();
        subject.append_entry_by_nid(Nid::COMMONNAME, name).unwrap();
        let subject = subject.build();
        let mut builder = X509::builder().unwrap();
        let serial = BigNum::from_u32(fastrand::u32(1..)).unwrap();
        builder.set_serial_number(&serial.to_asn1_integer().unwrap()).unwrap();
        builder.set_subject_name(&subject).unwrap();
        builder.set_issuer_name(issuer.map_or(&subject, |i| i.chain[0].subject_name())).unwrap();
        builder.set_pubkey(&key).unwrap();
        builder.set_not_before(&Asn1Time::from_unix(1_600_000_000).unwrap()).unwrap();
        builder.set_not_after(&Asn1Time::days_from_now(2).unwrap()).unwrap();
        let context = builder.x509v3_context(None, None);
        let extension = match role {
            Role::Authority => Some(BasicConstraints::new().critical().ca().build()),
            Role::Loopback => Some(SubjectAlternativeName::new().ip("127.0.0.1").build(&context)),
            Role::Bare => None,
        };
        if let Some(extension) = extension {
            builder.set_version(2).unwrap();
            builder.append_extension(extension.unwrap()).unwrap();
        }
        builder.sign(issuer.map_or(&key, |i| &i.key), MessageDigest::sha256()).unwrap();
        let issuers = issuer.iter().flat_map(|i| &i.chain);
        let issuers = issuers.filter(|c| !c.verify(&c.public_key().unwrap()).unwrap()).cloned();
        Self { chain: [builder.build()].into_iter().chain(issuers).collect(), key }
    }

    fn chain_pem(&self) -> Vec<u8> {
        self.chain.iter().flat_map(|certificate| certificate.to_pem().unwrap()).collect()
    }

    fn key_pem(&self) -> Vec<u8> {
        self.key.private_key_to_pem_pkcs8().unwrap()
    }

    fn revoke(&self, holder: &Holder) -> Vec<u8> {
        let past = Asn1Time::from_unix(1_600_000_000).unwrap();
        let mut entry = X509RevokedBuilder::new().unwrap();
        entry.set_serial_number(holder.chain[0].serial_number()).unwrap();
        entry.set_revocation_date(&past).unwrap();
        let mut list = X509CrlBuilder::new().unwrap();
        list.set_issuer_name(self.chain[0].subject_name()).unwrap();
        list.set_last_update(&past).unwrap();
        list.set_next_update(&Asn1Time::days_from_now(2).unwrap()).unwrap();
        list.add_revoked(entry.build()).unwrap();
        let blank = X509::builder().unwrap();
        let context = blank.x509v3_context(Some(&self.chain[0]), None);
        let issuer = AuthorityKeyIdentifier::new().issuer(true).build(&context);
        list.append_extension(issuer.unwrap()).unwrap();
        let number = CrlNumber::new(BigNum::from_u32(1).unwrap()).unwrap().build();
        list.append_extension(number.unwrap()).unwrap();
        list.sign(&self.key, MessageDigest::sha256()).unwrap();
        list.build().unwrap().to_pem().unwrap()
    }

    /// With the ciphers that keytool used up to Java 8.
    fn old_pkcs12(&self, root: &Holder) -> Vec<u8> {
        let _legacy = Provider::try_load(None, "legacy", true).unwrap();
        let mut issuers = Stack::new().unwrap();
        self.chain[1..]
            .iter()
            .chain(&root.chain)
            .for_each(|issuer| issuers.push(issuer.clone()).unwrap());
        let mut store = Pkcs12::builder();
        store.name("client").pkey(&self.key).cert(&self.chain[0]).ca(issuers);
        store.key_algorithm(Nid::PBE_WITHSHA1AND3_KEY_TRIPLEDES_CBC);
        store.cert_algorithm(Nid::PBE_WITHSHA1AND40BITRC2_CBC).mac_md(MessageDigest::sha1());
        store.build2(STORE_SECRET).unwrap().to_der().unwrap()
    }
}

/// The client's certificate comes from an intermediate authority that the broker does not hold.
pub fn write_all(dir: &Path) {
    let root = Holder::new("root", Role::Authority, None);
    let intermediate = Holder::new("intermediate", Role::Authority, Some(&root));
    let client = Holder::new("client", Role::Bare, Some(&intermediate));
    let broker = Holder::new("broker", Role::Loopback, Some(&root));
    let misnamed = Holder::new("elsewhere.example.test", Role::Bare, Some(&root));
    let other_root = Holder::new("other root", Role::Authority, None);
    let stranger = Holder::new("client", Role::Bare, Some(&other_root));
    let locked = client
        .key
        .private_key_to_pem_pkcs8_passphrase(Cipher::aes_256_cbc(), KEY_SECRET.as_bytes());
    let locked = locked.unwrap();
    let files = [
        ("root.pem", root.chain_pem()),
        ("authorities/root.crt", root.chain_pem()),
        ("misnamed-revoked.crl", root.revoke(&misnamed)),
        ("other-root.pem", other_root.chain_pem()),
        ("both-roots.pem", [other_root.chain_pem(), root.chain_pem()].concat()),
        ("broker.pem", [broker.key_pem(), broker.chain_pem()].concat()),
        ("misnamed.pem", [misnamed.key_pem(), misnamed.chain_pem()].concat()),
        ("stranger.pem", [stranger.key_pem(), stranger.chain_pem()].concat()),
        ("client.pem", [locked.clone(), client.chain_pem()].concat()),
        ("client.crt", client.chain_pem()),
        ("client.key", client.key_pem()),
        ("client-locked.key", locked),
        ("client-old.p12", client.old_pkcs12(&root)),
    ];
    fs::create_dir(dir.join("authorities")).unwrap();
    for (name, content) in files {
        fs::write(dir.join(name), content).unwrap();
    }
    let keytool = |arguments: String| {
        let quick = ["-J-XX:TieredStopAtLevel=1", "-noprompt"];
        Command::new("keytool").current_dir(dir).args(quick).args(arguments.split(' ')).success();
    };
    for (kind, suffix, key_secret) in [("JKS", "jks", KEY_SECRET), ("PKCS12", "p12", STORE_SECRET)]
    {
        keytool(format!(
            "-importcert -file root.pem -keystore trust.{suffix} -storetype {kind} \
             -storepass {STORE_SECRET}"
        ));
        keytool(format!(
            "-importkeystore -srckeystore client-old.p12 -srcstorepass {STORE_SECRET} \
             -srcalias client -destkeystore client.{suffix} -deststoretype {kind} \
             -deststorepass {STORE_SECRET} -destkeypass {key_secret}"
        ));
    }
    for (store, root) in [("client-and-root.p12", "root"), ("client-and-other.p12", "other-root")] {
        fs::copy(dir.join("client.p12"), dir.join(store)).unwrap();
        keytool(format!(
            "-importcert -file {root}.pem -keystore {store} -storepass {STORE_SECRET}"
        ));
    }
}
