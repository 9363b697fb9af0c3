//! The stages that build plans. Each puts the flows and heuristics to work on the shared search.

mod budget;
mod cap;
mod counts;
mod loads;
mod negligible;
