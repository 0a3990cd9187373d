//! What works on this machine, and the fix for what does not.

use super::checkup::{Checkup, Feature, Obstacle, Reach, State};
use crate::arch;
use crate::output::text::{printable, table};

/// Its name, and what it gives.
fn describe(feature: Feature) -> [&'static str; 2] {
    match feature {
        Feature::Ebpf => ["eBPF", "every peak, however short, from the kernel's tracepoints"],
        Feature::ExactCounters => ["exact counters", "resident memory to the page"],
        Feature::ExactSharing => ["exact sharing", "an exact footprint for processes that share pages"],
        Feature::HeapProbes => ["heap probes", "heap figures, and the code that allocates"],
        Feature::MultiLinks => ["multi links", "heap probes that are placed quickly"],
        Feature::BusyHosts => ["busy hosts", "exact figures beside other load"],
        Feature::PtraceChildren => ["ptrace of children", "run and gate without eBPF"],
        Feature::PtraceOthers => ["ptrace of others", "attach without eBPF"],
        Feature::MemoryLimits => ["memory cgroup", "--memory-limit and fit"],
        Feature::HostProcesses => ["all processes", "attach to any process of the machine"],
    }
}

fn conclusion(reach: Reach) -> &'static str {
    match reach {
        Reach::Everything => "tracer works here with eBPF: totals, the heap and stacks.",
        Reach::ExactTotals => "tracer works here with eBPF, but its heap figures are not whole. Pass --no-heap.",
        Reach::ApproximateTotals => "tracer works here with ptrace: approximate totals, and no heap figures.",
        Reach::Polling => "tracer can only poll here. Its figures are incomplete, and no gate passes on them.",
    }
}

pub fn render(kernel: &str, checkup: &Checkup) -> String {
    let (mut rows, mut gaps) = (Vec::new(), Vec::<(&Obstacle, Vec<&str>)>::new());
    for (feature, state) in &checkup.0 {
        let [name, gives] = describe(*feature);
        let (mark, obstacles) = match state {
            State::Works => ("yes", &[][..]),
            State::Blocked(obstacles) => ("NO", obstacles.as_slice()),
            State::Untried => ("needs eBPF", &[][..]),
        };
        rows.push([name, mark, gives].map(String::from));
        for obstacle in obstacles {
            match gaps.iter_mut().find(|(known, _)| *known == obstacle) {
                Some((_, names)) => names.push(name),
                None => gaps.push((obstacle, vec![name])),
            }
        }
    }
    let mut text = format!("Tried on Linux {}\n{}", printable(kernel), table("<<<", &rows));
    for (Obstacle { cause, fix }, names) in gaps {
        let lines = [("Cause", Some(cause.as_str())), ("Fix", *fix)];
        let rows: Vec<_> =
            lines.into_iter().filter_map(|(label, line)| Some([label, line?].map(String::from))).collect();
        text += &format!("\nMissing: {}\n{}", names.join(", "), table("<<", &rows));
    }
    if !arch::GAPS.is_empty() {
        let rows = Vec::from_iter(arch::GAPS.iter().map(|&gap| [gap.to_owned()]));
        text += &format!("\nOn {}\n{}", arch::NAME, table("<", &rows));
    }
    format!("{text}\n{}\n", conclusion(checkup.reach()))
}
