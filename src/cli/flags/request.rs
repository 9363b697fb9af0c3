//! The flags that say what is asked for.

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;
use itertools::Itertools;

use crate::formats;
use crate::model::{
    cluster::BrokerId,
    goal::Goal,
    request::{
        BrokerDir, ForBroker, NewBroker, Pattern, Ranged, Request, parse_fan_out,
        parse_replication_factor,
    },
    units::{Bytes, BytesPerSec, Fraction},
};

pub const CHANGES: &str = "Targeted changes (only the partitions that must change do)";
const LIMITS: &str = "Limits";
const FAIRNESS: &str = "What counts as best";

#[derive(Clone, Debug, clap::Args)]
pub struct RequestFlags {
    /// Empty these brokers, live or dead, as in 3,7-9
    #[arg(long, value_name = "IDS", value_delimiter = ',', help_heading = CHANGES)]
    remove_broker: Vec<Ranged<BrokerId>>,
    /// Empty every broker of this rack
    #[arg(long, value_name = "RACK", help_heading = CHANGES)]
    remove_rack: Vec<String>,
    /// Strike these brokers from their lists and copy nothing, which lowers the RF
    #[arg(long, value_name = "IDS", value_delimiter = ',', help_heading = CHANGES)]
    drop_broker: Vec<Ranged<BrokerId>>,
    /// Put the selected topics wholly on these brokers
    #[arg(long, value_name = "IDS", value_delimiter = ',', help_heading = CHANGES)]
    move_to: Vec<Ranged<BrokerId>>,
    /// Put NEW wherever OLD is, in the same place in each list
    #[arg(long, value_name = "OLD=NEW", value_delimiter = ',', help_heading = CHANGES)]
    replace_broker: Vec<Ranged<ForBroker<BrokerId>>>,
    /// Leave these brokers no preferred leaders
    #[arg(long, value_name = "IDS", value_delimiter = ',', help_heading = CHANGES)]
    demote_broker: Vec<Ranged<BrokerId>>,
    /// Leave this rack no preferred leaders
    #[arg(long, value_name = "RACK", help_heading = CHANGES)]
    demote_rack: Vec<String>,
    /// Give the selected topics this many replicas
    #[arg(long, value_name = "N", value_parser = parse_replication_factor, help_heading = CHANGES)]
    replication_factor: Option<u16>,
    /// Replace the replicas on down brokers and failed disks, mend rack violations and relieve full disks
    #[arg(long, help_heading = CHANGES)]
    repair: bool,
    /// Bring each log directory within 10 points of its broker's fill
    #[arg(long, help_heading = CHANGES)]
    balance_log_dirs: bool,
    /// Empty this log directory into its broker's others, or else onto other brokers
    #[arg(long, value_name = "ID:PATH", help_heading = CHANGES)]
    remove_log_dir: Vec<BrokerDir>,
    /// Optimise the whole cluster as well
    #[arg(long, help_heading = CHANGES)]
    rebalance: bool,

    /// Keep to the pools, leader racks, replication factors and replica cap in this file
    #[arg(long, value_name = "FILE", help_heading = LIMITS)]
    policy: Option<PathBuf>,
    /// Plan as if this broker had joined
    #[arg(long, value_name = "ID=RACK", value_delimiter = ',', help_heading = LIMITS)]
    add_broker: Vec<Ranged<NewBroker>>,
    /// Give these brokers no new replicas
    #[arg(long, value_name = "IDS", value_delimiter = ',', help_heading = LIMITS)]
    exclude_broker: Vec<Ranged<BrokerId>>,
    /// Give new replicas to these brokers alone
    #[arg(long, value_name = "IDS", value_delimiter = ',', help_heading = LIMITS)]
    only_to: Vec<Ranged<BrokerId>>,
    /// Change only topics whose whole name matches; the others still count as load
    #[arg(long, value_name = "REGEX", value_parser = Pattern::whole, help_heading = LIMITS)]
    topics: Option<Pattern>,
    /// Leave topics whose whole name matches where they are
    #[arg(long, value_name = "REGEX", value_parser = Pattern::whole, help_heading = LIMITS)]
    exclude_topics: Option<Pattern>,
    /// Reorder replica lists and copy nothing
    #[arg(long, help_heading = LIMITS)]
    leaders_only: bool,
    /// Create at most this many new replicas
    #[arg(long, value_name = "N", help_heading = LIMITS)]
    max_moves: Option<u64>,
    /// Copy at most this much, such as 500GB
    #[arg(long, value_name = "SIZE", help_heading = LIMITS)]
    max_bytes: Option<Bytes>,
    /// Take no broker's disk above this fill [default: 85%]
    #[arg(long, value_name = "PERCENT", help_heading = LIMITS)]
    max_disk_fill: Option<Fraction>,
    /// Disk size of each broker whose own is unknown, such as 2TB
    #[arg(long, value_name = "SIZE", help_heading = LIMITS)]
    capacity: Option<Bytes>,

    #[arg(long, value_name = "GOALS", value_delimiter = ',', help = goals_help(), help_heading = FAIRNESS)]
    goals: Vec<Goal>,
    /// Leader and replica counts this close to the fair share count as even [default: 0]
    #[arg(long, value_name = "PERCENT", help_heading = FAIRNESS)]
    tolerance: Option<Fraction>,
    /// Disk use this close to the fair share counts as even [default: 10%]
    #[arg(long, value_name = "PERCENT", help_heading = FAIRNESS)]
    disk_tolerance: Option<Fraction>,
    /// Network load this close to the fair share counts as even [default: 10%]
    #[arg(long, value_name = "PERCENT", help_heading = FAIRNESS)]
    load_tolerance: Option<Fraction>,
    /// A topic within this many replicas or leaders of even on each broker counts as even [default: 0]
    #[arg(long, value_name = "N", help_heading = FAIRNESS)]
    topic_tolerance: Option<u32>,
    /// Consumers fetch from followers too, so reads fall equally on all replicas
    #[arg(long, help_heading = FAIRNESS)]
    follower_fetch: bool,
    /// Where reads are unknown, take them to be this many times the writes
    #[arg(long, value_name = "N", value_parser = parse_fan_out, help_heading = FAIRNESS)]
    fan_out: Option<f64>,
    /// Give a broker a larger or smaller share than the usual 1
    #[arg(long, value_name = "ID=WEIGHT", value_delimiter = ',', help_heading = FAIRNESS)]
    broker_weight: Vec<Ranged<ForBroker<f64>>>,
    /// Spread over zones, then racks; the first group picks the zone out of a rack label
    #[arg(long, value_name = "REGEX", value_parser = Pattern::capturing, help_heading = FAIRNESS)]
    zone_pattern: Option<Pattern>,
    /// Plan as if all brokers were in one rack
    #[arg(long, help_heading = FAIRNESS)]
    ignore_racks: bool,
}

fn goals_help() -> String {
    let ranks = Goal::default_ranks(false).iter().join(", ");
    format!("Goals, most important first [default: {ranks}; with rates, elections before topics]")
}

impl RequestFlags {
    /// `bandwidth` is `--bandwidth`, which the rollout shares.
    pub fn checked(self, bandwidth: Option<BytesPerSec>) -> Result<Request> {
        let request = Request {
            remove_broker: Ranged::flatten(self.remove_broker),
            remove_rack: self.remove_rack,
            drop_broker: Ranged::flatten(self.drop_broker),
            move_to: Ranged::flatten(self.move_to),
            replace_broker: Ranged::flatten(self.replace_broker),
            demote_broker: Ranged::flatten(self.demote_broker),
            demote_rack: self.demote_rack,
            replication_factor: self.replication_factor,
            repair: self.repair,
            balance_log_dirs: self.balance_log_dirs,
            remove_log_dir: self.remove_log_dir,
            rebalance: self.rebalance,
            policy: self.policy.as_deref().map(formats::policy::read).transpose()?,
            add_broker: Ranged::flatten(self.add_broker),
            exclude_broker: Ranged::flatten(self.exclude_broker),
            only_to: Ranged::flatten(self.only_to),
            topics: self.topics,
            exclude_topics: self.exclude_topics,
            leaders_only: self.leaders_only,
            max_moves: self.max_moves,
            max_bytes: self.max_bytes,
            max_disk_fill: self.max_disk_fill,
            capacity: self.capacity,
            goals: self.goals,
            tolerance: self.tolerance,
            disk_tolerance: self.disk_tolerance,
            load_tolerance: self.load_tolerance,
            topic_tolerance: self.topic_tolerance,
            follower_fetch: self.follower_fetch,
            fan_out: self.fan_out,
            bandwidth,
            broker_weight: Ranged::flatten(self.broker_weight),
            zone_pattern: self.zone_pattern,
            ignore_racks: self.ignore_racks,
        };
        Ok(request.checked()?)
    }
}

impl Request {
    /// Reads the request flags of `rackplan plan`, and `--bandwidth`.
    pub(crate) fn from_flags(flags: &[&str]) -> Result<Self> {
        #[derive(Parser)]
        #[command(no_binary_name = true)]
        struct Flags {
            #[command(flatten)]
            request: RequestFlags,
            #[arg(long, value_name = "RATE", value_parser = BytesPerSec::parse_limit)]
            bandwidth: Option<BytesPerSec>,
        }
        let Flags { request, bandwidth } = Flags::try_parse_from(flags)?;
        request.checked(bandwidth)
    }
}
