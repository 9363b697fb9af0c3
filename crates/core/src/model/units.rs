//! Sizes, rates and percentages as operators type and read them.

use std::{fmt, str::FromStr};

use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(transparent)]
pub struct Bytes(pub u64);

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(transparent)]
pub struct BytesPerSec(pub u64);

/// A share of a whole: 5% is 0.05.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize, JsonSchema,
)]
#[serde(transparent)]
pub struct Fraction(pub f64);

/// One exabyte. Keeps sums over a whole cluster inside 64 bits.
const MAX_BYTES: u64 = 1_000_000_000_000_000_000;

impl FromStr for Bytes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().parse::<ByteSize>() {
            Ok(size) if size.0 <= MAX_BYTES => Ok(Self(size.0)),
            _ => Err("expected a size such as 500GB or 1.5TiB, at most 1000PB".into()),
        }
    }
}

impl FromStr for BytesPerSec {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let amount = text.strip_suffix("/s").unwrap_or(text);
        let (amount, per_byte) = match amount.strip_suffix("bit").or(amount.strip_suffix("bps")) {
            Some(bits) => (bits, 8),
            None if amount.ends_with('b') => {
                return Err("a small b could mean bits or bytes: write MB/s or Mbit/s".into());
            }
            None => (amount, 1),
        };
        match amount.parse::<Bytes>() {
            Ok(Bytes(amount)) => Ok(Self(amount / per_byte)),
            Err(_) => Err("expected a rate such as 50MB/s or 10Gbit/s".into()),
        }
    }
}

impl BytesPerSec {
    /// Reads a throttle or a bandwidth. Kafka's throttle is erratic below 1 kB/s, and at 0 a move
    /// never ends.
    pub fn parse_limit(text: &str) -> Result<Self, String> {
        let rate: Self = text.parse()?;
        if !(1_000..=1_000_000_000_000).contains(&rate.0) {
            return Err("expected a rate from 1kB/s to 1TB/s; a bare number is bytes".into());
        }
        Ok(rate)
    }
}

impl FromStr for Fraction {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // A bare 0.5 could mean half, or half a percent.
        let number = match text.trim() {
            "0" => Some("0"),
            text => text.strip_suffix('%'),
        };
        match number.and_then(|n| n.trim().parse::<f64>().ok()) {
            Some(percent) if (0.0..=100.0).contains(&percent) => Ok(Self(percent / 100.0)),
            _ => Err("expected a percentage from 0% to 100%, with its % sign".into()),
        }
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&ByteSize(self.0).display().si().to_string())
    }
}

impl fmt::Display for BytesPerSec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}/s", Bytes(self.0)))
    }
}

impl fmt::Display for Fraction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}%", (self.0 * 1000.0).round() / 10.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_tell_bits_from_bytes() {
        assert_eq!("10MB/s".parse(), Ok(BytesPerSec(10_000_000)));
        assert_eq!("1 MiB/s".parse(), Ok(BytesPerSec(1 << 20)));
        assert_eq!("10Gbit/s".parse(), Ok(BytesPerSec(1_250_000_000)));
        assert_eq!("8Mbps".parse(), Ok(BytesPerSec(1_000_000)));
        assert_eq!("5000".parse(), Ok(BytesPerSec(5000)));
        assert!("10Mb/s".parse::<BytesPerSec>().is_err());
    }

    #[test]
    fn a_percentage_needs_its_sign() {
        assert_eq!("5%".parse(), Ok(Fraction(0.05)));
        assert!("0.5".parse::<Fraction>().is_err());
        assert!("NaN%".parse::<Fraction>().is_err());
    }

    #[test]
    fn sizes_refuse_a_decimal_comma_and_a_sign() {
        assert_eq!("1.5TB".parse(), Ok(Bytes(1_500_000_000_000)));
        assert!("1,5TB".parse::<Bytes>().is_err());
        assert!("-1GB".parse::<Bytes>().is_err());
    }
}
