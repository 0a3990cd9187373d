//! How far a metric may rise above its baseline.

use anyhow::{Context, Result, ensure};

use crate::metric::{Metric, Unit, parse_percentage};

/// A share of the baseline's value, plus a fixed amount.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tolerance {
    parts_per_million: u64,
    amount: u64,
}

impl Tolerance {
    /// `2%`, `1MiB` or `2%+1MiB`
    pub fn parse(text: &str, metric: Metric) -> Result<Self> {
        let mut sum = Self::default();
        for term in text.split('+').map(str::trim).filter(|&term| term != "0") {
            if term.contains('%') {
                sum.parts_per_million = sum.parts_per_million.saturating_add(parse_percentage(term)?);
                continue;
            }
            // Whoever writes 5 or 0.05 hardly means bytes.
            let is_bare = term.parse::<f64>().is_ok() && (metric.unit() != Unit::Count || term.contains('.'));
            ensure!(!is_bare, "the tolerance {term:?} needs a percent sign or a unit, as in 5% or 2%+1MiB");
            let amount = metric.unit().parse(term).with_context(|| {
                format!("the tolerance does not suit {metric}, which can have its own with --compare {metric}=5%")
            })?;
            sum.amount = sum.amount.saturating_add(amount);
        }
        Ok(sum)
    }

    pub fn above(self, baseline: u64) -> u64 {
        let share = u128::from(baseline) * u128::from(self.parts_per_million) / 1_000_000;
        baseline.saturating_add(share.try_into().unwrap_or(u64::MAX)).saturating_add(self.amount)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_and_an_amount_add_up() {
        for (text, most) in [("2%", 10_200), ("0.5 %", 10_050), ("1kB", 11_000), ("2% + 1kB", 11_200), ("0", 10_000)] {
            assert_eq!(Tolerance::parse(text, Metric::PeakAnon).unwrap().above(10_000), most, "{text}");
        }
        assert_eq!(Tolerance::parse("5", Metric::HeapAllocations).unwrap().above(10), 15);
    }

    #[test]
    fn an_unclear_tolerance_is_refused() {
        for text in ["5", "0.05", "-1%", "", "2%+", "2,5%", "5s"] {
            assert!(Tolerance::parse(text, Metric::PeakAnon).is_err(), "{text}");
        }
    }
}
