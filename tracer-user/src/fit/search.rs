//! Which limit to try next, to find the smallest that passes a number of runs in a row.
//!
//! Single runs bisect the limit, and the result must then pass all the runs. A job does not always need the same, so
//! a failure at that stage raises the limit by a step that doubles, and the count starts again.

const MIB: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Try {
        limit_bytes: u64,
    },
    /// Run number `run` of the proof.
    Prove {
        limit_bytes: u64,
        run: u32,
    },
    Proved {
        limit_bytes: u64,
    },
    /// It fails even under the highest limit that there is.
    Hopeless,
}

/// Limits are in MiB.
pub struct Search {
    runs: u32,
    ceiling: u64,
    /// The first limits to try: one that should pass, and one that should fail.
    guesses: [u64; 2],
    highest_failure: u64,
    /// The lowest limit above it that has only passed, and how often.
    candidate: Option<(u64, u32)>,
    /// How far to go up after a failed proof, once there has been one.
    retreat: Option<u64>,
}

impl Search {
    pub fn new(footprint_bytes: u64, suggested_bytes: u64, ceiling_bytes: u64, runs: u32) -> Self {
        let guesses = [suggested_bytes.div_ceil(MIB), footprint_bytes / MIB * 9 / 10];
        Self { runs, ceiling: ceiling_bytes / MIB, guesses, highest_failure: 0, candidate: None, retreat: None }
    }

    pub fn highest_failure_bytes(&self) -> Option<u64> {
        (self.highest_failure > 0).then_some(self.highest_failure * MIB)
    }

    /// Limits closer than this are not told apart.
    fn resolution(limit: u64) -> u64 {
        (limit / 100).max(1)
    }

    pub fn next(&self) -> Step {
        let low = self.highest_failure;
        let attempt = |limit: u64| Step::Try { limit_bytes: limit * MIB };
        match self.candidate {
            None if low >= self.ceiling => Step::Hopeless,
            None => attempt(self.guesses[0].max(low * 2).min(self.ceiling)),
            Some((high, _)) if self.retreat.is_none() && high - low > Self::resolution(high) => {
                attempt(if (low + 1..high).contains(&self.guesses[1]) { self.guesses[1] } else { low.midpoint(high) })
            }
            Some((high, passes)) if passes >= self.runs => Step::Proved { limit_bytes: high * MIB },
            Some((high, passes)) => Step::Prove { limit_bytes: high * MIB, run: passes + 1 },
        }
    }

    /// Takes the result of the run that [`Self::next`] asked for.
    pub fn record(&mut self, passed: bool) {
        match (self.next(), passed) {
            (Step::Try { limit_bytes }, true) => self.candidate = Some((limit_bytes / MIB, 0)),
            (Step::Try { limit_bytes }, false) => self.highest_failure = limit_bytes / MIB,
            (Step::Prove { limit_bytes, run }, true) => self.candidate = Some((limit_bytes / MIB, run)),
            (Step::Prove { limit_bytes, .. }, false) => {
                let failed = limit_bytes / MIB;
                let step = self.retreat.unwrap_or(Self::resolution(failed));
                (self.highest_failure, self.retreat) = (failed, Some(step * 2));
                self.candidate = (failed < self.ceiling).then_some(((failed + step).min(self.ceiling), 0));
            }
            (Step::Proved { .. } | Step::Hopeless, _) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The limit in MiB that is proved for a job whose runs need these amounts in turn, and the number of runs.
    fn fit(needs: &[u64]) -> (Option<u64>, usize) {
        let mut search = Search::new(100 * MIB, 116 * MIB, 4096 * MIB, 5);
        for (done, need) in needs.iter().cycle().enumerate() {
            match search.next() {
                Step::Try { limit_bytes } | Step::Prove { limit_bytes, .. } => search.record(limit_bytes >= need * MIB),
                Step::Proved { limit_bytes } => return (Some(limit_bytes / MIB), done),
                Step::Hopeless => return (None, done),
            }
        }
        unreachable!("the needs repeat for ever")
    }

    #[test]
    fn a_steady_need_is_found_within_a_percent_however_wrong_the_guess() {
        for need in 1..=4096 {
            let (limit, runs) = fit(&[need]);
            assert!((need..=need + need / 99).contains(&limit.unwrap()), "{need}: {limit:?}");
            assert!(runs <= 20, "{need}: {runs} runs");
        }
    }

    #[test]
    fn a_varying_need_gets_a_limit_that_covers_its_worst_run() {
        assert!((130..170).contains(&fit(&[100, 100, 130, 100]).0.unwrap()));
    }

    #[test]
    fn the_search_gives_up_at_the_ceiling() {
        assert_eq!(fit(&[5000]).0, None);
        assert_eq!(fit(&[100, 100, 5000]).0, None);
    }
}
