//! A flame graph as a plain picture. It has no script, so it also shows inside a README or a pull request.

use std::io::{Result, Write};

use super::flame::{self, Order, Step};
use super::text::{command_line, markup, shorten};
use crate::profile::{FrameKind, Profile, View};

const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 10.0;
const HEADING: usize = 40;
const ROW: usize = 18;
const LETTER: f64 = 7.3;
const NARROWEST: f64 = 0.3;

fn colour(step: Step) -> String {
    let Step::Call(frame) = step else { return "#cfd6df".to_owned() };
    match frame.kind {
        FrameKind::File => "#9cc7ee".to_owned(),
        FrameKind::Label | FrameKind::Cut => "#cfd6df".to_owned(),
        _ => format!("#f6{:02x}78", 160 + crc32fast::hash(frame.name.as_bytes()) % 56),
    }
}

pub fn write(profile: &Profile, view: View, out: &mut dyn Write) -> Result<()> {
    let tree = flame::tree(profile, profile.parts(view), Order::CallersFirst);
    let total = tree[0].value.max(1) as f64;
    let width_of = |index: usize| tree[index].value as f64 / total * (WIDTH - 2.0 * MARGIN);
    let (mut boxes, mut pending) = (Vec::new(), vec![(0, MARGIN, 0)]);
    while let Some((index, mut left, depth)) = pending.pop() {
        boxes.push((index, left, depth));
        for &child in tree[index].children.iter().take_while(|&&child| width_of(child) >= NARROWEST) {
            pending.push((child, left, depth + 1));
            left += width_of(child);
        }
    }
    let height = HEADING + ROW * (boxes.iter().map(|&(.., depth)| depth).max().unwrap_or(0) + 2);
    let (metric, command) = (view.metric, shorten(&command_line(&profile.report.command), 90));
    let heading = markup(&format!("{metric} {}: {command}", profile.report.metrics[&metric].text()));
    writeln!(
        out,
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="monospace" font-size="12">
<rect width="100%" height="100%" fill="#fff"/><text x="{MARGIN}" y="24" font-size="15">{heading}</text>"##
    )?;
    for (index, left, depth) in boxes {
        let (branch, width, top) = (&tree[index], width_of(index), HEADING + ROW * depth);
        let (name, letters) = (branch.step.name(), ((width - 6.0) / LETTER) as usize);
        let share = branch.value as f64 * 100.0 / total;
        write!(out, "<g><title>{}: {} ({share:.1}%)</title>", markup(&name), metric.unit().format(branch.value))?;
        let fill = colour(branch.step);
        write!(
            out,
            r##"<rect x="{left:.1}" y="{top}" width="{width:.1}" height="{ROW}" fill="{fill}" stroke="#fff" stroke-width=".5"/>"##
        )?;
        if letters >= 4 {
            write!(out, r#"<text x="{:.1}" y="{}">{}</text>"#, left + 3.0, top + 13, markup(&shorten(&name, letters)))?;
        }
        writeln!(out, "</g>")?;
    }
    writeln!(out, "</svg>")
}
