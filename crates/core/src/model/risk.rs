//! Outcomes of a plan that an operator must accept before `apply` runs the plan.

use std::{fmt, str::FromStr};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Risk {
    pub kind: RiskKind,
    /// Whole sentences: the cause, then the way out.
    pub message: String,
}

/// `docs/reports.md` says when each is raised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RiskKind {
    RackLoss,
    LostCoverage,
    ReplicationFactorChange,
    OverloadedSurvivor,
    OverloadedBroker,
    UncheckedDisk,
    UnchosenLogDir,
    UnknownMinIsr,
    UnlistedMove,
    CoordinatorsAtOnce,
    OverfullDisk,
    PolicyBreach,
    ThrottleTooLow,
    ThrottleTooHigh,
    LogDirThrottleTooLow,
    LogDirThrottleTooHigh,
    /// From a bundle that records no kind, or a kind that this version does not know.
    #[serde(other)]
    Unspecified,
}

impl RiskKind {
    pub const ALL: [Self; 17] = [
        Self::RackLoss,
        Self::LostCoverage,
        Self::ReplicationFactorChange,
        Self::OverloadedSurvivor,
        Self::OverloadedBroker,
        Self::UncheckedDisk,
        Self::UnchosenLogDir,
        Self::UnknownMinIsr,
        Self::UnlistedMove,
        Self::CoordinatorsAtOnce,
        Self::OverfullDisk,
        Self::PolicyBreach,
        Self::ThrottleTooLow,
        Self::ThrottleTooHigh,
        Self::LogDirThrottleTooLow,
        Self::LogDirThrottleTooHigh,
        Self::Unspecified,
    ];

    pub fn with_message(self, message: String) -> Risk {
        Risk { kind: self, message }
    }
}

/// The name that `--accept-risk` takes, such as `rack-loss`.
impl fmt::Display for RiskKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for RiskKind {
    type Err = String;

    /// Also takes the spelling of the JSON reports, such as `rack_loss`.
    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim().replace('_', "-");
        let found = Self::ALL.into_iter().find(|kind| kind.to_string() == name);
        found.ok_or_else(|| format!("expected one of {}", Self::ALL.iter().join(", ")))
    }
}

/// The message, then the kind in brackets.
impl fmt::Display for Risk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.message, self.kind)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_is_read_as_any_report_prints_it() {
        assert_eq!(RiskKind::ThrottleTooLow.to_string(), "throttle-too-low");
        assert_eq!("throttle-too-high".parse(), Ok(RiskKind::ThrottleTooHigh));
        assert_eq!("rack_loss".parse(), Ok(RiskKind::RackLoss));
        let error = "rack".parse::<RiskKind>().unwrap_err();
        assert!(error.starts_with("expected one of rack-loss, lost-coverage, "), "{error}");
    }
}
