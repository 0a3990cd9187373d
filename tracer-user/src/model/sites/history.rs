//! One site's level over time, and whether it keeps growing.
//!
//! The history holds floors: the lowest level of each stretch of time. Churn and garbage come and go above the floor,
//! and only what is never given back raises it. Each scale keeps its last few floors, and its stretches are twice as
//! long as those of the scale before, so a fast leak shows in seconds and a slow one in hours.

use std::collections::VecDeque;

use crate::profile::Sustained;

pub const STRETCH_NS: u64 = 1_500_000_000;
const FLOORS: usize = 7;
const RISES: u64 = FLOORS as u64 - 1;
/// The last one has stretches of more than a day.
const SCALES: usize = 17;

#[derive(Clone, Copy)]
struct Floor {
    bytes: u64,
    /// The highest floor of the finest scale before this stretch.
    earlier_high: u64,
}

#[derive(Default)]
struct Scale {
    floors: VecDeque<Floor>,
    stretches: u64,
}

impl Scale {
    /// How far the floor rose, if it rose in every stretch, has not slowed to half, and is mostly above all earlier ones.
    /// The last condition tells growth from the next tooth of a saw.
    fn steady_rise(&self) -> Option<u64> {
        let (first, last) = (self.floors.front()?, self.floors.get(FLOORS - 1)?);
        let rise = last.bytes.checked_sub(first.bytes).filter(|&rise| rise > 0)?;
        let between = |from: usize, to: usize| self.floors[to].bytes.saturating_sub(self.floors[from].bytes);
        let steady = (1..FLOORS).all(|to| between(to - 1, to) > rise / RISES / 4);
        let goes_on = between(FLOORS - 3, FLOORS - 1) >= rise / RISES;
        (steady && goes_on && last.bytes.saturating_sub(first.earlier_high) > rise / 2).then_some(rise)
    }
}

#[derive(Default)]
pub struct History {
    scales: Vec<Scale>,
    /// Of the stretch that is under way.
    lowest: Option<u64>,
    highest_floor: u64,
    stretches_since_high: u64,
    /// For how many stretches it has been growing, and from which level.
    growing: Option<(u64, u64)>,
}

fn per_second(bytes: u64, stretches: u64) -> u64 {
    (u128::from(bytes) * 1_000_000_000 / u128::from(stretches.max(1) * STRETCH_NS)) as u64
}

impl History {
    pub fn look(&mut self, bytes: u64) {
        self.lowest = Some(self.lowest.map_or(bytes, |lowest| lowest.min(bytes)));
    }

    pub fn highest_floor(&self) -> u64 {
        self.highest_floor
    }

    pub fn end_stretch(&mut self) {
        let Some(bytes) = self.lowest.take() else { return };
        let mut floor = Floor { bytes, earlier_high: self.highest_floor };
        self.stretches_since_high = if bytes > self.highest_floor { 0 } else { self.stretches_since_high + 1 };
        self.highest_floor = self.highest_floor.max(bytes);
        for index in 0..SCALES {
            if index == self.scales.len() {
                self.scales.push(Scale::default());
            }
            let scale = &mut self.scales[index];
            let previous = scale.floors.back().copied();
            if scale.floors.len() == FLOORS {
                scale.floors.pop_front();
            }
            scale.floors.push_back(floor);
            scale.stretches += 1;
            let Some(previous) = previous.filter(|_| scale.stretches.is_multiple_of(2)) else { break };
            floor = Floor { bytes: previous.bytes.min(floor.bytes), ..previous };
        }
        self.growing = self.widest_rise().map(|(index, _)| {
            let unfinished = self.scales[0].stretches % (1 << index);
            let window = (((FLOORS as u64) << index) + unfinished, self.scales[index].floors[0].bytes);
            self.growing.map_or(window, |(stretches, from)| window.max((stretches + 1, from)))
        });
    }

    /// The coarsest scale that shows growth up to the present, and its rise.
    fn widest_rise(&self) -> Option<(usize, u64)> {
        let recent = self.scales.iter().enumerate().filter(|(index, _)| self.stretches_since_high < 1 << index);
        recent.rev().find_map(|(index, scale)| Some((index, scale.steady_rise()?)))
    }

    /// The lowest level of the last ten seconds or so, or since the first look.
    pub fn lowest(&self) -> Option<u64> {
        self.scales
            .first()
            .into_iter()
            .flat_map(|scale| &scale.floors)
            .map(|floor| floor.bytes)
            .chain(self.lowest)
            .min()
    }

    /// The same, but `None` if the first look came within that time.
    pub fn recent_low(&self) -> Option<u64> {
        self.lowest().filter(|_| self.scales.first().is_some_and(|scale| scale.floors.len() == FLOORS))
    }

    /// By how many bytes a second the floor rose in the last ten seconds or so.
    pub fn recent_rate(&self) -> u64 {
        let Some(Scale { floors, .. }) = self.scales.first() else { return 0 };
        per_second(floors[floors.len() - 1].bytes.saturating_sub(floors[0].bytes), floors.len() as u64 - 1)
    }

    /// `bytes` is the level now.
    pub fn sustained(&self, bytes: u64) -> Option<Sustained> {
        let ((index, rise), (stretches, from)) = self.widest_rise().zip(self.growing)?;
        let (bytes_per_second, grown_bytes) = (per_second(rise, RISES << index), bytes.saturating_sub(from));
        let is_kept = bytes >= self.scales[index].floors[FLOORS - 1].bytes;
        // A cache that fills ever more slowly looks steady in any short window.
        let keeps_pace = bytes_per_second >= per_second(grown_bytes, stretches) / 3;
        (is_kept && keeps_pace).then_some(Sustained { bytes_per_second, grown_bytes, age_ns: stretches * STRETCH_NS })
    }
}
