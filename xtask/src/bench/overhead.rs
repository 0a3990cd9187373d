//! Whole commands, report included, under tracer and under each peer that is installed.

use anyhow::Result;

use super::{Lab, print_header, print_row};
use crate::shell;

const WORKLOADS: [(&str, &str); 8] = [
    ("objects.py", "python3 objects.py"),
    ("index.sql", "sqlite3 :memory: '.read index.sql'"),
    ("templates.cpp", "g++ -O1 -S templates.cpp -o /dev/null"),
    ("storm heap", "./storm heap"),
    ("storm faults", "./storm faults"),
    ("two threads", "./threads"),
    ("make -j2", "make -s -B -j2"),
    ("500 processes", "sh -c 'for n in $(seq 500); do /bin/true; done'"),
];

/// A column, the program that it needs, and what goes in front of the workload.
const TOOLS: [(&str, &str, &str); 7] = [
    ("floor", "sh", "TRACER_WITHOUT=heap-programs ./tracer run --no-stacks --"),
    ("tracer", "sh", "./tracer run --json report.json --"),
    ("--no-heap", "sh", "./tracer run --json report.json --no-heap --"),
    ("ptrace", "sh", "./tracer run --json report.json --backend ptrace --"),
    ("heaptrack", "heaptrack", "heaptrack -o heaptrack.out"),
    ("memray", "memray", "memray run --quiet --force -o memray.out"),
    ("massif", "valgrind", "valgrind -q --tool=massif --trace-children=yes --massif-out-file=massif.out"),
];

pub fn run(lab: &Lab) -> Result<()> {
    let tools: Vec<_> = TOOLS.iter().filter(|(_, program, _)| shell::is_installed(program)).collect();
    print_header(&["Workload", "native"].into_iter().chain(tools.iter().map(|tool| tool.0)).collect::<Vec<_>>());
    for (name, workload) in WORKLOADS {
        let line = |&&(column, _, prefix): &&(&str, &str, &str)| match column {
            "memray" => Some(format!("{prefix} {}", workload.strip_prefix("python3 ")?)),
            // It follows one process, and would time a tree without tracing it.
            "heaptrack" if matches!(name, "templates.cpp" | "make -j2" | "500 processes") => None,
            // These take minutes.
            "massif" if matches!(name, "make -j2" | "500 processes") => None,
            _ => Some(format!("{prefix} {workload}")),
        };
        let lines: Vec<_> = [workload.to_owned()].into_iter().chain(tools.iter().filter_map(line)).collect();
        let mut times = lab.interleaved(&lines, |line| lab.seconds(line)).into_iter();
        let native = times.next().expect("the first line is the workload")?;
        let cells = tools.iter().map(|tool| match line(tool).and_then(|_| times.next()) {
            Some(Ok(seconds)) => format!("{:.2}", seconds / native),
            Some(Err(error)) => {
                eprintln!("{error:#}");
                "failed".to_owned()
            }
            None => String::new(),
        });
        print_row(&[name.to_owned(), format!("{native:.2} s")].into_iter().chain(cells).collect::<Vec<_>>());
    }
    Ok(())
}
