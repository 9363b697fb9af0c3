//! `check`, `plan`, `compare` and `generate`, run as an operator runs them.

mod browser;
mod bundle;
mod capacity;
mod capacity_volumes;
mod causes;
mod check;
mod compare;
mod failover;
mod figures;
mod generate;
mod load;
mod names;
mod plan;
mod severity;
mod summary;
mod support;
mod terminal;
mod unknowns;
mod wording;
