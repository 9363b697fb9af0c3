//! The stages that build plans. Each runs flows or heuristics, and offers the results to the
//! search.

mod budget;
mod cap;
mod costly;
mod counts;
mod loads;
mod negligible;
