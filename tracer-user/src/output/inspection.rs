//! An inspection for people: the same sections as text and as a page.

use std::cmp::Reverse;
use std::io::{Result, Write};

use super::text::{command_line, markup, percent, printable, shorten, table};
use crate::metric::{Quality, count, size};
use crate::profile::inspection::{Allocator, Change, Growth, Inspection, Parts, Process, Tally, class_name};

const NAME_LETTERS: usize = 120;

/// How many processes are shown in detail, and how many rows a table has.
struct Room(usize, usize);

enum Section {
    Sentence(String),
    /// A title, and rows of three figures and a text. The first row has the columns' names.
    Table(String, Vec<[String; 4]>),
}

fn titled(title: &str, names: [&str; 4], rows: impl Iterator<Item = [String; 4]>) -> Option<Section> {
    let rows = Vec::from_iter([names.map(String::from)].into_iter().chain(rows));
    (rows.len() > 1).then(|| Section::Table(title.to_owned(), rows))
}

fn label(process: &Process) -> String {
    format!("{} (pid {})", shorten(&command_line(&process.command), NAME_LETTERS), process.pid)
}

fn marked(process: &Process, bytes: u64) -> String {
    format!("{}{}", if process.quality == Quality::Exact { "" } else { "~" }, size(bytes))
}

fn sections(inspection: &Inspection, Room(detailed, rows): Room) -> Vec<Section> {
    let mut processes = Vec::from_iter(&inspection.processes);
    processes.sort_by_key(|process| Reverse(process.anonymous_bytes));
    let mut all = Vec::new();
    if let [_, _, ..] = processes[..] {
        let once = size(processes.iter().map(|process| process.proportional_bytes).sum());
        let row = |it: &&Process| {
            [size(it.anonymous_bytes), marked(it, it.parts.heap_used), marked(it, it.parts.heap_free), label(it)]
        };
        let title = format!(
            "{} processes have {once} of anonymous memory, with the pages that they share counted once",
            processes.len()
        );
        all.extend(titled(&title, ["anonymous", "live", "free", "process"], processes.iter().take(rows).map(row)));
    }
    all.extend(processes.iter().take(detailed).flat_map(|process| of_process(process, rows)));
    all.extend(inspection.growth.iter().flat_map(|growth| of_growth(growth, rows)));
    let nothing = processes.is_empty().then_some("it has no processes");
    let warnings = inspection.warnings.iter().map(String::as_str).chain(nothing);
    all.extend(warnings.take(rows).map(|warning| Section::Sentence(format!("warning: {warning}"))));
    all
}

fn of_process(process: &Process, most: usize) -> Vec<Section> {
    let blocks = count(process.heaps.iter().map(|heap| heap.blocks).sum());
    let part = |(field, name, bytes): (&str, &str, u64)| {
        let reason = process.other_reason.as_ref().filter(|_| field == "other").map(|reason| format!(": {reason}"));
        let blocks = if field == "heap_used" { blocks.clone() } else { String::new() };
        [
            marked(process, bytes),
            percent(bytes, process.anonymous_bytes),
            blocks,
            name.to_owned() + &reason.unwrap_or_default(),
        ]
    };
    let heaps = process.heaps.iter().map(|heap| {
        let arenas = Some(heap.free_bytes_by_arena.len())
            .filter(|&arenas| arenas > 1)
            .map(|arenas| format!(", in {arenas} arenas"));
        let returnable =
            if heap.allocator == Allocator::Pymalloc { String::new() } else { marked(process, heap.returnable_bytes) };
        [
            marked(process, heap.used_bytes),
            marked(process, heap.free_bytes),
            returnable,
            heap.allocator.name().to_owned() + &arenas.unwrap_or_default(),
        ]
    });
    let row = |tally: Tally, name| {
        [marked(process, tally.bytes), percent(tally.bytes, process.parts.heap_used), count(tally.count), name]
    };
    let untyped = process.parts.heap_used.saturating_sub(process.types.iter().map(|row| row.tally.bytes).sum());
    let types = process.types.iter().take(most).map(|it| row(it.tally, shorten(&it.name, NAME_LETTERS)));
    let sizes = process.sizes.iter().take(most).map(|it| row(it.tally, class_name(it.up_to_bytes)));
    let swapped = Some(process.swapped_bytes)
        .filter(|&bytes| bytes > 0)
        .map(|bytes| format!(", and {} more in swap", size(bytes)));
    let title = format!(
        "{} has {} of anonymous memory{}",
        label(process),
        size(process.anonymous_bytes),
        swapped.unwrap_or_default()
    );
    let bound = process
        .error_bound
        .filter(|&bytes| bytes > 0)
        .map(|bytes| format!(", with up to {} in doubt", size(bytes)))
        .unwrap_or_default();
    let all = [
        titled(&title, ["resident", "share", "blocks", "part"], process.parts.list().into_iter().map(part)),
        Some(Section::Sentence(process.verdict.clone())),
        titled("By allocator", ["live", "free", "returnable", "allocator"], heaps),
        titled(
            &format!("Live blocks by type; {} has none that memory tells", size(untyped)),
            ["resident", "share", "blocks", "type"],
            types,
        ),
        titled("Live blocks by size", ["resident", "share", "blocks", "each up to"], sizes),
        process.reason.as_ref().map(|reason| Section::Sentence(format!("~ is approximate{bound}: {reason}."))),
    ];
    all.into_iter().flatten().collect()
}

fn of_growth(growth: &Growth, most: usize) -> Vec<Section> {
    fn row<T>(Change { before, after, .. }: &Change<T>, name: String) -> [String; 4] {
        let signed = |from: u64, to: u64, text: fn(u64) -> String| {
            format!("{}{}", if to < from { '-' } else { '+' }, text(to.abs_diff(from)))
        };
        let blocks = if before.count == after.count { String::new() } else { signed(before.count, after.count, count) };
        [signed(before.bytes, after.bytes, size), size(after.bytes), blocks, name]
    }
    let name_of =
        |field: &str| Parts::default().list().iter().find(|part| part.0 == field).map_or("", |part| part.1).to_owned();
    let types = growth.types.iter().filter(|it| it.after.bytes > it.before.bytes).take(most);
    let sizes = growth.sizes.iter().filter(|it| it.after.bytes > it.before.bytes).take(most);
    let parts = titled(
        "Since the baseline",
        ["change", "now", "", "part"],
        growth.parts.iter().map(|it| row(it, name_of(&it.name))),
    );
    let all = [
        parts.or(Some(Section::Sentence("No part has changed since the baseline.".to_owned()))),
        titled(
            "Types that grew",
            ["change", "now", "blocks", "type"],
            types.map(|it| row(it, shorten(&it.name, NAME_LETTERS))),
        ),
        titled(
            "Sizes that grew",
            ["change", "now", "blocks", "each up to"],
            sizes.map(|it| row(it, class_name(it.name))),
        ),
    ];
    all.into_iter().flatten().collect()
}

pub fn render(inspection: &Inspection) -> String {
    let text = |section| match section {
        Section::Sentence(text) => printable(&text) + "\n",
        Section::Table(title, rows) => format!("{}\n{}", printable(&title), table(">>><", &rows)),
    };
    Vec::from_iter(sections(inspection, Room(1, 8)).into_iter().map(text)).join("\n")
}

pub fn write_page(inspection: &Inspection, out: &mut dyn Write) -> Result<()> {
    let html = |section| match section {
        Section::Sentence(text) => format!("<p>{}</p>", markup(&text)),
        Section::Table(title, rows) => {
            let line = |(index, row): (usize, &[String; 4])| {
                let (tag, classes) = (if index == 0 { "th" } else { "td" }, ["figure", "figure", "figure", "text"]);
                let cells = row
                    .iter()
                    .zip(classes)
                    .map(|(cell, class)| format!(r#"<{tag} class="{class}">{}</{tag}>"#, markup(cell)));
                format!("<tr>{}</tr>", String::from_iter(cells))
            };
            format!(
                "<section><h2>{}</h2><table>{}</table></section>",
                markup(&title),
                String::from_iter(rows.iter().enumerate().map(line))
            )
        }
    };
    let largest = inspection.processes.iter().max_by_key(|process| process.anonymous_bytes);
    write!(
        out,
        include_str!("page/web/inspection.html"),
        title = markup(&largest.map(label).unwrap_or_default()),
        verdict = markup(largest.map_or("", |process| &process.verdict)),
        style = include_str!("page/web/page.css"),
        body = Vec::from_iter(sections(inspection, Room(20, 50)).into_iter().map(html)).join("\n"),
    )
}
