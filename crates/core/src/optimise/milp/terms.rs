//! The joint model's variables, and the sums that its rows and goals are built from.

use std::collections::BTreeMap;

use good_lp::{Expression, Variable, variable};

use crate::{objective::Role, optimise::highs::Milp, problem::Broker};

/// One partition on one broker.
pub struct Assignment {
    pub partition: usize,
    pub broker: Broker,
    pub holds: Variable,
    /// `None` if the broker may not lead it.
    pub leads: Option<Variable>,
    pub holds_now: bool,
    pub leads_now: bool,
}

impl Assignment {
    /// The variable, and its value in the known plan.
    fn of(&self, role: Role) -> Option<(Variable, i64)> {
        match role {
            Role::Replica => Some((self.holds, self.holds_now.into())),
            Role::Leader => Some((self.leads?, self.leads_now.into())),
        }
    }

    fn is_now(&self, role: Role) -> bool {
        if role == Role::Leader { self.leads_now } else { self.holds_now }
    }
}

/// The weights' common divisor, if the mean is at most this many of it. Sums then stay exact.
const MAX_EXACT_RATIO: i64 = 1000;

/// The unit to count these weights in: their common divisor, or else a hundredth of their mean.
pub fn unit(weights: &[i64]) -> f64 {
    let divisor = gcd(weights);
    let mean = weights.iter().sum::<i64>() / weights.len().max(1) as i64;
    (if mean / divisor < MAX_EXACT_RATIO { divisor } else { mean / 100 }) as f64
}

/// At least 1.
pub fn gcd(numbers: &[i64]) -> i64 {
    fn of_two(a: i64, b: i64) -> i64 {
        if b == 0 { a } else { of_two(b, a % b) }
    }
    numbers.iter().copied().fold(0, of_two).max(1)
}

pub fn grouped<K: Ord>(
    pairs: &[Assignment],
    key: impl Fn(&Assignment) -> K,
) -> BTreeMap<K, Vec<&Assignment>> {
    let mut groups = BTreeMap::<K, Vec<&Assignment>>::new();
    pairs.iter().for_each(|pair| groups.entry(key(pair)).or_default().push(pair));
    groups
}

pub fn sum<'a>(pairs: impl IntoIterator<Item = &'a Assignment>, role: Role) -> Expression {
    pairs.into_iter().filter_map(|pair| Some(pair.of(role)?.0)).sum()
}

/// The weighted sum of the variables, less what it is in the known plan.
pub fn change<'a>(
    pairs: impl IntoIterator<Item = &'a Assignment>,
    role: Role,
    weight: impl Fn(&Assignment) -> f64,
) -> Expression {
    let term = |pair: &Assignment| {
        let taken = pair.of(role).map_or(Expression::default(), |(variable, _)| variable.into());
        weight(pair) * (taken - f64::from(u8::from(pair.is_now(role))))
    };
    pairs.into_iter().map(term).sum()
}

/// The change in `cost` of a count that is `now`, and to which these variables add at most `max`.
pub fn convex(
    milp: &mut Milp,
    pairs: &[&Assignment],
    role: Role,
    now: i64,
    max: usize,
    cost: impl Fn(i64) -> i64,
) -> Expression {
    let fixed = now - pairs.iter().filter(|pair| pair.is_now(role)).count() as i64;
    let mut total = Expression::from((cost(fixed) - cost(now)) as f64);
    let mut units = Expression::default();
    for count in fixed..fixed + max as i64 {
        let unit = milp.add(variable().min(0).max(1));
        units += unit;
        total += (cost(count + 1) - cost(count)) as f64 * unit;
    }
    milp.require(units.eq(sum(pairs.iter().copied(), role)));
    total
}
