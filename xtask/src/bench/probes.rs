//! The price of one heap call, and what processes outside the trace pay.

use anyhow::Result;

use super::measure::medians;
use super::table::{print_header, print_row};
use super::{Lab, Targets};

pub fn run(lab: &Lab, targets: &mut Targets) -> Result<()> {
    print_header(&["Cost", "Measured"]);
    heap_pair(lab)?;
    let (alone, beside) = bystander(lab, "call", "system call")?;
    targets.at_most("What another process's system call loses", 20.0, "ns", beside - alone);
    let (alone, beside) = bystander(lab, "fault", "page fault")?;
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
fn bystander(lab: &Lab, what: &str, name: &str) -> Result<(f64, f64)> {
    let alone = format!("./unit_cost {what}");
    // The traced command says when it runs, sleeps on the full pipe, and ends when that closes.
    let beside = format!("./tracer run --backend ebpf -- yes | {{ read -r _ && {alone}; }}");
    let [alone, beside] = medians(lab.repeats, [alone, beside], |line| lab.printed(line))?;
    print_row(&[format!("A {name} of another process"), format!("{:+.0} ns on {alone:.0} ns", beside - alone)]);
    Ok((alone, beside))
}
