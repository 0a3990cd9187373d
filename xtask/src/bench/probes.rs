//! The price of one heap call, and what processes outside the trace pay.

use anyhow::Result;

use super::lab::Verb;
use super::measure::medians;
use super::table::{print_header, print_row};
use super::{Lab, Targets};

/// The differences are small beside what a shared host adds.
const ROUNDS_FOR_EACH_REPEAT: usize = 2;

pub fn run(lab: &Lab, targets: &mut Targets) -> Result<()> {
    print_header(&["Cost", "Measured"]);
    heap_pair(lab)?;
    bystander(lab, Verb::Run, "call", "A system call of another process, during `run`")?;
    let (alone, beside) = bystander(lab, Verb::Attach, "call", "The same, during `attach`")?;
    // The clock cannot tell less.
    targets.at_most("What another process's system call loses to `attach`", 5.0, "ns", beside - alone);
    let (alone, beside) = bystander(lab, Verb::Run, "fault", "A page fault of another process")?;
    targets.at_most("What another process's page fault loses", 5.0, "%", (beside / alone - 1.0) * 100.0);
    Ok(())
}

fn heap_pair(lab: &Lab) -> Result<()> {
    let cases = [("TRACER_WITHOUT=heap-programs", "--no-stacks"), ("", "--no-stacks"), ("", "")];
    let [floor, plain, stacks] = medians(lab.repeats, cases, |(setting, flag)| {
        let line = format!("{setting} ./tracer run --json report.json {flag} -- ./unit_cost pair");
        lab.printed(&line).and_then(|nanoseconds| lab.check_nothing_lost().map(|()| nanoseconds))
    })?;
    print_row(&["A malloc/free pair, probes with empty programs (the floor)", &format!("{floor:.0} ns")]);
    print_row(&["The same, traced without stacks", &format!("{plain:.0} ns, {:.2} × the floor", plain / floor)]);
    print_row(&["The same, with a stack of 20 frames", &format!("{stacks:.0} ns, {:.2} × the floor", stacks / floor)]);
    Ok(())
}

/// The nanoseconds that it takes alone, and while tracer runs.
fn bystander(lab: &Lab, verb: Verb, what: &str, title: &str) -> Result<(f64, f64)> {
    let job = format!("./unit_cost {what}");
    let lines = [verb.beside(&job), format!("{} {job}", lab.with_empty_hooks(verb)?), job];
    let [beside, empty, alone] = medians(lab.repeats * ROUNDS_FOR_EACH_REPEAT, lines, |line| lab.printed(line))?;
    let (lost, least) = (beside - alone, empty - alone);
    print_row(&[title, &format!("{lost:+.0} ns on {alone:.0} ns; with empty programs, {least:+.0} ns")]);
    Ok((alone, beside))
}
