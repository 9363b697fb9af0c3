//! The files that rackplan reads and writes, and the one way in which they reach the disk.

pub mod bundle;
pub mod cluster;
pub mod config;
pub mod disk;
pub mod fingerprint;
pub mod input;
pub mod jaas;
mod json_rows;
pub mod limits;
pub mod plan_file;
pub mod policy;
pub mod prometheus;
pub mod properties;
pub mod proposals;
pub mod reassignment;
pub mod rollout;
pub mod run_folder;
pub mod run_records;
mod scan;
pub mod service;
pub mod throttle_settings;
pub mod tokens;
pub mod toml_file;
mod transcript;
mod versioned;
