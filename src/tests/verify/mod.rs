//! Each rule is shown to fire, by spoiling a plan or a certificate that passes.

mod lists;
mod log_dirs;
mod proofs;

use crate::{
    model::{cluster::Cluster, request::Request},
    source,
};

fn read(json: &str, flags: &str) -> (Cluster, Request) {
    let cluster = source::read_bytes("cluster", json.as_bytes()).unwrap();
    let flags: Vec<_> = flags.split_whitespace().collect();
    crate::cli::request_from_flags(&flags).unwrap().resolve(cluster).unwrap()
}
