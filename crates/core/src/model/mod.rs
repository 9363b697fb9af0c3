//! The facts that everything else works from: the cluster, the request, goals and resources.

pub mod change_window;
pub mod client_zones;
pub mod cluster;
pub mod day;
pub mod dir_plan;
pub mod disk_usage;
pub mod filling;
#[cfg(any(test, feature = "fixtures"))]
pub mod fixtures;
pub mod goal;
pub mod growth;
pub mod pattern;
pub mod policy;
pub mod request;
pub mod resource;
pub mod risk;
pub mod severity;
pub mod topology;
pub mod transfer;
pub mod units;
pub mod volumes;
pub mod warning;
