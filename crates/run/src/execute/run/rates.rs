//! A run's throttle rates, and what the cluster's own limits and live writes leave of them.

use std::{collections::BTreeSet, time::Duration};

use anyhow::Result;
use itertools::Itertools;

use super::{
    auto_throttle::AutoThrottle,
    write_rates::{SHORTEST_INTERVAL, WriteRates},
};
use crate::{
    execute::{
        admin::Refused,
        bandwidth::{Bandwidth, TooBusy, Usage},
        events::Event,
        notices::RunWarning,
        options::{Limits, Rate, Throttle},
        scheduler::TINY_BYTES,
        session::Session,
        throttles::{
            leftovers::{self, State},
            survey::Survey,
        },
    },
    formats::{
        rollout::Record,
        throttle_settings::{INTRA_BROKER, RATES},
    },
    model::{cluster::BrokerId, units::BytesPerSec},
    rollout::{link, status::progress::Progress},
    text,
};

pub struct Rates {
    copies: Rate,
    dir_moves: Rate,
    auto: Option<AutoThrottle>,
    writes: WriteRates,
    /// As the last round's polls saw it.
    pub usage: Usage,
    /// What the run has said about the cluster's own throttles.
    said: BTreeSet<String>,
}

impl Rates {
    pub fn new(limits: &Limits, record: &Record, now: Duration) -> Self {
        Self {
            copies: limits.copy_rate(record),
            dir_moves: limits.dir_rate(record),
            auto: (limits.throttle == Some(Throttle::Auto)).then(|| AutoThrottle::new(record, now)),
            writes: WriteRates::default(),
            usage: Usage::default(),
            said: BTreeSet::new(),
        }
    }

    pub fn forget_writes(&mut self) {
        self.writes = WriteRates::default();
    }

    /// Lets an automatic throttle rise for a move that does not fit. Returns whether it rose.
    pub fn raise_for(&mut self, too_busy: &TooBusy) -> bool {
        let (kind, is_capped) = (link::kind(too_busy.link), too_busy.is_capped);
        let auto = self.auto.as_mut().filter(|_| kind != INTRA_BROKER && !is_capped);
        auto.is_some_and(|auto| auto.make_room_for(too_busy.all_writes()))
    }

    /// `None`, after a pause, if it takes another reading to know the logs' growth.
    pub fn bandwidth(
        &mut self,
        session: &mut Session,
        progress: &Progress,
    ) -> Result<Option<Bandwidth>> {
        let cluster = progress.cluster;
        self.writes.observe(cluster, session.read_at);
        let copies = progress.steps_left().map(|(step, _)| step).filter(|step| step.copies());
        let dir_moves = progress.dirs.left.iter();
        let sizes = copies.clone().filter_map(|step| cluster.partitions[step.partition].size_bytes);
        let is_large = sizes.chain(dir_moves.clone().map(|step| step.size)).any(|s| s > TINY_BYTES);
        let writes = match self.writes.of(cluster) {
            None if is_large && !self.writes.has_watched_enough() => {
                let measured_at = session.read_at + SHORTEST_INTERVAL;
                session.admin.sleep(measured_at.saturating_sub(session.admin.now()))?;
                return Ok(None);
            }
            measured => measured.or_else(|| progress.write_rates(cluster.sizes().as_deref())),
        };
        if let Some(auto) = &mut self.auto {
            auto.adjust(cluster, std::mem::take(&mut self.usage), session.admin.now());
            self.copies.bytes_per_sec = auto.rate;
        }

        let copying = copies.flat_map(|step| step.from.iter().chain(&step.to).copied());
        let copying: BTreeSet<_> = copying.collect();
        let intra_broker: BTreeSet<_> = dir_moves.map(|step| step.broker).collect();
        let survey =
            self.survey(session, progress, copying.union(&intra_broker).copied().collect())?;
        session.throttles.defaults.clone_from(&survey.defaults);
        let writes = writes.unwrap_or_else(|| vec![0; cluster.partitions.len()]);
        let bandwidth = Bandwidth::new(progress, &survey, [self.copies, self.dir_moves], writes);

        let capped = (0..link::count(cluster)).filter_map(|at| {
            let (broker, kind) = (cluster.brokers[link::position(at)].id, link::kind(at));
            let users = if kind == INTRA_BROKER { &intra_broker } else { &copying };
            let rate = bandwidth.throttles[at].limit.throttle;
            (bandwidth.is_capped(at) && users.contains(&broker)).then_some(((kind, rate), broker))
        });
        for ((kind, rate), brokers) in capped.into_group_map().into_iter().sorted() {
            let flag = if kind == INTRA_BROKER { "--log-dir-throttle" } else { "--throttle" };
            let message = format!(
                "Keeping to the {} of {} that is in force on broker {}, so the run takes longer \
                 than planned. {flag} overrides it.",
                RATES[kind],
                BytesPerSec(rate),
                text::list(brokers)
            );
            self.say_once(session, &format!("{kind} {rate}"), Event::Note { message });
        }
        Ok(Some(bandwidth))
    }

    /// Reads the throttles of the `involved` brokers and of every topic, if anything is to be copied.
    fn survey(
        &mut self,
        session: &mut Session,
        progress: &Progress,
        mut involved: Vec<BrokerId>,
    ) -> Result<Survey> {
        let cluster = progress.cluster;
        involved.retain(|id| session.running.contains(id));
        if involved.is_empty() {
            return Ok(Survey::default());
        }
        let (brokers, records) = (involved.iter().copied(), &session.journal.records);
        let survey = match Survey::read(session.admin, &cluster.topics, brokers.clone(), records)
            .complete()
        {
            Err(error) if error.is::<Refused>() => {
                let planned =
                    progress.plan.changes.iter().map(|c| &cluster.partitions[c.partition]);
                let planned =
                    planned.dedup_by(|a, b| a.topic == b.topic).map(|p| cluster.topic_of(p));
                let survey = Survey::read(session.admin, planned, brokers, records).complete()?;
                let warning = RunWarning::ThrottlesUnread(format!("{error:#}"));
                self.say_once(session, "unread", Event::Warning(warning));
                survey
            }
            survey => survey?,
        };
        let settings = leftovers::classify(&survey, cluster, false);
        let left_over = settings.iter().filter(|s| s.state == State::LeftOver && !s.by_rackplan);
        if let Some(message) = leftovers::describe(left_over) {
            self.say_once(
                session,
                "left over",
                Event::Warning(RunWarning::LeftOverThrottles(message)),
            );
        }
        Ok(survey)
    }

    fn say_once(&mut self, session: &mut Session, subject: &str, event: Event) {
        if self.said.insert(subject.into()) {
            session.emit(event);
        }
    }
}
