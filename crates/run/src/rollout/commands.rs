//! The commands that run a bundle: `rackplan apply`, or Kafka's own tools as far as they can.

use itertools::Itertools;

use super::{Rollout, advice::Command, dead_brokers, election_parts, names_any};
use crate::{formats::rollout as files, model::cluster::Cluster, text};

const SERVER: &str = r#"--bootstrap-server "$BOOTSTRAP""#;

impl Rollout {
    pub(super) fn commands(&self, cluster: &Cluster) -> Vec<Command> {
        if self.batches.is_empty() && self.elections.is_empty() {
            return Vec::new();
        }
        let refused = self.batches_naming_dead_brokers(cluster);
        let purpose = match refused.as_slice() {
            [] => "Run the whole plan".into(),
            refused => format!(
                "Run the whole plan. Kafka's tool cannot run batch {}: it refuses a list that names \
                 a broker which is down",
                text::list(refused.iter().map(|batch| batch + 1))
            ),
        };
        let apply = Command { purpose, line: format!("rackplan apply {SERVER} --plan .") };
        let first_by_hand = (0..self.batches.len()).find(|batch| !refused.contains(batch));
        if first_by_hand.is_none() && !refused.is_empty() {
            return vec![apply];
        }
        let reassign = first_by_hand.into_iter().flat_map(|batch| self.reassign(cluster, batch));
        [apply].into_iter().chain(reassign).chain(self.elect(cluster)).collect()
    }

    fn batches_naming_dead_brokers(&self, cluster: &Cluster) -> Vec<usize> {
        let dead = dead_brokers(cluster);
        let between = self.steps.iter().map(|steps| steps.iter().any(|s| names_any(&s.to, &dead)));
        let intra_broker = self.dir_batches.iter().map(|moves| {
            moves.iter().any(|step| names_any(self.list_after(cluster, step.partition), &dead))
        });
        between.chain(intra_broker).positions(|names_dead| names_dead).collect()
    }

    /// To execute a batch, and to verify it.
    fn reassign(&self, cluster: &Cluster, batch: usize) -> [Command; 2] {
        let file = files::batch_path(batch, self.batches.len());
        let tool = format!("kafka-reassign-partitions.sh {SERVER} --reassignment-json-file {file}");
        let intra_broker = self.advice.log_dirs.as_ref().map_or(String::new(), |moves| {
            format!(" --replica-alter-log-dirs-throttle {}", moves.throttle_bytes_per_sec.0)
        });
        let dead = dead_brokers(cluster);
        let drops_dead = self.changes.iter().any(|c| c.dropped().any(|id| dead.contains(&id)));
        let rate = self.advice.throttle_bytes_per_sec.map(|rate| rate.0);
        let (how, throttle) = match rate {
            Some(rate) if drops_dead => (
                format!(
                    ". --throttle fails on a dead broker's partitions, so first set {rate} with \
                     kafka-configs, then"
                ),
                String::new(),
            ),
            Some(rate) => (":".into(), format!(" --throttle {rate}")),
            None => (":".into(), String::new()),
        };
        let execute = Command {
            purpose: format!("Or by hand, batch by batch{how} execute"),
            line: format!("{tool} --execute{intra_broker}{throttle}"),
        };
        let (purpose, flag) = match rate.is_some() || !intra_broker.is_empty() {
            true => ("Repeat until it is complete; this clears the throttles", ""),
            false => ("Verify", " --preserve-throttles"),
        };
        [execute, Command { purpose: purpose.into(), line: format!("{tool} --verify{flag}") }]
    }

    fn elect(&self, cluster: &Cluster) -> Option<Command> {
        let parts = election_parts(cluster, &self.elections).len();
        let when = match self.record.leader_batches {
            0 => "Last".into(),
            batch => format!("After batch {batch}, and again last"),
        };
        let purpose = match parts {
            0 => return None,
            1 => format!("{when}, elect the leaders"),
            _ => format!(
                "{when}, elect the leaders with each of the {parts} files in elections/, and let clients \
                 recover in between. election.json has too many to run at once"
            ),
        };
        let file = files::election_path(0, parts);
        let line = format!(
            "kafka-leader-election.sh {SERVER} --election-type preferred --path-to-json-file {file}"
        );
        Some(Command { purpose, line })
    }
}
