//! Whole commands in each of tracer's modes, with its start and its report.

use anyhow::Result;

use super::{Lab, print_header, print_row};

const WORKLOADS: [(&str, &str); 4] = [
    ("objects.py", "python3 objects.py"),
    ("index.sql", "sqlite3 :memory: '.read index.sql'"),
    ("templates.cpp", "g++ -O1 -S templates.cpp -o /dev/null"),
    ("100,000 system calls", "dd if=/dev/zero of=/dev/null bs=1 count=50000"),
];

/// A column, and what goes in front of the workload.
const TOOLS: [(&str, &str); 5] = [
    ("default", "./tracer run --json report.json --"),
    ("`--no-heap`", "./tracer run --json report.json --no-heap --"),
    ("ptrace", "./tracer run --json report.json --backend ptrace --"),
    ("`--seccomp`", "./tracer run --json report.json --backend ptrace --seccomp --"),
    ("strace", "strace -f -e trace=memory -o /dev/null"),
];

pub fn run(lab: &Lab) -> Result<()> {
    print_header(&[&["Workload", "untraced"][..], &TOOLS.map(|(column, _)| column)].concat());
    for (name, workload) in WORKLOADS {
        let lines: Vec<_> =
            [""].iter().chain(&TOOLS.map(|(_, prefix)| prefix)).map(|prefix| format!("{prefix} {workload}")).collect();
        let times = lab.interleaved(&lines, |line| lab.seconds(line)).into_iter().collect::<Result<Vec<_>>>()?;
        let ratios = times[1..].iter().map(|seconds| format!("{:.2} ×", seconds / times[0]));
        print_row(&[name.to_owned(), format!("{:.2} s", times[0])].into_iter().chain(ratios).collect::<Vec<_>>());
    }
    Ok(())
}
