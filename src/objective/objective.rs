//! What the goals mean for one cluster and request: which apply, and each broker's fair share.

use std::collections::BTreeMap;

use super::{Goal, RackMap, fair_share};
use crate::model::{cluster::Cluster, request::Request};

/// Copying an empty partition still costs a round of metadata changes and fetches.
const MIN_COPY_BYTES: u64 = 1 << 20;
const MIN_DISK_GAP_BYTES: f64 = (1u64 << 30) as f64;
const DISK_TOLERANCE: f64 = 0.10;
const TRAFFIC_TOLERANCE: f64 = 0.10;

/// The loads that count as even for one broker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Band {
    pub low: i64,
    pub high: i64,
}

impl Band {
    /// How far `load` is outside the band.
    #[inline]
    pub fn distance(self, load: i64) -> i64 {
        (load - self.high).max(self.low - load).max(0)
    }
}

/// One kind of load, by broker position.
#[derive(Clone, Debug)]
pub struct Shares {
    pub fair: Vec<f64>,
    pub bands: Vec<Band>,
}

impl Shares {
    /// With no tolerance the band is 0–0, which makes the goal a plain sum of squares.
    fn of_counts(fair: Vec<f64>, tolerance: f64) -> Self {
        let band = |&share: &f64| {
            if tolerance == 0.0 {
                return Band::default();
            }
            // Shares come from bisection, so 40 may arrive as 39.999999999.
            let (down, up) = (|v: f64| (v + 1e-6).floor(), |v: f64| (v - 1e-6).ceil());
            Band {
                low: up(share * (1.0 - tolerance)).min(down(share)) as i64,
                high: down(share * (1.0 + tolerance)).max(up(share)) as i64,
            }
        };
        Self { bands: fair.iter().map(band).collect(), fair }
    }

    fn of_bytes(fair: Vec<f64>, tolerance: f64, least_gap: f64) -> Self {
        let band = |&share: &f64| {
            let gap = (share * tolerance).max(least_gap);
            Band { low: (share - gap).round().max(0.0) as i64, high: (share + gap).round() as i64 }
        };
        Self { bands: fair.iter().map(band).collect(), fair }
    }
}

#[derive(Clone, Debug)]
pub struct Objective {
    /// The goals that apply, most important first.
    pub goals: Vec<Goal>,
    pub racks: RackMap,
    /// By broker position: up, and not being emptied.
    pub staying: Vec<bool>,
    /// By broker position: the inverse of its weight, as a whole number. All 1 for equal brokers.
    pub steepness: Vec<i64>,
    pub leaders: Shares,
    pub replicas: Shares,
    pub disk: Option<Shares>,
    pub traffic: Option<Shares>,
    pub sizes: Option<Vec<u64>>,
    /// The write rates that count for goals. A short sample counts only if `--goals` names `traffic`.
    pub rates: Option<Vec<u64>>,
}

impl Objective {
    /// `replication_factors` has each partition's RF in the assignments to be measured.
    pub fn new(
        cluster: &Cluster,
        request: &Request,
        replication_factors: impl Iterator<Item = usize>,
    ) -> Self {
        let brokers = &cluster.brokers;
        let staying: Vec<bool> =
            brokers.iter().map(|b| b.state.is_up() && !request.is_leaving(b.id)).collect();
        let racks = RackMap::new(cluster, request, &staying);
        let sizes = cluster.sizes();
        let rates_count = !cluster.rates_sampled || request.goals.contains(&Goal::Traffic);
        let rates = rates_count.then(|| cluster.write_rates()).flatten();
        let goals = ranked(request, sizes.is_some(), rates.is_some());

        let holding: Vec<f64> = brokers
            .iter()
            .zip(&staying)
            .map(|(b, &stays)| if stays { b.weight } else { 0.0 })
            .collect();
        let leading: Vec<f64> = brokers
            .iter()
            .zip(&holding)
            .map(|(b, &w)| if request.demotes(b) { 0.0 } else { w })
            .collect();
        let zone =
            |broker| if goals.contains(&Goal::Racks) { racks.zone_of_broker(broker) } else { 0 };
        let zones: Vec<usize> = (0..brokers.len()).map(zone).collect();
        let mut by_rf: Vec<(u64, u64)> = Vec::new();
        for (index, rf) in replication_factors.enumerate() {
            by_rf.resize(by_rf.len().max(rf + 1), (0, 0));
            by_rf[rf].0 += 1;
            by_rf[rf].1 += sizes.as_ref().map_or(0, |sizes| sizes[index]);
        }
        let held = |load: fn(&(u64, u64)) -> u64| {
            let loads = by_rf.iter().map(load).enumerate().filter(|&(_, load)| load > 0);
            let loads: BTreeMap<usize, f64> = loads.map(|(rf, load)| (rf, load as f64)).collect();
            fair_share::under_rack_rule(&loads, &zones, &holding)
        };

        let tolerance = request.tolerance.map_or(0.0, |t| t.0);
        let disk_tolerance = request.disk_tolerance.map_or(DISK_TOLERANCE, |t| t.0);
        let led = |total: u64| fair_share::by_weight(total as f64, &leading);
        Self {
            leaders: Shares::of_counts(led(cluster.partitions.len() as u64), tolerance),
            replicas: Shares::of_counts(held(|load| load.0), tolerance),
            disk: sizes
                .is_some()
                .then(|| Shares::of_bytes(held(|load| load.1), disk_tolerance, MIN_DISK_GAP_BYTES)),
            traffic: rates
                .as_ref()
                .map(|rates| Shares::of_bytes(led(rates.iter().sum()), TRAFFIC_TOLERANCE, 0.0)),
            steepness: steepness(cluster),
            goals,
            racks,
            staying,
            sizes,
            rates,
        }
    }

    /// What one new replica of this partition adds to `moves`.
    #[inline]
    pub fn copy_cost(&self, partition: usize) -> i64 {
        self.sizes.as_ref().map_or(1, |sizes| sizes[partition].max(MIN_COPY_BYTES) as i64)
    }

    /// What one cross-rack link of this partition adds to `links`.
    #[inline]
    pub fn link_cost(&self, partition: usize) -> i64 {
        self.rates.as_ref().map_or(1, |rates| rates[partition] as i64)
    }

    /// The highest value of `goal` that ties with `best`: 3% more for bytes copied, else `best`.
    pub fn tie(&self, goal: Goal, best: i64) -> i64 {
        match (goal, &self.sizes) {
            (Goal::Moves, Some(_)) => best + best / 100 * 3,
            _ => best,
        }
    }
}

fn ranked(request: &Request, has_sizes: bool, has_rates: bool) -> Vec<Goal> {
    let mut goals =
        if request.goals.is_empty() { Goal::ALL.to_vec() } else { request.goals.clone() };
    for last in [Goal::Moves, Goal::Elections] {
        if !goals.contains(&last) {
            goals.push(last);
        }
    }
    goals.retain(|&goal| (goal != Goal::Disk || has_sizes) && (goal != Goal::Traffic || has_rates));
    goals
}

/// The sum of `count² / weight` is least when counts follow weights. This takes the smallest whole
/// numbers that stand in for `1 / weight` to within 0.1%.
fn steepness(cluster: &Cluster) -> Vec<i64> {
    let heaviest = cluster.brokers.iter().map(|b| b.weight).fold(0.0, f64::max);
    let scaled =
        |scale: u32| cluster.brokers.iter().map(move |b| f64::from(scale) * heaviest / b.weight);
    let fits = |&scale: &u32| scaled(scale).all(|v| (v - v.round()).abs() <= v * 1e-3);
    let scale = (1..500).find(fits).unwrap_or(500);
    scaled(scale).map(|v| v.round() as i64).collect()
}
