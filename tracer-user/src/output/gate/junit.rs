//! The gate's verdict as JUnit XML: a test case for each limit, and one more if the command failed.

use std::collections::HashMap;
use std::io::{Result, Write};

use super::{terminal, wording};
use crate::analysis::gate::{Check, Finding, Verdict};
use crate::output::text::markup;

struct Case {
    name: String,
    /// The element that says why it did not pass.
    element: Option<&'static str>,
    message: String,
    details: String,
}

impl Case {
    fn of(check: &Check) -> Self {
        let element = match check.finding {
            Finding::Within | Finding::ProbablyWithin => None,
            Finding::Skipped => Some("skipped"),
            Finding::Unmatched | Finding::Unverified => Some("error"),
            Finding::Over => Some("failure"),
        };
        Self {
            name: wording::title(check),
            element,
            message: wording::sentence(check),
            details: terminal::causes(check),
        }
    }
}

fn xml_lines<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    lines.map(markup).collect::<Vec<_>>().join("\n")
}

pub fn write(verdict: &Verdict, name: &str, out: &mut dyn Write) -> Result<()> {
    let command = wording::command_failure(verdict).map(|message| Case {
        name: "the command".to_owned(),
        element: Some("error"),
        message,
        details: String::new(),
    });
    let mut cases: Vec<_> = verdict.checks.iter().map(Case::of).chain(command).collect();
    // GitLab shows only the first of the cases that share a name.
    let mut uses = HashMap::<_, u32>::new();
    for case in &mut cases {
        let uses = uses.entry(case.name.clone()).and_modify(|uses| *uses += 1).or_insert(1);
        case.name.extend((*uses > 1).then(|| format!(" ({uses})")));
    }
    let [failures, errors, skipped] =
        ["failure", "error", "skipped"].map(|kind| cases.iter().filter(|case| case.element == Some(kind)).count());
    let (suite, counts) = (markup(name), format!(r#"tests="{}" failures="{failures}" errors="{errors}""#, cases.len()));
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    writeln!(out, r#"<testsuites name="tracer" {counts}>"#)?;
    writeln!(out, r#"  <testsuite name="{suite}" {counts} skipped="{skipped}">"#)?;
    for Case { name, element, message, details } in &cases {
        let body = xml_lines([message.as_str()].into_iter().chain(details.lines()));
        writeln!(out, r#"    <testcase classname="{suite}" name="{}">"#, markup(name))?;
        match element {
            Some(element) => writeln!(out, r#"      <{element} message="{}">{body}</{element}>"#, markup(message))?,
            None => writeln!(out, "      <system-out>{body}</system-out>")?,
        }
        writeln!(out, "    </testcase>")?;
    }
    if !verdict.warnings.is_empty() {
        writeln!(out, "    <system-err>{}</system-err>", xml_lines(verdict.warnings.iter().map(String::as_str)))?;
    }
    writeln!(out, "  </testsuite>\n</testsuites>")
}
