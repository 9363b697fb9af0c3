//! Samples destinations for a replica. Brokers with low multipliers are sampled more often.

use std::ops::Range;

use super::{
    costs::{Costs, ROWS, Vector},
    lagrangian::Lagrangian,
    vector::FORBIDDEN,
};
use crate::{optimise::tuning::prices::*, problem::Broker};

/// For one class: a list of brokers for each rack, and a last one for the whole cluster.
struct Lists {
    receivers: Vec<Vec<Broker>>,
    /// The same brokers, with the underloaded ones repeated. A list that is sampled whole has no
    /// repeats.
    draws: Vec<Vec<Broker>>,
    /// By row, the lowest slope among them.
    lowest: Vec<Vector>,
}

pub struct Destinations {
    classes: Vec<Lists>,
    samples: usize,
}

impl Destinations {
    pub fn new(costs: &Costs) -> Self {
        let problem = costs.problem;
        let racks = problem.objective.topology.rack_sizes.len();
        let lists = |class: usize| {
            let mut receivers = vec![Vec::new(); racks + 1];
            for broker in problem.receivers_of(class as u16) {
                receivers[problem.rack(broker)].push(broker);
                receivers[racks].push(broker);
            }
            Lists { draws: receivers.clone(), receivers, lowest: Vec::new() }
        };
        Self { classes: (0..problem.receivers.len()).map(lists).collect(), samples: costs.samples }
    }

    /// Rebuilds the sampling lists for the current multipliers.
    pub fn update(&mut self, lagrangian: &Lagrangian, brokers: usize, random: &mut fastrand::Rng) {
        let slopes: Vec<Vector> = (0..brokers).map(|broker| lagrangian.slopes(broker)).collect();
        for class in &mut self.classes {
            let lower = |lowest: Vector, &b: &Broker| {
                std::array::from_fn(|row| lowest[row].min(slopes[usize::from(b)][row]))
            };
            class.lowest = class
                .receivers
                .iter()
                .map(|list| list.iter().fold([FORBIDDEN; ROWS], lower))
                .collect();
        }
        let lists =
            self.classes.iter_mut().flat_map(|class| class.receivers.iter().zip(&mut class.draws));
        for (receivers, draws) in lists.filter(|list| list.0.len() > self.samples) {
            let of = |broker: &Broker| &slopes[usize::from(*broker)];
            let count = receivers.len() as f32;
            let mean: Vector = std::array::from_fn(|row| {
                receivers.iter().map(|b| of(b)[row]).sum::<f32>() / count
            });
            let discount =
                |broker| (0..ROWS).map(|row| (mean[row] - of(broker)[row]).max(0.0)).sum::<f32>();
            let total = receivers.iter().map(discount).sum::<f32>().max(f32::MIN_POSITIVE);
            // Each broker appears once, and the extra entries are shared in proportion to discount.
            let mut owed = random.f32();
            draws.clone_from(receivers);
            for broker in receivers {
                owed += discount(broker) / total * count * EXTRA_DRAWS_PER_BROKER;
                draws.extend(std::iter::repeat_n(*broker, owed as usize));
                owed = owed.fract();
            }
            random.shuffle(draws);
        }
    }

    /// By row: the lowest marginal cost among the class's receivers in a rack, or with `None`
    /// anywhere.
    pub fn lowest_slopes(&self, class: u16, rack: Option<usize>) -> &Vector {
        let lowest = &self.classes[usize::from(class)].lowest;
        &lowest[rack.unwrap_or(lowest.len() - 1)]
    }

    /// Positions for [`Self::get`] of some receivers of a class: in a rack, or with `None` anywhere.
    pub fn sample(
        &self,
        class: u16,
        rack: Option<usize>,
        random: &mut fastrand::Rng,
    ) -> Range<usize> {
        let (draws, samples) = (self.draws(class, rack).len(), self.samples);
        let first =
            if draws > samples { random.u32(..=(draws - samples) as u32) as usize } else { 0 };
        first..draws.min(first + samples)
    }

    pub fn get(&self, class: u16, rack: Option<usize>, position: usize) -> Broker {
        self.draws(class, rack)[position]
    }

    fn draws(&self, class: u16, rack: Option<usize>) -> &[Broker] {
        let draws = &self.classes[usize::from(class)].draws;
        &draws[rack.unwrap_or(draws.len() - 1)]
    }
}
