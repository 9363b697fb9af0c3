//! The use cases, as functions that the command line and the library call.
//!
//! Nothing here parses flags, catches signals, prints or keeps process-wide state. The caller
//! supplies cancellation and receives progress. A function that searches takes a cluster that is
//! already read, so that the caller's time limit covers the search alone.

mod apply;
mod capacity;
mod check;
mod compare;
mod given;
mod maintenance;
mod place;
mod plan;
pub mod propose;
mod runnable;
mod schedule;
pub mod serve;
mod status;

pub use self::{
    apply::{apply, open_run},
    capacity::capacity,
    check::{check, top},
    compare::compare,
    maintenance::{Stop, can_stop, restart_order},
    place::place,
    plan::{Destination, PlanOptions, plan, plan_lists},
    propose::propose,
    schedule::Schedule,
    status::status,
};
use crate::{
    model::{
        cluster::Cluster,
        request::{Request, RequestSpec},
    },
    report::{self, Subject},
    rollout,
};

/// What is asked for, how a plan is to be run, and what a report may assume.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub request: RequestSpec,
    pub rollout: rollout::Settings,
    pub report: report::Settings,
}

impl Options {
    fn subject<'a>(&'a self, cluster: &'a Cluster, request: &'a Request) -> Subject<'a> {
        Subject { cluster, request, rollout: &self.rollout, settings: self.report }
    }
}
