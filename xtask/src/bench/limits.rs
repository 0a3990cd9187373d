//! How `suggested_limit` and other tools' figures compare with the limit that a job really survives.

use anyhow::{Context, Result};

use super::Lab;
use super::table::{mebibytes, print_header, print_row};

const JOBS: [(&str, &str); 6] = [
    ("pandas", "python3 jobs.py frame"),
    ("multiprocessing pool", "python3 jobs.py pool"),
    ("make -j2", "make -s -B -j2"),
    ("memfd writer", "python3 jobs.py memfd"),
    ("mapped-file hash", "python3 jobs.py hash"),
    ("disk writer", "python3 jobs.py disk"),
];
const RUNS: usize = 10;

pub fn run(lab: &Lab) -> Result<()> {
    lab.output("head -c 512M /dev/urandom > data")?;
    print_header(&[
        "Job (MiB)",
        "proved by `fit`",
        "`peak_footprint`",
        "`suggested_limit`",
        "runs that survive it",
        "GNU time",
        "cgroup peak",
    ]);
    for (name, job) in JOBS {
        lab.output(&format!("./tracer fit --json fit.json -- {job}"))?;
        let fit = lab.json("fit.json")?;
        let bytes = |field: &str| fit[field].as_f64().with_context(|| format!("fit gave no {field}"));
        let suggested = bytes("suggested_limit_bytes")?;
        let limited = |limit: f64, line: &str| {
            format!("./tracer run --no-heap --no-stacks --json report.json --memory-limit {limit} -- {line}")
        };
        let survives = |_: &usize| {
            lab.output(&limited(suggested, job))
                .and_then(|_| lab.json("report.json"))
                .is_ok_and(|report| report["exit"]["oom_killed"] == false)
        };
        let survived = (0..RUNS).filter(survives).count();
        let time_kibibytes =
            lab.printed(&format!("/usr/bin/time -f %M -o time.out {job} > /dev/null; cat time.out"))?;
        let cgroup_peak = lab.printed(&limited(2f64.powi(34), &format!("sh cgroup_peak.sh {job}")))?;
        let [proved, footprint] = [bytes("limit_bytes")?, bytes("peak_footprint_bytes")?].map(mebibytes);
        let others = [time_kibibytes * 1024.0, cgroup_peak].map(mebibytes);
        print_row(
            &[
                &[name.to_owned(), proved, footprint, mebibytes(suggested), format!("{survived} of {RUNS}")][..],
                &others,
            ]
            .concat(),
        );
    }
    Ok(())
}
