//! Memory over time, stacked by kind. Each kind has its own shade as well as its colour.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use crate::metric::{Metric, size};
use crate::output::chart::{BARS, thin};
use crate::profile::{Profile, Sample};

/// From the bottom up.
const KINDS: [(&str, char, Color); 3] =
    [("anonymous", '█', Color::Yellow), ("shared", '▓', Color::Green), ("file-backed", '░', Color::Blue)];
const SCALE_WIDTH: u16 = 11;

fn kinds(files: bool) -> &'static [(&'static str, char, Color)] {
    &KINDS[..KINDS.len() - usize::from(!files)]
}

/// With the present levels, each page counted once.
pub fn legend(profile: &Profile, files: bool) -> Line<'static> {
    let now = profile.report.at_end;
    let levels = kinds(files).iter().zip([now.anon_bytes, now.shmem_bytes, now.file_bytes]);
    let keys = levels
        .flat_map(|(&(name, shade, colour), bytes)| [shade.fg(colour), format!(" {name} {}  ", size(bytes)).into()]);
    let swapped = (now.swap_bytes > 0).then(|| Span::from(format!("swapped {}", size(now.swap_bytes))));
    keys.chain(swapped).collect()
}

pub fn render(profile: &Profile, files: bool, area: Rect, buffer: &mut Buffer) {
    let [scale, plot] = Layout::horizontal([Constraint::Length(SCALE_WIDTH), Constraint::Fill(1)]).areas(area);
    if plot.is_empty() {
        return;
    }
    let end_ns = profile.report.value(Metric::WallTime).unwrap_or(0).max(1);
    let up_to = |kind: usize| {
        let stacked = |it: &Sample| [it.anon_bytes, it.shmem_bytes, it.file_bytes][..=kind].iter().sum();
        thin(&profile.timeline, end_ns, plot.width.into(), stacked)
    };
    let tops: Vec<Vec<u64>> = (0..kinds(files).len()).map(up_to).collect();
    let highest = tops.iter().flatten().copied().max().unwrap_or(0).max(1);
    let eighths = |bytes: u64| (bytes as f64 / highest as f64 * f64::from(plot.height * 8)).round() as usize;
    for place in plot.positions() {
        let (column, base) = (usize::from(place.x - plot.x), usize::from(plot.bottom() - 1 - place.y) * 8);
        let filled = eighths(tops[tops.len() - 1][column]).saturating_sub(base).min(8);
        if let Some(kind) = tops.iter().position(|top| eighths(top[column]) > base + filled / 2) {
            let (_, shade, colour) = KINDS[kind];
            buffer[place].set_char(if filled == 8 { shade } else { BARS[filled] }).set_fg(colour);
        }
    }
    for (bytes, row) in [0, highest].into_iter().zip([scale.rows().next_back(), scale.rows().next()]) {
        Line::from(size(bytes) + " ").right_aligned().render(row.unwrap_or_default(), buffer);
    }
}
