//! The footprint over time, in a few lines of text.

use crate::metric::{Metric, duration};
use crate::profile::{Profile, Sample};

pub const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const ROWS: usize = 3;
const WIDEST: usize = 60;
/// For the indent and the scale.
const BESIDE: usize = 15;

/// The highest level in each of `count` equal stretches, so that no peak is lost.
pub fn thin(samples: &[Sample], end_ns: u64, count: usize, level_of: impl Fn(&Sample) -> u64) -> Vec<u64> {
    let column = |at_ns: u64| (u128::from(at_ns.min(end_ns - 1)) * count as u128 / u128::from(end_ns)) as usize;
    let mut highest = vec![0; count];
    for (index, sample) in samples.iter().enumerate() {
        let until_ns = samples.get(index + 1).map_or(end_ns, |next| next.at_ns).saturating_sub(1).max(sample.at_ns);
        for level in &mut highest[column(sample.at_ns)..=column(until_ns)] {
            *level = level_of(sample).max(*level);
        }
    }
    highest
}

pub fn render(profile: &Profile, columns: Option<usize>) -> String {
    let end_ns = profile.report.value(Metric::WallTime).unwrap_or(0).max(1);
    let width = columns.map_or(WIDEST, |columns| columns.saturating_sub(BESIDE).clamp(1, WIDEST));
    let levels = thin(&profile.timeline, end_ns, width, |sample| sample.footprint_bytes);
    let Some(&top) = levels.iter().max().filter(|&&top| top > 0) else { return String::new() };
    let mut text = format!("The footprint over {}\n", duration(end_ns));
    for row in (0..ROWS).rev() {
        let eighths = |level: u64| (level as f64 / top as f64 * (ROWS * 8) as f64).ceil() as usize;
        let bars: String = levels.iter().map(|&level| BARS[eighths(level).saturating_sub(row * 8).min(8)]).collect();
        let scale = match row {
            0 => "0".to_owned(),
            _ if row == ROWS - 1 => crate::metric::size(top),
            _ => String::new(),
        };
        text += &format!("  {scale:>10} │{}\n", bars.trim_end());
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinning_keeps_a_short_spike() {
        let samples = [(0, 1), (600, 9), (601, 2)].map(|(at_ns, footprint_bytes)| Sample {
            at_ns,
            footprint_bytes,
            ..Sample::default()
        });
        assert_eq!(thin(&samples, 1000, 4, |sample| sample.footprint_bytes), [1, 1, 9, 2]);
    }
}
