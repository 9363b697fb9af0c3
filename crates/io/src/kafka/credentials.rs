//! What every way of logging in shares: reading a secret's file, and the refusal of an unknown way.

use std::path::Path;

use anyhow::anyhow;

use crate::formats::{input::read_file, limits::MAX_SETTINGS_BYTES};

pub fn unsupported(what: &str) -> anyhow::Error {
    anyhow!(
        "rackplan cannot log in with {what}. It has TLS, PLAIN, SCRAM, OAUTHBEARER, GSSAPI and \
         AWS_MSK_IAM. Or save the cluster with Kafka's own tools, and give rackplan the files:\n  \
         kafka-topics.sh --bootstrap-server HOST:PORT --command-config FILE --describe > topics.txt\n  \
         kafka-broker-api-versions.sh --bootstrap-server HOST:PORT --command-config FILE > brokers.txt\n  \
         kafka-log-dirs.sh --bootstrap-server HOST:PORT --command-config FILE --describe > sizes.txt\n  \
         rackplan check topics.txt brokers.txt sizes.txt"
    )
}

/// Reads the properties, or a store or token that they name.
pub fn read_small(path: &Path) -> anyhow::Result<Vec<u8>> {
    Ok(read_file(path, MAX_SETTINGS_BYTES)?)
}
