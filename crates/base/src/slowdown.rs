//! How much slower batch jobs may make a service.

use crate::ParseError;
use serde::{Deserialize, Deserializer, Serialize};
use std::fmt;
use std::str::FromStr;

const PARTS: f64 = 1000.0;
/// Below this, a machine's noise would pass for interference.
const LEAST: f64 = 1.05;
const MOST: f64 = 1000.0;

/// A ratio of service times, to a thousandth, or no limit. It is typed as `1.25`, `1.25x` or `off`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Option<f64>", try_from = "Option<f64>")]
pub struct Slowdown(Option<u32>);

impl Slowdown {
    /// Any slowdown is put up with.
    pub const OFF: Self = Self(None);

    /// For an optional field, in which serde would take the `null` of [`Self::OFF`] for no value.
    pub(crate) fn deserialize_given<'a, D: Deserializer<'a>>(
        from: D,
    ) -> Result<Option<Self>, D::Error> {
        Self::deserialize(from).map(Some)
    }

    /// The ratio, unless there is no limit.
    pub fn ratio(self) -> Option<f64> {
        self.0.map(|parts| f64::from(parts) / PARTS)
    }
}

impl Default for Slowdown {
    fn default() -> Self {
        Self(Some(1250))
    }
}

impl From<Slowdown> for Option<f64> {
    fn from(slowdown: Slowdown) -> Self {
        slowdown.ratio()
    }
}

impl TryFrom<Option<f64>> for Slowdown {
    type Error = ParseError;

    fn try_from(ratio: Option<f64>) -> Result<Self, ParseError> {
        match ratio {
            None => Ok(Self::OFF),
            Some(ratio @ LEAST..=MOST) => Ok(Self(Some((ratio * PARTS).round() as u32))),
            Some(ratio) => Err(unclear(&ratio.to_string())),
        }
    }
}

impl FromStr for Slowdown {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let typed = text.trim().to_ascii_lowercase();
        if typed == "off" {
            return Ok(Self::OFF);
        }
        let number = typed.strip_suffix(['x', '×']).unwrap_or(&typed).trim_end();
        let ratio = number.parse().ok().map(Some);
        (ratio.and_then(|ratio| Self::try_from(ratio).ok())).ok_or_else(|| unclear(text))
    }
}

impl fmt::Display for Slowdown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ratio() {
            Some(ratio) => write!(f, "{ratio}"),
            None => f.write_str("off"),
        }
    }
}

fn unclear(text: &str) -> ParseError {
    let hint = format!("write a ratio from {LEAST} to {MOST}, such as 1.25, or off");
    ParseError::new("slowdown", text, hint)
}

#[test]
fn a_slowdown_reads_back_as_it_prints_and_is_above_the_noise() {
    for text in ["1.25", " 1.25 X", "1.25×"] {
        assert_eq!(text.parse(), Ok(Slowdown::default()));
    }
    for text in ["off", "1.05", "3"] {
        assert_eq!(text.parse::<Slowdown>().unwrap().to_string(), text);
    }
    for text in ["", "0", "1", "25%", "nan", "inf", "1,25"] {
        assert!(text.parse::<Slowdown>().is_err(), "{text}");
    }
}
