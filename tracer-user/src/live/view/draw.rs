//! Laying the view out. The smaller the terminal, the less it shows at once, and every table stays within reach.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Block, Borders, Paragraph, Row, Table, TableState};
use unicode_width::UnicodeWidthStr;

use super::keys::HELP;
use super::panes::Pane;
use super::state::{GROWING, PROCESSES, Page, State};
use super::timeline;
use crate::metric::{Metric, size};
use crate::output::summary::remarks;
use crate::output::terminal::wrap;
use crate::output::text::{age, command_line, printable, table};
use crate::profile::Report;

const HEIGHT_FOR_ALL_PANES: u16 = 22;
const HEIGHT_FOR_TIMELINE: u16 = 14;
const HEIGHT_FOR_NOTICES: u16 = 8;
const KEYS: &str = "? help  q quit  Tab table  Enter open  f files  b blame  s save  w warnings";

pub fn draw(frame: &mut Frame, state: &mut State) {
    let Some(profile) = state.profile.clone() else { return };
    let (report, height) = (&profile.report, frame.area().height);
    let remarks = remarks(report);
    let notices = if height >= HEIGHT_FOR_NOTICES { notices(&remarks, &state.messages) } else { Vec::new() };
    let [top, body, below, bottom] =
        Layout::vertical([Length(2), Fill(1), Length(notices.len() as u16), Length(1)]).areas(frame.area());
    frame.render_widget(Paragraph::new(heading(report)), top);
    frame.render_widget(Paragraph::new(notices), below);
    frame.render_widget(Line::from(KEYS).reversed(), bottom);
    let (title, lines) = match &state.page {
        Page::Tables => {
            let timeline_height = if height >= HEIGHT_FOR_TIMELINE { height / 5 + 1 } else { 0 };
            let [legend, plot, tables] =
                Layout::vertical([Length(timeline_height.min(1)), Length(timeline_height.saturating_sub(1)), Fill(1)])
                    .areas(body);
            frame.render_widget(timeline::legend(&profile, state.files), legend);
            timeline::render(&profile, state.files, plot, frame.buffer_mut());
            return draw_panes(frame, state, tables);
        }
        Page::Opened(row) => {
            let named = state.panes[state.focus].0.columns.iter().zip(&row.cells[..row.cells.len() - 1]);
            let figures: Vec<_> =
                named.filter(|(_, cell)| !cell.is_empty()).map(|(name, cell)| format!("{name} {cell}")).collect();
            (figures.join(", "), [&row.remarks[..], &row.details].concat())
        }
        Page::Warnings => ("Warnings and messages".to_owned(), [&remarks[..], &state.messages].concat()),
        Page::Help => {
            let mut lines: Vec<_> =
                table("<<", &HELP.map(|row| row.map(String::from))).lines().map(String::from).collect();
            lines.push("~ marks an approximate figure, and ≥ a lower bound. Rates are estimates.".to_owned());
            ("Keys".to_owned(), lines)
        }
    };
    let text: Vec<_> = lines.iter().map(|line| wrap(line, body.width.into())).collect();
    let lines: Vec<_> = text.iter().flat_map(|line| line.lines()).collect();
    state.scroll = state.scroll.min((lines.len() + 1).saturating_sub(body.height.into()));
    let shown = Vec::from_iter(lines.into_iter().skip(state.scroll).map(Line::from));
    frame.render_widget(Paragraph::new(shown).block(titled(&format!("{title} (Esc goes back)"), true)), body);
}

fn heading(report: &Report) -> Vec<Line<'static>> {
    let text = |metric| report.metrics[&metric].text();
    let heap =
        if report.probes.removed_at_ns.is_some() { "no longer traced".to_owned() } else { text(Metric::EndHeap) };
    let mut figures = Line::from(format!("footprint {}", text(Metric::EndFootprint)).bold());
    match report.leaks.len() {
        0 => {}
        1 => figures.push_span("  1 possible leak".red().bold()),
        leaks => figures.push_span(format!("  {leaks} possible leaks").red().bold()),
    }
    if report.oom_kill_count() > 0 {
        figures.push_span(format!("  OOM kills: {}", report.oom_kill_count()).red().bold());
    }
    if report.processes.iter().all(|process| process.end_ns.is_some()) {
        figures.push_span("  nothing runs".yellow());
    }
    figures.push_span(format!("  peak {}  heap {heap}", text(Metric::PeakFootprint)));
    if let Some(cgroup) = &report.cgroup {
        let limit = cgroup.limit_bytes.map_or(String::new(), |bytes| format!(" of {}", size(bytes)));
        figures.push_span(format!("  cgroup {}{limit}", size(cgroup.usage_bytes)));
    }
    let (time, command) = (age(report.value(Metric::WallTime).unwrap_or(0)), printable(&command_line(&report.command)));
    vec![format!("tracer: {time} attached to {command}").into(), figures]
}

/// The first remark and the latest message.
fn notices(remarks: &[String], messages: &[String]) -> Vec<Line<'static>> {
    let count = if remarks.len() > 1 { format!("(w shows all {}) ", remarks.len()) } else { String::new() };
    let remark = remarks.first().map(|remark| Line::from(count + remark).yellow());
    remark.into_iter().chain(messages.last().cloned().map(Line::from)).collect()
}

fn titled(title: &str, has_focus: bool) -> Block<'static> {
    let style = if has_focus { Style::new().bold() } else { Style::new() };
    Block::new().borders(Borders::TOP).title(Line::styled(format!("{title} "), style))
}

fn draw_panes(frame: &mut Frame, state: &mut State, area: Rect) {
    let (has_room, focus) = (frame.area().height >= HEIGHT_FOR_ALL_PANES, state.focus);
    // A title and a heading come with the rows. What one pane does not need, the largest sites get.
    let fitted = |index: usize| Length((state.panes[index].0.rows.len().max(1) as u16 + 2).min(area.height / 3));
    let heights = if has_room {
        [fitted(GROWING), Fill(1), fitted(PROCESSES)]
    } else {
        std::array::from_fn(|index| if index == focus { Fill(1) } else { Length(0) })
    };
    for (index, area) in Layout::vertical(heights).areas::<3>(area).into_iter().enumerate() {
        let (pane, table) = &mut state.panes[index];
        draw_pane(frame, pane, table, index == focus, area);
    }
}

fn draw_pane(frame: &mut Frame, pane: &Pane, state: &mut TableState, has_focus: bool, area: Rect) {
    let block = titled(&pane.title, has_focus);
    if pane.rows.is_empty() {
        let marker = if has_focus { '>' } else { ' ' };
        return frame.render_widget(Paragraph::new(format!("{marker} {}", pane.absence)).block(block), area);
    }
    let figures = pane.columns.len() - 1;
    let row = |cells: Vec<String>| {
        let aligned =
            |(column, cell)| if column < figures { Line::from(cell).right_aligned() } else { Line::from(cell) };
        Row::new(cells.into_iter().enumerate().map(aligned))
    };
    let rows = pane.rows.iter().map(|it| if it.is_leak { row(it.cells.clone()).red() } else { row(it.cells.clone()) });
    let widest = |column: usize| {
        pane.rows.iter().map(|it| it.cells[column].width()).fold(pane.columns[column].width(), usize::max)
    };
    let table = Table::new(rows, (0..figures).map(|column| Length(widest(column) as u16)).chain([Fill(1)]))
        .header(row(pane.columns.iter().map(ToString::to_string).collect()).dim())
        .column_spacing(2)
        .highlight_symbol(if has_focus { "> " } else { "  " })
        .row_highlight_style(if has_focus { Style::new().reversed() } else { Style::new() });
    frame.render_stateful_widget(table.block(block), area, state);
}
