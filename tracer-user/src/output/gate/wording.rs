//! The phrases that every format of the verdict shares. They hold the target's text, which each format escapes.

use crate::analysis::gate::{Cause, CauseKind, Check, Finding, Outcome, Verdict};
use crate::metric::{Unit, count};
use crate::output::site_name::SiteName;
use crate::output::text::{ending, shorten};

const NAME_LETTERS: usize = 72;

/// `failed: over a limit`
pub fn conclusion(verdict: &Verdict) -> String {
    match (verdict.outcome, command_failure(verdict)) {
        (Outcome::Passed, _) => "passed".to_owned(),
        (Outcome::Over, None) => "failed: over a limit".to_owned(),
        (Outcome::Over, Some(failure)) => format!("failed: over a limit, and {failure}"),
        (_, Some(failure)) => format!("failed: {failure}"),
        (_, None) => "failed: a limit could not be verified".to_owned(),
    }
}

pub fn command_failure(verdict: &Verdict) -> Option<String> {
    match verdict.exit {
        None => Some("the command could not be started".to_owned()),
        Some(exit) if exit.oom_killed => Some("the OOM killer ended a process".to_owned()),
        Some(exit) => Verdict::has_failed(exit).then(|| format!("the command {}", ending(exit))),
    }
}

pub fn mark(check: &Check) -> &'static str {
    match check.finding {
        Finding::Within | Finding::ProbablyWithin => "ok",
        Finding::Skipped => "skipped",
        Finding::Unmatched => "NO MATCH",
        Finding::Unverified => "UNVERIFIED",
        Finding::Over => "OVER",
    }
}

pub fn title(check: &Check) -> String {
    check.limit.title() + if check.baseline.is_some() { " against the baseline" } else { "" }
}

/// `M` is binary here and decimal in Kubernetes, so a limit that someone typed is shown as it was understood.
pub fn limit(check: &Check) -> String {
    let (unit, most) = (check.limit.metric.unit(), check.limit.most);
    let is_rounded = unit == Unit::Bytes && most >= 1024 && check.baseline.is_none();
    unit.format(most) + &if is_rounded { format!(" ({} bytes)", count(most)) } else { String::new() }
}

/// `12.0 MiB (9.4%)`, with a minus when it is over. Empty when it is not known.
pub fn headroom(check: &Check) -> String {
    let Some(room) = check.headroom.filter(|_| check.finding != Finding::Unverified) else { return String::new() };
    let (sign, amount, most) = (if room < 0 { "-" } else { "" }, room.unsigned_abs() as u64, check.limit.most);
    let share = if most > 0 { format!(" ({sign}{:.1}%)", amount as f64 * 100.0 / most as f64) } else { String::new() };
    format!("{sign}{}{share}", check.limit.metric.unit().format(amount))
}

pub fn remarks(check: &Check) -> Vec<String> {
    let (unit, measured) = (check.limit.metric.unit(), &check.measured);
    let baseline = check.baseline.map(|before| {
        // A phase's figure may have been rounded up from next to nothing.
        let is_telling = |&now: &u64| before > 0 && (now >= before || !check.limit.subject.is_phase());
        let change = measured.value.filter(is_telling).map(|now| (now as f64 / before as f64 - 1.0) * 100.0);
        let change = change.map_or(String::new(), |percent| format!("{percent:+.1}% from "));
        format!("{change}a baseline of {}", unit.format(before))
    });
    let spread = check.spread().map(|(low, high)| {
        let (runs, width) = (check.values.len(), unit.format(high - low));
        format!("the median of {runs} runs, from {} to {} (a spread of {width})", unit.format(low), unit.format(high))
    });
    let doubt = measured.reason.as_ref().map(|reason| match (check.finding, measured.error_bound) {
        (Finding::Skipped | Finding::Unmatched, _) => reason.to_string(),
        (Finding::ProbablyWithin, _) => format!("warning: approximate: {reason}"),
        (_, Some(bound)) => format!("approximate, by up to {}: {reason}", unit.format(bound)),
        (_, None) => format!("{}: {reason}", measured.quality.name()),
    });
    [check.note.clone(), baseline, spread, doubt].into_iter().flatten().collect()
}

/// The whole check in one line.
pub fn sentence(check: &Check) -> String {
    let (value, most) = (check.measured.text(), limit(check));
    let state = match (check.finding, check.headroom) {
        (Finding::Over, Some(room)) => {
            let excess = check.limit.metric.unit().format(room.unsigned_abs() as u64);
            format!("is {value}, which is {excess} over its limit of {most}")
        }
        (Finding::Within | Finding::ProbablyWithin, _) => format!("is {value}, within its limit of {most}"),
        (Finding::Skipped | Finding::Unmatched, _) => "matches nothing".to_owned(),
        _ => format!("is {value}, so its limit of {most} could not be verified"),
    };
    [format!("{} {state}", check.limit.title())].into_iter().chain(remarks(check)).collect::<Vec<_>>().join("; ")
}

pub fn causes_heading(check: &Check) -> String {
    let what = if check.baseline.is_some() { "What grew in" } else { "The largest parts of" };
    format!("{what} {}", check.limit.title())
}

/// Its amount, its change if there is a baseline, its kind and its name.
pub fn cause(check: &Check, cause: &Cause) -> [String; 4] {
    let unit = check.limit.metric.unit();
    let (sign, change) = match cause.before {
        Some(before) => ("+", format!("{} → {}", unit.format(before), unit.format(cause.value))),
        None => ("", String::new()),
    };
    let kind = match cause.kind {
        CauseKind::Memory => "memory",
        CauseKind::File => "file",
        CauseKind::Process => "process",
        CauseKind::Site => "site",
    };
    let name = shorten(&cause.name, 2 * NAME_LETTERS);
    let site = SiteName::of(&cause.frames, cause.own.as_ref());
    let name = if cause.frames.is_empty() { name } else { format!("{name}: {}", site.line(usize::MAX, NAME_LETTERS)) };
    [format!("{sign}{}", unit.format(cause.amount())), change, kind.to_owned(), name]
}
