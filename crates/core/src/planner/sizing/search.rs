//! Finds the smallest size of cluster whose plan keeps within the limits.
//!
//! **Method.** Counting gives the smallest size that could do, and how tight each size is. A draft plan
//! shows how far the busiest broker ends above that average. Large partitions cause the excess, and they
//! do not shrink as brokers are added, so the next size to try is the first with room for the same
//! excess. A small cluster's drafts are quick, so it passes over only the sizes that are far off.
//!
//! **Example.** 72 brokers would be 100% busy on average after a rack's loss, and their draft has one
//! at 109%. 81 brokers would average 89%, so they are tried next.
//!
//! **Weak spot.** A size whose plan failed may have another that does, so the answer can be too high.

use std::ops::Range;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::{
    Answer, Limit, Planners,
    demand::{Demand, Kind},
    disks,
    ladder::Ladder,
    max_plans,
    trial::{Failure, Peak, Trials},
};
use crate::{
    model::{
        request::{MAX_BROKERS, Request},
        units::Fraction,
    },
    plan::Plan,
    text,
};

/// From a few thousand partitions up, a draft takes about a second whatever the size.
const PARTITIONS_DRAFTED: usize = 12_000;
const MAX_DRAFTS: usize = 12;
/// A size is tried if its busiest broker is expected at this part of its limit, or less: while drafts
/// are plenty, for the `LAST_DRAFTS`, and for the very last if none has done. An answer that is a little high beats none.
const AIMS: [f64; 3] = [1.1, 0.98, 0.95];
const LAST_DRAFTS: usize = 3;
/// The failed plans that may follow the last draft.
const MAX_OVERTIME: usize = 4;
/// Up to this many partitions, a draft takes a tenth of a second.
const TINY: usize = 100;
/// The narrowest band that is asked of a load.
const NARROW: Fraction = Fraction(0.01);
/// Brokers this near a limit on average have no room for the usual bands and a loss's unevenness.
const TIGHT: f64 = 0.8;
/// The usual bands are tried in place of narrow ones that leave the busiest network below this.
const ROOM_FOR_USUAL_BANDS: f64 = 0.95;

pub struct Search<'a, P> {
    pub trials: Trials<'a>,
    pub ladder: Ladder<'a>,
    /// What every plan is asked, with the fill limit lowered by the growth.
    pub request: Request,
    pub planners: Planners<'a, P>,
    /// How many brokers may go at most.
    pub removable: i64,
    /// The limits that a plan has ended over.
    pub exceeded: Vec<Limit>,
    /// By the limit that a plan was nearest to: the least that its peak has been above the average.
    pub least_excess: FxHashMap<Option<Limit>, f64>,
}

/// What a draft is asked, beyond a usual rebalance.
#[derive(Clone, Copy, PartialEq)]
struct Demands {
    narrow_network: bool,
    /// The fill limit is lowered by the growth.
    room_for_growth: bool,
    narrow_disks: bool,
}

/// The smallest size found to do, as the brokers added. Else the largest size tried, and why it failed.
type Found<P> = Result<(i64, Answer<P>), (i64, String)>;

impl<P: AsRef<Plan>> Search<'_, P> {
    /// The smallest size found to do, as the brokers added. `as_it_is` shows that 0 does.
    pub fn run(
        &mut self,
        demand: &Demand,
        as_it_is: Option<Answer<P>>,
    ) -> Result<Result<(i64, Answer<P>), String>> {
        let fewest = (1 - self.ladder.brokers()).max(-self.removable);
        let most = (MAX_BROKERS - self.trials.cluster.brokers.len()) as i64;
        if let Some(why) = self.beyond_any_size(demand, most).filter(|_| as_it_is.is_none()) {
            return Ok(Err(why));
        }
        let mut size = 0;
        while let Some(need) = self.ladder.shortage(size).filter(|_| as_it_is.is_none()) {
            if size == most {
                let (most, why) = (text::number(MAX_BROKERS as u64), demand.explain(need));
                return Ok(Err(format!("Even {most} brokers would not do: {why}.")));
            }
            size += 1;
        }
        while size <= 0 && size > fewest && self.ladder.shortage(size - 1).is_none() {
            size -= 1;
        }

        let found = self.search(size, if as_it_is.is_some() { 0 } else { most + 1 })?;
        let brokers = |size: i64| text::count(self.ladder.brokers() + size, "broker");
        Ok(found.or_else(|(failed, why)| {
            as_it_is.map(|answer| (0, answer)).ok_or_else(|| {
                format!(
                    "No size was found that does, though counting allows {}. With {}, {why}.",
                    brokers(size),
                    brokers(failed)
                )
            })
        }))
    }

    /// Searches from `least` up to just below `ceiling`.
    fn search(&mut self, least: i64, ceiling: i64) -> Result<Found<P>> {
        let drafts = max_plans(self.trials.cluster, PARTITIONS_DRAFTED, MAX_DRAFTS);
        let (mut failed, mut best) = ((least - 1, String::new()), None);
        let mut next = Some(least).filter(|&least| least < ceiling);
        for tried in 1..=drafts + MAX_OVERTIME {
            let Some(size) = next else { break };
            if self.is_tiny() {
                self.exceeded.clear();
            }
            let peak = match self.draft(size)? {
                Ok(draft) => best.insert((size, draft)).1.peak(self.trials.asked),
                Err(Failure { cause, is_final: true, .. }) if size >= 0 => {
                    return Ok(Err((size, cause)));
                }
                Err(failure) => {
                    failed = (size, failure.cause);
                    failure.peak
                }
            };
            let is_last_try = tried + usize::from(best.is_none()) >= drafts;
            let aim = AIMS[usize::from(tried + LAST_DRAFTS > drafts) + usize::from(is_last_try)];
            let below = best.as_ref().map_or(ceiling, |best| best.0);
            next = self.next_size((size, peak), failed.0 + 1..below, aim, best.is_none());
            if let Some((size, draft)) = best.take_if(|_| next.is_none() || tried >= drafts) {
                let Failure { peak, cause, .. } = match self.complete(size, &draft)? {
                    Ok(answer) => return Ok(Ok((size, answer))),
                    Err(failure) => failure,
                };
                (failed, next) =
                    ((size, cause), self.next_size((size, peak), size + 1..ceiling, aim, true));
            }
        }
        Ok(Err(failed))
    }

    /// The first of `sizes` that is expected within `aim`, going by one size's measured peak. If one
    /// `is_needed`, that is at worst the last, or twice as many brokers.
    fn next_size(
        &mut self,
        (measured, (peak, limit)): (i64, Peak),
        sizes: Range<i64>,
        aim: f64,
        is_needed: bool,
    ) -> Option<i64> {
        let counts = |other| limit.is_none_or(|limit| limit == other);
        // What one plan shows beyond the least so far is a chance meeting of large partitions, which
        // another size may avoid. So is more than the largest partition, while there are drafts to spare.
        let measured_excess = peak - self.tightness(measured, counts);
        let least = self.least_excess.entry(limit).or_insert(measured_excess);
        *least = least.min(measured_excess);
        let mut excess = *least;
        if aim > 1.0 {
            excess = excess.min(self.largest_partition(measured, counts));
        }
        // With few tries left, each must gain some room over the size that failed.
        if is_needed && aim < 1.0 {
            excess = excess.max(1.0 - self.tightness(measured, counts));
        }
        let sizes = sizes.start..sizes.end.min(2 * sizes.start + self.ladder.brokers());
        let expected = sizes.clone().find(|&size| self.tightness(size, counts) + excess <= aim);
        expected.or(sizes.last().filter(|_| is_needed))
    }

    /// The largest part of one broker's room, for these limits, that one partition takes.
    fn largest_partition(&mut self, size: i64, counts: impl Fn(Limit) -> bool) -> f64 {
        let needs = self.ladder.needs(size).into_iter();
        let needs =
            needs.filter(|need| matches!(need.kind, Kind::Partition(limit, _) if counts(limit)));
        needs.map(|need| need.ratio()).fold(0.0, f64::max)
    }

    /// The largest part of its room that any need for these limits takes, where more brokers help.
    fn tightness(&mut self, size: i64, counts: impl Fn(Limit) -> bool) -> f64 {
        let needs = self.ladder.needs(size).into_iter();
        let needs = needs.filter(|need| !matches!(need.kind, Kind::Partition(..)));
        needs
            .filter(|need| need.limit().is_some_and(&counts))
            .map(|need| need.ratio())
            .fold(0.0, f64::max)
    }

    /// In a tiny cluster narrow bands help or harm by chance, so each size starts from the usual ones.
    fn is_tiny(&self) -> bool {
        self.trials.cluster.partitions.len() <= TINY
    }

    /// Asks more of a plan only where a limit is tight or has been exceeded, since that costs copies.
    /// Until the disks need it, the plan then does not depend on the growth, which keeps the answers
    /// for different growths in order.
    fn draft(&mut self, size: i64) -> Result<Result<Answer<Plan>, Failure>> {
        let tight = [Limit::is_network, |limit| limit == Limit::Disk].map(|counts| {
            (counts, usize::from(!self.is_tiny() && self.tightness(size, counts) > TIGHT))
        });
        let demands = |exceeded: &[Limit]| {
            let [network, disk] = tight.map(|(counts, tight)| {
                tight + exceeded.iter().filter(|&&limit| counts(limit)).count()
            });
            Demands {
                narrow_network: network > 0,
                room_for_growth: disk > 0,
                narrow_disks: disk > 1,
            }
        };
        let tried = demands(&self.exceeded);
        let outcome = self.trials.run(
            self.ladder.brokers_of(size),
            self.rebalance(tried),
            self.planners.draft,
        )?;
        self.exceeded.extend(outcome.as_ref().err().and_then(|failure| failure.peak.1));
        if demands(&self.exceeded) == tried { Ok(outcome) } else { self.draft(size) }
    }

    /// Puts a draft that does in batches. The usual plan for its size is taken instead if that does
    /// too: a drain alone, or a rebalance with the usual goals and bands, changes less.
    fn complete(&mut self, size: i64, draft: &Answer<Plan>) -> Result<Result<Answer<P>, Failure>> {
        let (brokers, asked) = (self.ladder.brokers_of(size), self.trials.asked);
        let mut networks = draft.usage.iter().filter(|usage| usage.limit.is_network());
        if !self.exceeded.iter().any(|limit| limit.is_network())
            && networks.all(|usage| usage.peak(asked).share < ROOM_FOR_USUAL_BANDS)
        {
            let usual =
                self.request.with(|spec| (spec.rebalance, spec.goals) = (size >= 0, Vec::new()));
            if let Ok(answer) = self.trials.run(brokers.clone(), usual, self.planners.full)? {
                return Ok(Ok(answer));
            }
        }
        let (plan, request) =
            (draft.plan.as_ref().expect("a trial that does has a plan"), &draft.request);
        let drafted = self.request.with(|spec| {
            (spec.rebalance, spec.max_disk_fill) = (true, request.max_disk_fill);
            (spec.load_tolerance, spec.disk_tolerance) =
                (request.load_tolerance, request.disk_tolerance);
        });
        self.trials.run(brokers, drafted, &|cluster, request| {
            (self.planners.batch)(cluster, request, plan.clone())
        })
    }

    fn rebalance(&self, demands: Demands) -> Request {
        self.request.with(|spec| {
            spec.rebalance = true;
            spec.load_tolerance = demands.narrow_network.then_some(NARROW);
            spec.disk_tolerance = demands.narrow_disks.then_some(NARROW);
            if !demands.room_for_growth {
                spec.max_disk_fill = self.trials.limits.max_disk_fill;
            }
        })
    }

    /// What even the `most` new brokers would not mend, as whole sentences.
    fn beyond_any_size(&self, demand: &Demand, most: i64) -> Option<String> {
        let Trials { cluster, limits, asked, ref known } = self.trials;
        let other_files = disks::filled_by_other_files(cluster, limits, asked);
        other_files.filter(|_| known.contains(&Limit::Disk)).or_else(|| {
            let need = self.ladder.shortage_despite(most)?;
            Some(format!("No number of brokers would do: {}.", demand.explain(need)))
        })
    }

    /// Whether one broker fewer than `size` is shown not to do, and why.
    pub fn one_fewer(&mut self, demand: &Demand, size: i64) -> (bool, String) {
        if self.ladder.brokers() + size == 1 {
            return (true, "no broker would be left".into());
        }
        if size == -self.ladder.removable() {
            return (true, "only a voter of the controller quorum could go".into());
        }
        match self.ladder.shortage(size - 1) {
            Some(need) if self.ladder.is_ruled_out(size - 1) => (true, demand.explain(need)),
            Some(need) => {
                let why = demand.explain(need);
                (
                    false,
                    format!("in the likeliest choice {why}, but not every choice was ruled out"),
                )
            }
            None => (false, "counting does not rule it out, but no plan was found for it".into()),
        }
    }
}
