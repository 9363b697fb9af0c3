//! The commands that write a report, run as an operator runs them.

mod browser;
mod bundle;
mod can_stop;
mod capacity;
mod capacity_volumes;
mod causes;
mod check;
mod compare;
mod config;
mod failover;
mod figures;
mod frozen;
mod generate;
mod given;
mod load;
mod names;
mod place;
mod plan;
mod restart_order;
mod severity;
mod summary;
mod support;
mod terminal;
mod unknowns;
mod wording;
