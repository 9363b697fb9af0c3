//! How long copying takes. Every time that `plan`, `status` and `apply` predict comes from here.
//!
//! Live writes to the moving partitions count against a throttle, and only the rest copies old data.
//! So B bytes beside W of writes take B / (throttle − W), and never end if the throttle is W or less.

/// What goes through one of a broker's throttles.
#[derive(Clone, Copy, Debug, Default)]
pub struct Transfer {
    pub bytes: u64,
    pub writes_per_sec: u64,
}

/// What limits one broker's copying in one direction, in bytes a second.
#[derive(Clone, Copy, Debug)]
pub struct RateLimit {
    pub throttle: u64,
    /// What the network leaves for copying.
    pub spare: u64,
}

impl RateLimit {
    /// Where the network plays no part, or is unknown.
    pub fn throttle(throttle: u64) -> Self {
        Self { throttle, spare: u64::MAX }
    }

    /// How fast old data is copied beside these live writes.
    pub fn copy_rate(self, writes_per_sec: u64) -> u64 {
        self.throttle.saturating_sub(writes_per_sec).min(self.spare)
    }
}

impl Transfer {
    pub fn plus(self, more: Self) -> Self {
        Self {
            bytes: self.bytes.saturating_add(more.bytes),
            writes_per_sec: self.writes_per_sec.saturating_add(more.writes_per_sec),
        }
    }

    pub fn minus(self, less: Self) -> Self {
        Self {
            bytes: self.bytes.saturating_sub(less.bytes),
            writes_per_sec: self.writes_per_sec.saturating_sub(less.writes_per_sec),
        }
    }

    /// `None` if it never ends.
    pub fn seconds(self, limit: RateLimit) -> Option<u64> {
        let rate = limit.copy_rate(self.writes_per_sec);
        (rate > 0).then(|| self.bytes.div_ceil(rate))
    }

    /// What a leader sends if each of `receivers` new replicas takes this, while `followers` others
    /// fetch the live writes.
    pub fn sent(self, receivers: u64, followers: u64) -> Self {
        Self {
            bytes: self.bytes.saturating_mul(receivers),
            writes_per_sec: self.writes_per_sec.saturating_mul(receivers + followers),
        }
    }
}
