//! The gate's verdict for a terminal or a log.

use super::selection::Selection;
use super::wording;
use crate::analysis::gate::{Check, Verdict};
use crate::output::text::{printable, shorten, table};

pub fn render(verdict: &Verdict) -> String {
    let warnings = verdict.warnings.iter().map(|warning| format!("warning: {}\n", printable(warning)));
    let ending = warnings.chain([format!("tracer: the gate {}\n", wording::conclusion(verdict))]).collect();
    let Selection { checks: shown, rest } = Selection::of(verdict);
    let table = checks(&shown) + &rest.map(|sentence| format!("  {sentence}\n")).unwrap_or_default();
    let sections = [table].into_iter().chain(shown.into_iter().map(causes)).chain([ending]);
    sections.filter(|section: &String| !section.is_empty()).map(|section| format!("\n{section}")).collect()
}

/// A row for each limit, with its remarks below it.
fn checks(checks: &[&Check]) -> String {
    let row = |check: &Check| {
        let (mark, title) = (wording::mark(check).to_owned(), shorten(&check.limit.title(), 140));
        [mark, title, check.measured.text(), wording::limit(check), wording::headroom(check)]
    };
    let header = ["", "metric", "measured", "limit", "headroom"].map(String::from);
    let rows = table("<<>>>", &[header].into_iter().chain(checks.iter().copied().map(row)).collect::<Vec<_>>());
    let Some(indent) = checks.iter().map(|check| wording::mark(check).len() + 6).max() else { return String::new() };
    let mut text = String::new();
    for (line, remarks) in
        rows.lines().zip([Vec::new()].into_iter().chain(checks.iter().copied().map(wording::remarks)))
    {
        text += &format!("{line}\n");
        text.extend(remarks.iter().map(|remark| format!("{:indent$}{}\n", "", printable(remark))));
    }
    text
}

pub(super) fn causes(check: &Check) -> String {
    if check.causes.is_empty() {
        return String::new();
    }
    let rows: Vec<_> = check.causes.iter().map(|cause| wording::cause(check, cause)).collect();
    format!("{}\n{}", printable(&wording::causes_heading(check)), table(">><<", &rows))
}
