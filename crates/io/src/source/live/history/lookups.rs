//! Asks each leader about its partitions, gently: a look-up by time may read a cold disk.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    thread,
    time::{Duration, Instant},
};

use itertools::Itertools;

use super::{Progress, estimate::Unknown};
use crate::{
    kafka::{Client, Found, Wanted},
    model::cluster::{BrokerId, Cluster},
    threads::side_by_side,
};

/// A request holds one of the broker's handler threads until all its look-ups are done.
pub const PER_REQUEST: usize = 200;
const MAX_PER_SECOND: f64 = 5000.0;
/// For each broker, in each of the two rounds of questions. What is left then stays unknown.
const TIME_LIMIT: Duration = Duration::from_secs(30);
/// The threads mostly sleep.
const BROKERS_AT_ONCE: usize = 256;

#[derive(Clone, Copy)]
pub struct Leaders<'a> {
    pub client: &'a Client,
    pub cluster: &'a Cluster,
    pub count: &'a AtomicU64,
    pub progress: &'a Progress,
}

/// One broker, which gets one request at a time.
pub struct Leader<'a> {
    pub all: Leaders<'a>,
    pub id: BrokerId,
    deadline: Instant,
    /// Once there is one, the broker is asked nothing more.
    failure: Option<Unknown>,
}

impl<'a> Leaders<'a> {
    /// Calls `work` side by side for each leader, with those of `partitions` that it leads, in their order.
    pub fn each<T: Send>(
        self,
        partitions: impl IntoIterator<Item = usize>,
        work: impl Fn(&mut Leader<'a>, &[usize]) -> Vec<T> + Sync,
    ) -> Vec<T> {
        let led = partitions
            .into_iter()
            .filter_map(|index| Some((self.cluster.partitions[index].leader??, index)));
        let led = led.into_group_map().into_iter().sorted().collect_vec();
        let results = side_by_side(&led, BROKERS_AT_ONCE, |(id, partitions)| {
            work(
                &mut Leader {
                    all: self,
                    id: *id,
                    deadline: Instant::now() + TIME_LIMIT,
                    failure: silence(self.cluster, *id).map(Unknown::Failed),
                },
                partitions,
            )
        });
        results.into_iter().flatten().collect()
    }
}

impl Leader<'_> {
    /// One request. Takes positions in the cluster's partitions, and answers in their order.
    pub fn ask(&mut self, asked: &[(usize, Wanted)]) -> Vec<Result<Option<Found>, Unknown>> {
        let (Leaders { client, cluster, count, progress }, began) = (self.all, Instant::now());
        if began > self.deadline {
            self.failure.get_or_insert(Unknown::OutOfTime(self.id));
        }
        if asked.is_empty() || self.failure.is_some() {
            return self.failure.iter().cycle().take(asked.len()).cloned().map(Err).collect();
        }
        let named = asked.iter().map(|&(index, wanted)| {
            let partition = &cluster.partitions[index];
            (cluster.topic_of(partition).name.as_str(), partition.number, wanted)
        });
        let failed = |error| Unknown::Failed(format!("broker {}: {error}", self.id));
        let answers = match client.list_offsets(self.id, &named.collect_vec()) {
            Ok(answers) => answers.into_iter().map(|answer| answer.map_err(failed)).collect(),
            Err(error) => vec![Err(self.failure.insert(failed(error)).clone()); asked.len()],
        };

        let by_time = asked.iter().filter(|own| matches!(own.1, Wanted::Since(_))).count() as u64;
        if by_time > 0 {
            progress(Some(count.fetch_add(by_time, Ordering::Relaxed) + by_time));
            // At least as long as the request took, so that a slow disk slows the questions too.
            let (took, least) =
                (began.elapsed(), Duration::from_secs_f64(by_time as f64 / MAX_PER_SECOND));
            thread::sleep(took.max(least.saturating_sub(took)));
        }
        answers
    }
}

/// A broker that gave no log directories is asked nothing more, so that a sick one holds up no repair.
pub fn silence(cluster: &Cluster, id: BrokerId) -> Option<String> {
    cluster.broker(id)?.disks_unread.then(|| format!("broker {id} does not answer"))
}
