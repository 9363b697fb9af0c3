//! Heuristics, which give no bounds. Each result is scored exactly, and kept only if it is better.

pub mod budget;
pub mod exchange;
pub mod leaders;
pub mod prices;
