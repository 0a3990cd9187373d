//! The gate's verdict in GitHub's and GitLab's Markdown, for a pull request or a step summary.

use std::io::{Result, Write};

use super::selection::Selection;
use super::wording;
use crate::analysis::gate::{Outcome, Verdict};
use crate::output::text::{printable, shorten};

pub fn write(verdict: &Verdict, name: &str, out: &mut dyn Write) -> Result<()> {
    let sign = if verdict.outcome == Outcome::Passed { "✅" } else { "❌" };
    writeln!(out, "### {sign} The memory gate {}\n\n{}", wording::conclusion(verdict), code(&shorten(name, 200)))?;
    let Selection { checks, rest } = Selection::of(verdict);
    if !checks.is_empty() {
        writeln!(out, "\n| Result | Metric | Measured | Limit | Headroom | Notes |\n|---|---|--:|--:|--:|---|")?;
    }
    for check in &checks {
        let stress = if check.finding.passes() { "" } else { "**" };
        let cells = [
            format!("{stress}{}{stress}", wording::mark(check)),
            cell(&check.limit.title()),
            check.measured.text(),
            wording::limit(check),
            wording::headroom(check),
            wording::remarks(check).iter().map(|remark| cell(remark)).collect::<Vec<_>>().join("<br>"),
        ];
        writeln!(out, "| {} |", cells.join(" | "))?;
    }
    rest.iter().try_for_each(|sentence| writeln!(out, "\n{sentence}"))?;
    for check in checks.iter().filter(|check| !check.causes.is_empty()) {
        let (what, amount) = if check.baseline.is_some() { ("What grew in", "Growth") } else { ("Parts of", "Amount") };
        writeln!(out, "\n#### {what} {}\n\n| {amount} | Kind | Name |\n|--:|---|---|", code(&check.limit.title()))?;
        for [amount, change, kind, name] in check.causes.iter().map(|cause| wording::cause(check, cause)) {
            let change = if change.is_empty() { change } else { format!(" ({change})") };
            writeln!(out, "| {amount}{change} | {kind} | {} |", cell(&name))?;
        }
    }
    verdict.warnings.iter().try_for_each(|warning| writeln!(out, "\n> **Warning:** {}", code(warning)))
}

/// Only a code span keeps `@name`, `#12` and addresses from becoming mentions and links.
fn code(text: &str) -> String {
    let longest = text.split(|letter| letter != '`').map(str::len).max().unwrap_or(0);
    let (fence, space) = ("`".repeat(longest + 1), if longest > 0 || text.is_empty() { " " } else { "" });
    format!("{fence}{space}{}{space}{fence}", printable(text))
}

/// A bar ends a cell even inside a code span, and renderers disagree about one that follows a backslash.
fn cell(text: &str) -> String {
    code(&text.replace(r"\|", r"\ |")).replace('|', r"\|")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_leave_its_cell() {
        assert_eq!(cell("<b>@all"), "`<b>@all`");
        assert_eq!(cell("a|b\n``c\\|"), r"``` a\|b\n``c\ \| ```");
    }
}
