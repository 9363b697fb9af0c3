//! Flags that several commands share. Each set becomes plain settings here, and goes no further.

pub mod format;
pub mod maintenance;
mod prometheus;
pub mod report;
pub mod request;
pub mod rollout;
pub mod source;
pub mod text;
