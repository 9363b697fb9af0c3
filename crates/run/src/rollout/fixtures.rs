//! Small clusters and rollouts for tests.

use super::{Rollout, Settings};
pub use crate::model::fixtures::*;
use crate::model::{cluster::Cluster, request::Request};

pub fn rollout(cluster: &Cluster, after: &[&[u32]], settings: &Settings) -> Rollout {
    let after: Vec<_> = after.iter().map(|list| ids(list)).collect();
    Rollout::new(cluster, &Request::default(), &after, &Default::default(), settings).unwrap()
}
