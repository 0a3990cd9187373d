//! A value together with how far it can be trusted.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Metric, Unit};

pub type Metrics = BTreeMap<Metric, Measurement>;

/// How far a value can be trusted, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Quality {
    Exact,
    /// Off in either direction, by at most `error_bound` where there is one.
    Approximate,
    /// A lower bound.
    Incomplete,
    /// Not measured.
    Unavailable,
}

impl Quality {
    pub fn name(self) -> &'static str {
        match self {
            Self::Exact => "exact",
            Self::Approximate => "approximate",
            Self::Incomplete => "incomplete",
            Self::Unavailable => "unavailable",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Measurement {
    /// Null when the quality is `unavailable`.
    pub value: Option<u64>,
    pub unit: Unit,
    pub quality: Quality,
    /// When a peak was first reached, from the start of the trace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at_ns: Option<u64>,
    /// In the same unit as the value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error_bound: Option<u64>,
    /// Why the value is not exact.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Arc<str>>,
}

impl Measurement {
    pub fn exact(metric: Metric, value: u64) -> Self {
        let unit = metric.unit();
        Self { value: Some(value), unit, quality: Quality::Exact, at_ns: None, error_bound: None, reason: None }
    }

    pub fn unavailable(metric: Metric, reason: &str) -> Self {
        Self { value: None, quality: Quality::Unavailable, reason: Some(reason.into()), ..Self::exact(metric, 0) }
    }

    /// Lowers the quality. The worst doubt gives the reason, and bounds add up only while every doubt has one.
    pub fn doubt(&mut self, quality: Quality, reason: &Arc<str>, error_bound: Option<u64>) {
        if quality > self.quality {
            (self.quality, self.reason) = (quality, Some(reason.clone()));
            self.error_bound = error_bound.filter(|_| quality == Quality::Approximate);
        } else if quality == self.quality {
            self.error_bound = self.error_bound.zip(error_bound).map(|(first, second)| first.saturating_add(second));
        }
        if quality == Quality::Unavailable {
            (self.value, self.at_ns) = (None, None);
        }
    }

    /// The value for people, marked when it is not exact: `~12.0 MiB`, `≥12.0 MiB`, `not measured`.
    pub fn text(&self) -> String {
        let Some(value) = self.value else { return "not measured".to_owned() };
        let mark = match self.quality {
            Quality::Approximate => "~",
            Quality::Incomplete => "≥",
            Quality::Exact | Quality::Unavailable => "",
        };
        format!("{mark}{}", self.unit.format(value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_worst_doubt_wins() {
        let mut measured = Measurement::exact(Metric::PeakAnon, 2048);
        measured.doubt(Quality::Approximate, &"first".into(), Some(1));
        measured.doubt(Quality::Approximate, &"second".into(), Some(2));
        assert_eq!((measured.error_bound, measured.text().as_str()), (Some(3), "~2.0 KiB"));
        measured.doubt(Quality::Incomplete, &"lost".into(), None);
        measured.doubt(Quality::Approximate, &"third".into(), Some(2));
        assert_eq!((measured.reason.as_deref(), measured.error_bound), (Some("lost"), None));
        measured.doubt(Quality::Unavailable, &"off".into(), None);
        assert_eq!(measured.value, None);
    }
}
