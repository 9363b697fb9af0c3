//! The goals, and the properties that each declares once. `docs/goals.md` has the definitions.

use std::{borrow::Cow, fmt, ops, str::FromStr};

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::resource::Resource;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "&str", try_from = "String")]
pub enum Goal {
    Racks,
    Fill,
    Leaders,
    /// Each broker within a band round its fair share of the resource.
    Load(Resource),
    Replicas,
    Links,
    Piles,
    Moves,
    /// The number of new replicas, which breaks the tie on bytes in `moves`. Users cannot name it.
    Copies,
    Topics,
    Elections,
    /// The only goal that the order of followers affects. It always ranks last.
    Failover,
}

/// What the optimiser may assume about a goal. With every property false, it assumes nothing.
#[derive(Clone, Copy, Debug)]
pub struct Properties {
    pub name: &'static str,
    /// Whether its value follows from which brokers hold each partition, whoever leads.
    pub ignores_leaders: bool,
    /// Whether the replica flow minimises it.
    pub in_replica_flow: bool,
    /// Whether the leader flow minimises it, for fixed replica sets.
    pub in_leader_flow: bool,
}

impl Goal {
    pub const COUNT: usize = 11 + Resource::COUNT;
    pub const DISK: Self = Self::Load(Resource::DISK);
    pub const TRAFFIC: Self = Self::Load(Resource::TRAFFIC);

    pub fn properties(self) -> Properties {
        let (name, ignores_leaders, in_replica_flow, in_leader_flow) = match self {
            Self::Racks => ("racks", true, true, false),
            Self::Fill => ("fill", true, false, false),
            Self::Leaders => ("leaders", false, false, true),
            Self::Load(load) => (load.row().name, !load.row().depends_on_leader, false, false),
            Self::Replicas => ("replicas", true, true, false),
            Self::Links => ("links", false, false, true),
            Self::Piles => ("piles", true, false, false),
            Self::Moves => ("moves", true, true, false),
            Self::Copies => ("copies", true, false, false),
            Self::Topics => ("topics", false, false, true),
            Self::Elections => ("elections", false, false, true),
            Self::Failover => ("failover", false, false, false),
        };
        Properties { name, ignores_leaders, in_replica_flow, in_leader_flow }
    }

    /// Every goal that users can name, in default rank order.
    ///
    /// `topics` stands in for load, so once load is balanced directly it is not worth an election.
    pub fn default_ranks(has_rates: bool) -> Vec<Self> {
        let loads = |are_rates: bool| {
            Resource::all().filter(move |r| r.row().unit.is_rate() == are_rates).map(Self::Load)
        };
        let mut goals = vec![Self::Racks, Self::Fill, Self::Leaders];
        goals.extend(loads(false).chain([Self::Replicas]).chain(loads(true)));
        goals.extend([Self::Links, Self::Piles, Self::Moves]);
        goals.extend(match has_rates {
            true => [Self::Elections, Self::Topics],
            false => [Self::Topics, Self::Elections],
        });
        goals.push(Self::Failover);
        goals
    }

    /// Every goal that users can name.
    pub fn all() -> Vec<Self> {
        Self::default_ranks(false)
    }

    /// The goals that even something out over the brokers: the two counts, then each resource.
    pub fn balancing() -> impl Iterator<Item = Self> + Clone {
        [Self::Leaders, Self::Replicas].into_iter().chain(Resource::all().map(Self::Load))
    }

    #[inline]
    const fn index(self) -> usize {
        match self {
            Self::Racks => 0,
            Self::Fill => 1,
            Self::Leaders => 2,
            Self::Replicas => 3,
            Self::Links => 4,
            Self::Piles => 5,
            Self::Moves => 6,
            Self::Copies => 7,
            Self::Topics => 8,
            Self::Elections => 9,
            Self::Failover => 10,
            Self::Load(resource) => 11 + resource.index(),
        }
    }
}

impl From<Goal> for &'static str {
    fn from(goal: Goal) -> Self {
        goal.properties().name
    }
}

impl fmt::Display for Goal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.properties().name)
    }
}

impl FromStr for Goal {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let goal = Self::all().into_iter().find(|goal| goal.properties().name == name);
        goal.ok_or_else(|| format!("expected one of {}", Self::all().iter().join(", ")))
    }
}

impl TryFrom<String> for Goal {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse()
    }
}

impl JsonSchema for Goal {
    fn schema_name() -> Cow<'static, str> {
        "Goal".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let later_peaks = Resource::at_every_peak().filter(|resource| resource.row().peak > 0);
        let all = Self::all().into_iter().chain(later_peaks.map(Self::Load)).collect_vec();
        schemars::json_schema!({"type": "string", "enum": all})
    }
}

/// One value for each goal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ByGoal<T>([T; Goal::COUNT]);

/// Each goal's value for one assignment. Lower is better.
pub type Scores = ByGoal<i64>;

impl<T> ops::Index<Goal> for ByGoal<T> {
    type Output = T;

    #[inline]
    fn index(&self, goal: Goal) -> &T {
        &self.0[goal.index()]
    }
}

impl<T> ops::IndexMut<Goal> for ByGoal<T> {
    #[inline]
    fn index_mut(&mut self, goal: Goal) -> &mut T {
        &mut self.0[goal.index()]
    }
}

impl ops::Add for Scores {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self(std::array::from_fn(|i| self.0[i] + other.0[i]))
    }
}

impl ops::Sub for Scores {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self(std::array::from_fn(|i| self.0[i] - other.0[i]))
    }
}
