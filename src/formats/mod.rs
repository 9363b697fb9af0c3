//! The files that rackplan reads and writes, and the one way in which they reach the disk.

pub mod bundle;
pub mod cluster;
pub mod config;
pub mod disk;
pub mod input;
mod json_rows;
pub mod limits;
pub mod plan_file;
pub mod proposals;
mod scan;
mod transcript;
