//! Each broker's fair share of one kind of load, and the band round it that counts as even.

/// Fair shares come from bisection, so 40 may arrive as 39.999999999.
pub(super) const ROUNDING: f64 = 1e-6;

/// An inclusive range of loads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Band {
    pub low: i64,
    pub high: i64,
}

impl Band {
    #[inline]
    pub fn new(low: i64, high: i64) -> Self {
        Self { low, high }
    }

    #[inline]
    pub fn contains(self, load: i64) -> bool {
        (self.low..=self.high).contains(&load)
    }

    #[inline]
    pub fn clamp(self, load: i64) -> i64 {
        load.clamp(self.low, self.high)
    }

    /// The whole numbers within `gap` of `share`, and always the two next to it.
    pub fn around_count(share: f64, gap: f64) -> Self {
        let (down, up) = (|v: f64| (v + ROUNDING).floor(), |v: f64| (v - ROUNDING).ceil());
        Self {
            low: up(share - gap).min(down(share)).max(0.0) as i64,
            high: down(share + gap).max(up(share)) as i64,
        }
    }

    /// How far `load` is outside the band.
    #[inline]
    pub fn distance(self, load: i64) -> i64 {
        (load - self.high).max(self.low - load).max(0)
    }
}

impl std::ops::AddAssign for Band {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self = Self::new(self.low + other.low, self.high + other.high);
    }
}

/// By broker position.
#[derive(Clone, Debug)]
pub struct Shares {
    pub fair: Vec<f64>,
    pub bands: Vec<Band>,
    /// How far a band reaches to each side, as a part of the share.
    pub tolerance: f64,
}

impl Shares {
    /// With no tolerance the band is 0–0, which makes the goal a plain sum of squares.
    pub(super) fn of_counts(fair: Vec<f64>, tolerance: f64) -> Self {
        let band = |&share: &f64| match tolerance > 0.0 {
            true => Band::around_count(share, share * tolerance),
            false => Band::default(),
        };
        Self { bands: fair.iter().map(band).collect(), fair, tolerance }
    }

    pub(super) fn of_load(fair: Vec<f64>, tolerance: f64, min_gap: f64) -> Self {
        let band = |&share: &f64| {
            let gap = (share * tolerance).max(min_gap);
            Band { low: (share - gap).round().max(0.0) as i64, high: (share + gap).round() as i64 }
        };
        Self { bands: fair.iter().map(band).collect(), fair, tolerance }
    }
}
