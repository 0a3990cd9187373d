//! Which checks people are shown. A suite has one for each test, and files for programs have them all.

use crate::analysis::gate::{Check, Verdict};
use crate::metric::count;

/// Of the checks of phases.
const MOST_PASSING: usize = 5;
const MOST_FAILING: usize = 50;

pub struct Selection<'a> {
    /// In their own order.
    pub checks: Vec<&'a Check>,
    /// A sentence about the others.
    pub rest: Option<String>,
}

impl<'a> Selection<'a> {
    /// Of phases, it keeps those that are nearest to their limits, or furthest over them.
    pub fn of(verdict: &'a Verdict) -> Self {
        let (mut is_shown, mut rest) = (vec![true; verdict.checks.len()], Vec::new());
        let share = |check: &Check| check.measured.value.unwrap_or(0) as f64 / check.limit.most.max(1) as f64;
        for (passes, most, word) in [(false, MOST_FAILING, "fail"), (true, MOST_PASSING, "pass")] {
            let is_one = |check: &Check| check.limit.subject.is_phase() && check.finding.passes() == passes;
            let mut ranked = Vec::from_iter(verdict.checks.iter().enumerate().filter(|(_, check)| is_one(check)));
            ranked.sort_by(|(_, first), (_, second)| share(second).total_cmp(&share(first)));
            if ranked.len() > most + 1 {
                ranked[most..].iter().for_each(|&(index, _)| is_shown[index] = false);
                rest.push(format!("{} more limits on phases {word}.", count((ranked.len() - most) as u64)));
            }
        }
        let checks = verdict.checks.iter().zip(is_shown).filter_map(|(check, is_shown)| is_shown.then_some(check));
        Self { checks: checks.collect(), rest: (!rest.is_empty()).then(|| rest.join(" ")) }
    }
}
