//! Fitting text to a terminal's width, and emphasis where it is wanted.

use std::env::var;
use std::io::IsTerminal;
use std::os::fd::AsFd;

use unicode_width::UnicodeWidthStr;

const NARROWEST: usize = 20;

#[derive(Clone, Copy)]
pub struct Terminal {
    /// `COLUMNS`, or else the width of the terminal. Without either, lines stay whole.
    pub columns: Option<usize>,
    /// Whether it is a terminal that takes escape sequences.
    pub interactive: bool,
    emphasis: bool,
}

impl Terminal {
    pub fn of(stream: impl AsFd + IsTerminal) -> Self {
        let interactive = stream.is_terminal() && var("TERM").as_deref() != Ok("dumb");
        let measured = terminal_size::terminal_size_of(stream).map(|(width, _)| width.0.into());
        let columns = var("COLUMNS").ok().and_then(|text| text.trim().parse().ok()).filter(|&columns| columns > 0);
        Self {
            columns: columns.or(measured).map(|columns: usize| columns.max(NARROWEST)),
            interactive,
            emphasis: interactive && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
        }
    }

    /// Wraps long lines, and makes headings bold: the lines that have indented ones below them.
    pub fn show(self, text: &str) -> String {
        let (mut shown, mut lines) = (String::new(), text.lines().peekable());
        while let Some(line) = lines.next() {
            let is_heading =
                !line.starts_with(' ') && !line.is_empty() && lines.peek().is_some_and(|next| next.starts_with(' '));
            let line = self.columns.map_or_else(|| line.to_owned(), |columns| wrap(line, columns));
            shown += &if is_heading && self.emphasis { format!("\x1b[1m{line}\x1b[0m\n") } else { line + "\n" };
        }
        shown
    }
}

/// A table's row goes on below its last column, if that leaves room.
pub fn wrap(line: &str, columns: usize) -> String {
    let columns = columns.max(NARROWEST);
    let last_column = line.rfind("  ").map_or(0, |at| line[..at].width() + 2);
    let indent = " ".repeat(if last_column + 28 <= columns { last_column } else { 4 });
    let (mut wrapped, mut rest, mut room) = (String::new(), line, columns);
    while rest.width() > room {
        let fits =
            rest.char_indices().map(|(at, _)| at).take_while(|&at| rest[..at].width() <= room).last().unwrap_or(0);
        let space = if rest[fits..].starts_with(' ') { Some(fits) } else { rest[..fits].rfind(' ') };
        let (head, tail) = rest.split_at(space.filter(|&at| !rest[..at].trim().is_empty()).unwrap_or(fits));
        if !head.trim().is_empty() {
            wrapped += head.trim_end();
            wrapped.push('\n');
        }
        wrapped += &indent;
        (rest, room) = (tail.trim_start(), columns - indent.len());
    }
    wrapped + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrapping_loses_no_letter_and_overruns_no_width() {
        let line = format!("  Needs   64.0 MiB  {} 日本語の名前 {}", "a few words ".repeat(9), "x".repeat(150));
        for columns in NARROWEST..130 {
            let wrapped = wrap(&line, columns);
            assert!(wrapped.lines().all(|line| line.width() <= columns), "{wrapped}");
            assert_eq!(wrapped.replace([' ', '\n'], ""), line.replace(' ', ""));
        }
    }
}
