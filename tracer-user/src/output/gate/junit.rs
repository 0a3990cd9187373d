//! The gate's verdict as JUnit XML: a test case for each limit, and one more if the command failed.

use std::io::{Result, Write};

use quick_xml::escape::escape;

use super::{terminal, wording};
use crate::compare::gate::{Check, Finding, Verdict};
use crate::output::text::printable;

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

/// XML 1.0 has no way to write most control characters, or these two.
fn xml(text: &str) -> String {
    escape(printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")).into_owned()
}

fn xml_lines<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    lines.map(xml).collect::<Vec<_>>().join("\n")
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
    for index in (0..cases.len()).rev() {
        let earlier = cases[..index].iter().filter(|case| case.name == cases[index].name).count();
        cases[index].name.extend((earlier > 0).then(|| format!(" ({})", earlier + 1)));
    }
    let [failures, errors, skipped] =
        ["failure", "error", "skipped"].map(|kind| cases.iter().filter(|case| case.element == Some(kind)).count());
    let (suite, counts) = (xml(name), format!(r#"tests="{}" failures="{failures}" errors="{errors}""#, cases.len()));
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    writeln!(out, r#"<testsuites name="tracer" {counts}>"#)?;
    writeln!(out, r#"  <testsuite name="{suite}" {counts} skipped="{skipped}">"#)?;
    for Case { name, element, message, details } in &cases {
        let body = xml_lines([message.as_str()].into_iter().chain(details.lines()));
        writeln!(out, r#"    <testcase classname="{suite}" name="{}">"#, xml(name))?;
        match element {
            Some(element) => writeln!(out, r#"      <{element} message="{}">{body}</{element}>"#, xml(message))?,
            None => writeln!(out, "      <system-out>{body}</system-out>")?,
        }
        writeln!(out, "    </testcase>")?;
    }
    if !verdict.warnings.is_empty() {
        writeln!(out, "    <system-err>{}</system-err>", xml_lines(verdict.warnings.iter().map(String::as_str)))?;
    }
    writeln!(out, "  </testsuite>\n</testsuites>")
}
