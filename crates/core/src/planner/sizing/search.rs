//! Finds the smallest size of cluster whose plan keeps within the limits.
//!
//! **Method.** Sizes are tried in steps of an eighth, upwards from the least that counting allows,
//! and the first step that does is bisected. Neither the steps nor a size's plans depend on the growth,
//! which only scales the loads that a plan is measured by. So a size that does for one growth does
//! for any smaller growth, and more growth never gives a smaller answer.
//!
//! **Example.** Of 64 brokers, counting asks for at least 75. The steps are 72, 81 and 91, so 81 is
//! planned first. It does, so 76 is next, which does not. Then 78 and 77 both do.
//!
//! **Weak spot.** A size whose plans failed may have another that does, so the answer can be too high.

use std::iter::successors;

use anyhow::Result;
use itertools::Itertools;

use super::{
    Answer, Limit, Planners,
    candidates::SizeCandidates,
    demand::{Demand, Kind},
    disks,
    trial::{Failure, Trials},
};
use crate::{
    model::{
        request::{MAX_BROKERS, Request},
        units::Fraction,
    },
    plan::Plan,
    text,
};

/// How sizes are tried: a step is the cluster's size over `divisor`, or one broker.
#[derive(Clone, Copy)]
struct Steps {
    divisor: i64,
    bisections: usize,
}

/// Finds the very broker in a cluster of up to 128.
const FINE: Steps = Steps { divisor: 8, bisections: 4 };
/// To within about a tenth, for where counting is loose and each draft takes a second: where the network is
/// tight, from `COARSE_FROM` partitions.
const COARSE: Steps = Steps { divisor: 4, bisections: 2 };
const COARSE_FROM: usize = 2000;
/// The search ends at this many times the brokers that counting asks for, or that there are.
const MAX_OVER_COUNT: i64 = 3;
/// The narrowest band that is asked of a load.
const NARROW: Fraction = Fraction(0.01);
/// A load gets that band if it is this near to being the tightest. The others stay free to give way.
const NEARLY_TIGHTEST: f64 = 0.8;
/// Lower fill limits that are tried for one size, and the least gain in fill that is worth a plan.
const LOWER_FILLS: usize = 3;
const LEAST_FILL_GAIN: f64 = 0.015;

/// Sizes are the brokers added, or if negative removed.
pub struct Search<'a, P> {
    pub trials: Trials<'a>,
    pub candidates: SizeCandidates<'a>,
    /// The same with no growth, to judge which limits are tight.
    pub without_growth: SizeCandidates<'a>,
    /// What every plan is asked.
    pub request: Request,
    pub planners: Planners<'a, P>,
    /// How many brokers may go at most.
    pub removable: i64,
    /// Set if the cluster does with no plan.
    pub as_it_is: Option<Answer<P>>,
    /// The sizes that have been planned.
    pub tried: Vec<i64>,
}

type Draft = Result<Answer<Plan>, Failure>;

impl<P: AsRef<Plan>> Search<'_, P> {
    /// The smallest size found to do. The inner error says why there is none, as whole sentences.
    pub fn run(&mut self, demand: &Demand) -> Result<Result<(i64, Answer<P>), String>> {
        let today = self.candidates.brokers();
        let least = match self.least_by_counting(demand) {
            Ok(least) => least,
            Err(why) => return Ok(Err(why)),
        };
        let most = (MAX_OVER_COUNT * (today + least.max(0)) - today).min(self.max_added());
        let (mut failed, mut why) = (least, String::new());
        let is_coarse = self.trials.cluster.partitions.len() >= COARSE_FROM && self.tight(0).1;
        let steps = if is_coarse { COARSE } else { FINE };
        for (below, step) in steps.sizes(today).tuple_windows().skip_while(|&(_, to)| to < least) {
            let step = step.min(self.max_added());
            let does_as_it_is = step == 0 && self.as_it_is.is_some();
            let mut drafts = Vec::new();
            if !does_as_it_is {
                drafts.push((step, self.draft(step)?));
            }
            if drafts.iter().all(|(_, draft)| draft.is_ok()) {
                drafts.extend(self.bisect(steps, least, below, step)?);
            }
            // From the smallest, since a draft that does may still have no safe batches.
            let mut is_final = does_as_it_is;
            for (size, draft) in drafts.into_iter().rev() {
                let outcome = match draft {
                    Ok(draft) => self.complete(size, draft)?,
                    Err(failure) => Err(failure),
                };
                match outcome {
                    Ok(answer) => return Ok(Ok((size, answer))),
                    Err(failure) => {
                        is_final |= size >= 0 && failure.is_final;
                        (failed, why) = (size, failure.cause);
                    }
                }
            }
            if is_final || step >= most {
                break;
            }
        }
        Ok(self.as_it_is.take().map(|answer| (0, answer)).ok_or_else(|| {
            let [least, failed] = [least, failed].map(|size| text::count(today + size, "broker"));
            format!(
                "No size was found that does, though counting allows {least}. With {failed}, {why}."
            )
        }))
    }

    fn max_added(&self) -> i64 {
        (MAX_BROKERS - self.trials.cluster.brokers.len()) as i64
    }

    /// The error says what no size can mend, as whole sentences.
    fn least_by_counting(&mut self, demand: &Demand) -> Result<i64, String> {
        let Trials { cluster, limits, asked, ref known } = self.trials;
        let mut size = 0;
        if self.as_it_is.is_none() {
            let other_files = disks::filled_by_other_files(cluster, limits, asked);
            if let Some(why) = other_files.filter(|_| known.contains(&Limit::Disk)) {
                return Err(why);
            }
            if let Some(need) = self.candidates.shortage_despite(self.max_added()) {
                return Err(format!("No number of brokers would do: {}.", demand.explain(need)));
            }
            while let Some(need) = self.candidates.shortage(size) {
                if size == self.max_added() {
                    let (most, why) = (text::number(MAX_BROKERS as u64), demand.explain(need));
                    return Err(format!("Even {most} brokers would not do: {why}."));
                }
                size += 1;
            }
        }
        let fewest = (1 - self.candidates.brokers()).max(-self.removable);
        while size <= 0 && size > fewest && self.candidates.shortage(size - 1).is_none() {
            size -= 1;
        }
        Ok(size)
    }

    /// The sizes found to do between one that does not and one that does, the largest first.
    fn bisect(
        &mut self,
        steps: Steps,
        least: i64,
        mut below: i64,
        mut above: i64,
    ) -> Result<Vec<(i64, Draft)>> {
        let mut found = Vec::new();
        for _ in 0..steps.bisections {
            let middle = below + (above - below) / 2;
            let draft = (middle > below && middle >= least).then(|| self.draft(middle));
            match draft.transpose()?.filter(Result::is_ok) {
                Some(draft) => {
                    found.push((middle, draft));
                    above = middle;
                }
                None => below = middle,
            }
        }
        Ok(found)
    }

    /// The largest part of its room that any need for these limits takes today, where more brokers help.
    fn tightness(&mut self, size: i64, counts: impl Fn(Limit) -> bool) -> f64 {
        let needs = self.without_growth.needs(size).into_iter();
        let needs = needs.filter(|need| !matches!(need.kind, Kind::Partition(..)));
        let needs = needs.filter(|need| need.limit().is_some_and(&counts));
        needs.map(|need| need.ratio()).fold(0.0, f64::max)
    }

    /// Whether the disks are the tightest of the limits or nearly so, and the same for the network.
    fn tight(&mut self, size: i64) -> (bool, bool) {
        let disk = self.tightness(size, |limit| limit == Limit::Disk);
        let network = self.tightness(size, Limit::is_network);
        (disk > NEARLY_TIGHTEST * network, network > NEARLY_TIGHTEST * disk)
    }

    /// Plans a size for the lowest peaks, at any cost in copies.
    fn draft(&mut self, size: i64) -> Result<Draft> {
        self.tried.push(size);
        let (disk, network) = self.tight(size);
        let request = self.request.with(|spec| {
            spec.rebalance = true;
            spec.disk_tolerance = disk.then_some(NARROW);
            spec.load_tolerance = network.then_some(NARROW);
        });
        let disk = self.tightness(size, |limit| limit == Limit::Disk);
        let failure = match self.plan(size, request.clone())? {
            Err(failure) if failure.only_disks && disk > 0.0 => failure,
            outcome => return Ok(outcome),
        };
        // Bands see neither volumes nor other files, and `leaders` outranks them. A fill limit has none
        // of these faults, so search for the lowest that can be met. Most clusters get near what
        // counting allows.
        let limit = request.fill_limit().0;
        let (mut low, mut high) = (disk * limit, failure.fill.min(limit));
        for part in [0.25].into_iter().chain([0.5; LOWER_FILLS - 1]) {
            let fill = printable(low + part * (high - low));
            if high - fill.0 < LEAST_FILL_GAIN {
                break;
            }
            match self.plan(size, request.with(|spec| spec.max_disk_fill = Some(fill)))? {
                Ok(draft) => return Ok(Ok(draft)),
                Err(failure) if failure.fill <= fill.0 => high = failure.fill,
                Err(_) => low = fill.0,
            }
        }
        Ok(Err(failure))
    }

    fn plan(&mut self, size: i64, request: Request) -> Result<Draft> {
        let trial = self.trials.prepare(self.candidates.brokers_of(size), request);
        self.trials.run(trial, self.planners.draft)
    }

    /// Puts a draft that does in batches. The usual plan for its size is taken instead if that does
    /// too: a drain alone, or a rebalance with the usual goals and bands, changes less.
    fn complete(&mut self, size: i64, draft: Answer<Plan>) -> Result<Result<Answer<P>, Failure>> {
        let growth = self.trials.asked.factor(Limit::Disk);
        let usual = self.request.with(|spec| {
            spec.rebalance = size >= 0;
            // A short sample of rates counts only for goals that are named.
            spec.goals.retain(|_| self.trials.cluster.has_sampled_rates());
            if growth > 1.0 && self.trials.known.contains(&Limit::Disk) {
                spec.max_disk_fill = Some(printable(self.request.fill_limit().0 / growth));
            }
        });
        if let Ok(usual) = self.plan(size, usual)?
            && let Ok(answer) = self.batch(usual)?
        {
            return Ok(Ok(answer));
        }
        self.batch(draft)
    }

    fn batch(&self, draft: Answer<Plan>) -> Result<Result<Answer<P>, Failure>> {
        let plan = draft.plan.expect("a draft that does has a plan");
        self.trials
            .run(draft.trial, |cluster, request| (self.planners.batch)(cluster, request, plan))
    }

    /// Whether one broker fewer than `size` is shown not to do, and why.
    pub fn one_fewer(&mut self, demand: &Demand, size: i64) -> (bool, String) {
        if self.candidates.brokers() + size == 1 {
            return (true, "no broker would be left".into());
        }
        if size == -self.candidates.removable() {
            return (true, "only a voter of the controller quorum could go".into());
        }
        match self.candidates.shortage(size - 1).map(|need| demand.explain(need)) {
            Some(why) if self.candidates.is_ruled_out(size - 1) => (true, why),
            Some(why) => (
                false,
                format!("in the likeliest choice {why}, but not every choice was ruled out"),
            ),
            None if self.tried.contains(&(size - 1)) => {
                (false, "counting does not rule it out, but no plan was found for it".into())
            }
            None => (false, "counting does not rule it out, and the search passed over it".into()),
        }
    }
}

impl Steps {
    /// Rising without end, from the size that leaves no broker. The cluster as it is, 0, is among them.
    fn sizes(self, today: i64) -> impl Iterator<Item = i64> {
        let step = move |brokers: i64| (brokers / self.divisor).max(1);
        let fewer = successors(Some(today), |&n| (n > 0).then(|| n - step(n))).skip(1);
        let more = successors(Some(today), move |&n| Some(n + step(n)));
        fewer.sorted().chain(more).map(move |brokers| brokers - today)
    }
}

/// Rounded down as it is printed, so that the printed flag gives this very plan.
fn printable(fill: f64) -> Fraction {
    Fraction((fill * 1000.0 + 1e-9).floor().max(1.0) / 10.0 / 100.0)
}
