//! Plain text for terminals and logs.

use std::fmt::Write;
use std::time::Duration;

use nix::sys::signal::Signal;
use unicode_width::UnicodeWidthStr;

use crate::metric::{Metric, duration, size};
use crate::profile::{Exit, Report};

/// Escapes whatever could move the cursor, end the line or reverse its direction.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for letter in text.chars() {
        if letter.is_control() || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            shown.extend(letter.escape_default());
        } else {
            shown.push(letter);
        }
    }
    shown
}

/// Printable text for XML or HTML.
pub fn markup(text: &str) -> String {
    // XML has no way to write these two.
    quick_xml::escape::escape(printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")).into_owned()
}

/// At most `most` letters, with the middle left out.
pub fn shorten(text: &str, most: usize) -> String {
    let length = text.chars().count();
    if length <= most {
        return text.to_owned();
    }
    let head = most / 2;
    text.chars().take(head).chain(['…']).chain(text.chars().skip(length + head + 1 - most)).collect()
}

/// A frame's name for people. A build id is for tools.
pub fn without_build_id(frame: &str) -> &str {
    frame.split_once(" [").filter(|(place, _)| place.contains("+0x")).map_or(frame, |(place, _)| place)
}

/// `+1.5 MiB/s`
pub fn rate(bytes_per_second: u64) -> String {
    format!("+{}/s", size(bytes_per_second))
}

pub fn percent(part: u64, whole: u64) -> String {
    let percent = part as f64 * 100.0 / whole.max(1) as f64;
    if (0.0..0.1).contains(&percent) && part > 0 { "under 0.1%".to_owned() } else { format!("{percent:.1}%") }
}

/// `1.0 MiB anonymous + 2.0 MiB shared`
pub fn sum(parts: &[(&str, u64)]) -> String {
    let present = parts.iter().filter(|(_, bytes)| *bytes > 0);
    present.map(|(name, bytes)| format!("{} {name}", size(*bytes))).collect::<Vec<_>>().join(" + ")
}

/// `3m 20s`, in whole seconds.
pub fn age(nanoseconds: u64) -> String {
    humantime::format_duration(Duration::from_secs(nanoseconds / 1_000_000_000)).to_string()
}

/// A command as one could type it.
pub fn command_line(command: &[String]) -> String {
    let is_plain = |word: &str| {
        !word.is_empty() && word.chars().all(|letter| letter.is_alphanumeric() || "-_./=:,+@%".contains(letter))
    };
    let quoted = command
        .iter()
        .map(|word| if is_plain(word) { word.clone() } else { format!("'{}'", word.replace('\'', r"'\''")) });
    quoted.collect::<Vec<_>>().join(" ")
}

/// `exited with status 3`
pub fn ending(exit: Exit) -> String {
    match (exit.code, exit.signal) {
        (Some(code), _) => format!("exited with status {code}"),
        (_, Some(number)) => format!(
            "was killed by {}",
            Signal::try_from(number).map_or(format!("signal {number}"), |signal| signal.to_string())
        ),
        _ => "was still running".to_owned(),
    }
}

/// `at 1.20 s, the peak of phase load`, for a report that is of one moment.
pub fn moment(report: &Report) -> Option<String> {
    let (focus, at) = (report.focus.as_ref()?, duration(report.metrics[&Metric::PeakFootprint].at_ns.unwrap_or(0)));
    let [start, end] = [focus.start_ns, focus.end_ns].map(duration);
    Some(match &focus.phase {
        Some(name) => format!("at {at}, the peak of phase {}", shorten(name, 100)),
        None if start == end => format!("at {at}"),
        None => format!("at {at}, the highest from {start} to {end}"),
    })
}

/// Rows in aligned columns, indented. Each letter of `alignment` is `<` or `>`, and each cell is made printable.
pub fn table<const N: usize>(alignment: &str, rows: &[[String; N]]) -> String {
    let rows: Vec<_> = rows.iter().map(|row| row.each_ref().map(|cell| printable(cell))).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    let mut text = String::new();
    for row in &rows {
        let mut line = String::new();
        for ((cell, width), side) in row.iter().zip(widths).zip(alignment.chars()).filter(|((_, width), _)| *width > 0)
        {
            let padding = " ".repeat(width - cell.width());
            let _ = if side == '>' { write!(line, "  {padding}{cell}") } else { write!(line, "  {cell}{padding}") };
        }
        text += line.trim_end();
        text.push('\n');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_become_text() {
        assert_eq!(printable("a\n\u{1b}[2J\u{202e}é"), r"a\n\u{1b}[2J\u{202e}é");
    }

    #[test]
    fn long_text_keeps_both_ends() {
        assert_eq!([shorten("abcdefghij", 5), shorten("abcde", 5)], ["ab…ij", "abcde"]);
    }

    #[test]
    fn columns_line_up() {
        let rows = [["a", "1", "x"], ["bcd", "22", ""]].map(|row| row.map(String::from));
        assert_eq!(table("<><", &rows), "  a     1  x\n  bcd  22\n");
    }
}
