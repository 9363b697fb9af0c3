//! The files that rackplan reads and writes, and the one way in which they reach the disk.

pub mod bundle;
pub mod config;
pub mod disk;
pub mod proposals;
