//! The gate's verdict as workflow commands, which GitHub Actions turns into annotations.

use super::selection::Selection;
use super::{terminal, wording};
use crate::analysis::gate::{Check, Finding, Verdict};
use crate::output::text::printable;

pub fn render(verdict: &Verdict) -> String {
    let general = |level: &str, text: &str| format!("::{level} title=Memory gate::{}\n", data(&printable(text)));
    let command = wording::command_failure(verdict).map(|failure| general("error", &failure));
    let warnings = verdict.warnings.iter().map(|warning| general("warning", warning));
    Selection::of(verdict).checks.into_iter().filter_map(annotate).chain(command).chain(warnings).collect()
}

/// It points at the budget's line, where there is one.
fn annotate(check: &Check) -> Option<String> {
    let level = match check.finding {
        Finding::Within => return None,
        Finding::ProbablyWithin | Finding::Skipped => "warning",
        Finding::Unmatched | Finding::Unverified | Finding::Over => "error",
    };
    let place = check.limit.written_at.as_ref();
    let place = place.map(|it| format!("file={},line={},", property(it.file.trim_start_matches("./")), it.line));
    let title = property(&format!("Memory gate: {}", wording::title(check)));
    let message = format!("{}\n{}", printable(&wording::sentence(check)), terminal::causes(check));
    Some(format!("::{level} {}title={title}::{}\n", place.unwrap_or_default(), data(message.trim_end())))
}

fn data(text: &str) -> String {
    text.replace('%', "%25").replace('\n', "%0A")
}

fn property(text: &str) -> String {
    data(&printable(text)).replace(':', "%3A").replace(',', "%2C")
}
