//! The goals, and the objective that gives each a number. `docs/goals.md` has the definitions.

mod fair_share;
mod objective;
mod racks;
mod score;

use std::{fmt, ops};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use objective::{Band, Objective, Shares};
pub use racks::{RackMap, best_spread};

/// In default rank order.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    clap::ValueEnum,
    Serialize,
    Deserialize,
    JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Goal {
    Racks,
    Leaders,
    Disk,
    Replicas,
    Traffic,
    Links,
    Moves,
    Topics,
    Elections,
}

impl Goal {
    pub const ALL: [Self; 9] = [
        Self::Racks,
        Self::Leaders,
        Self::Disk,
        Self::Replicas,
        Self::Traffic,
        Self::Links,
        Self::Moves,
        Self::Topics,
        Self::Elections,
    ];
}

impl fmt::Display for Goal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// A number for each goal. Lower is better.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Scores([i64; Goal::ALL.len()]);

impl ops::Index<Goal> for Scores {
    type Output = i64;

    fn index(&self, goal: Goal) -> &i64 {
        &self.0[goal as usize]
    }
}

impl ops::IndexMut<Goal> for Scores {
    fn index_mut(&mut self, goal: Goal) -> &mut i64 {
        &mut self.0[goal as usize]
    }
}

impl ops::Add for Scores {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(std::array::from_fn(|i| self.0[i] + other.0[i]))
    }
}

impl ops::Sub for Scores {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(std::array::from_fn(|i| self.0[i] - other.0[i]))
    }
}
