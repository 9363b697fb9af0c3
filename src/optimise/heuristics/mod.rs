//! Searches that find good plans and prove nothing. Their results are scored exactly, and kept only
//! if they are better.

pub mod budget;
pub mod exchange;
pub mod leaders;
pub mod prices;
