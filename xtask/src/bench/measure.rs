//! Timing commands side by side.

use std::time::Instant;

use anyhow::{Result, ensure};

use super::Lab;

impl Lab {
    /// The median of what `measure` gives for each line. The lines take turns, so that a busy spell hits them all.
    pub(super) fn interleaved(
        &self,
        lines: &[String],
        mut measure: impl FnMut(&str) -> Result<f64>,
    ) -> Vec<Result<f64>> {
        let mut samples: Vec<Result<Vec<f64>>> = lines.iter().map(|_| Ok(Vec::new())).collect();
        for _ in 0..self.repeats {
            for (line, taken) in lines.iter().zip(&mut samples) {
                let Ok(values) = taken else { continue };
                match measure(line) {
                    Ok(value) => values.push(value),
                    Err(error) => *taken = Err(error),
                }
            }
        }
        let median = |mut values: Vec<f64>| {
            values.sort_by(f64::total_cmp);
            values[values.len() / 2]
        };
        samples.into_iter().map(|values| values.map(median)).collect()
    }

    /// The wall time of the whole line. A trace that writes `report.json` counts only if it lost nothing.
    pub(super) fn seconds(&self, line: &str) -> Result<f64> {
        let started = Instant::now();
        self.output(line)?;
        let seconds = started.elapsed().as_secs_f64();
        if line.contains("report.json") {
            let lost = &self.json("report.json")?["lost_events"];
            ensure!(lost == 0, "`{line}` lost {lost} events");
        }
        Ok(seconds)
    }

    /// The number that the line prints.
    pub(super) fn printed(&self, line: &str) -> Result<f64> {
        Ok(self.output(line)?.trim().parse()?)
    }
}
