//! The price of each single thing that tracer watches.

use std::time::Instant;

use anyhow::{Context, Result};

use super::{Lab, mebibytes, print_header, print_row};

const TRACE: &str = "./tracer run --json report.json";
const PROCESSES: f64 = 10_000.0;

pub fn run(lab: &Lab) -> Result<()> {
    print_header(&["Cost", "Measured"]);
    let row = |name: &str, value: String| print_row(&[name.to_owned(), value]);
    heap_pair(lab, &row)?;
    fixed_cost(lab, &row)?;
    processes(lab, &row)?;
    bystanders(lab, &row)?;
    own_memory(lab, &row)
}

type Row<'a> = &'a dyn Fn(&str, String);

fn medians<const N: usize>(
    lab: &Lab,
    lines: [String; N],
    measure: impl FnMut(&str) -> Result<f64>,
) -> Result<[f64; N]> {
    let values = lab.interleaved(&lines, measure).into_iter().collect::<Result<Vec<_>>>()?;
    Ok(std::array::from_fn(|index| values[index]))
}

fn heap_pair(lab: &Lab, row: Row) -> Result<()> {
    let prefixes =
        [format!("TRACER_WITHOUT=heap-programs {TRACE} --no-stacks"), format!("{TRACE} --no-stacks"), TRACE.to_owned()];
    let [floor, plain, stacks] =
        medians(lab, prefixes.map(|prefix| prefix + " -- ./unit_cost pair > printed"), |line| {
            lab.seconds(line)?;
            lab.printed("cat printed")
        })?;
    row("A malloc/free pair, probes with empty programs (the floor)", format!("{floor:.0} ns"));
    row("The same, traced without stacks", format!("{plain:.0} ns, {:.2} × the floor", plain / floor));
    row(
        "The same, with a stack of 20 frames",
        format!("{stacks:.0} ns, {:.2} × the floor; {:.0} ns for the stack", stacks / floor, stacks - plain),
    );
    Ok(())
}

fn fixed_cost(lab: &Lab, row: Row) -> Result<()> {
    let [full, no_heap] =
        medians(lab, ["", "--no-heap"].map(|flag| format!("{TRACE} {flag} -- true")), |line| lab.seconds(line))?;
    row("`tracer run -- true`", format!("{:.0} ms; {:.0} ms with `--no-heap`", full * 1e3, no_heap * 1e3));
    Ok(())
}

fn processes(lab: &Lab, row: Row) -> Result<()> {
    let job = format!("sh -c 'for n in $(seq {PROCESSES}); do /bin/true; done'");
    let native = lab.seconds(&job)?;
    for flag in ["", "--no-heap"] {
        let started = Instant::now();
        lab.output(&format!("{TRACE} {flag} -- {job}"))?;
        let (total, report) = (started.elapsed().as_secs_f64(), lab.json("report.json")?);
        let wall = report["metrics"]["wall_time"]["value"].as_f64().context("the report has no wall time")? / 1e9;
        let (extra_ms, lost) = ((wall - native) / PROCESSES * 1e3, &report["lost_events"]);
        row(
            &format!("Each of 10,000 short processes {flag}"),
            format!("{extra_ms:.2} ms extra; {lost} events lost; {:.2} s outside the command", total - wall),
        );
    }
    Ok(())
}

fn bystanders(lab: &Lab, row: Row) -> Result<()> {
    for (what, name) in [("call", "system call"), ("fault", "page fault")] {
        // The traced command says when it runs, and ends when the pipe closes.
        let alone = format!("./unit_cost {what}");
        let beside = format!("{{ ./tracer run -- yes || true; }} | {{ read -r _; {alone}; }}");
        let [alone, beside] = medians(lab, [alone, beside], |line| lab.printed(line))?;
        row(&format!("A {name} of another process"), format!("{:+.0} ns on {alone:.0} ns", beside - alone));
    }
    Ok(())
}

/// tracer measures itself. BPF maps belong to no process, so they are read from its descriptors.
fn own_memory(lab: &Lab, row: Row) -> Result<()> {
    let peak = |job: &str| -> Result<f64> {
        lab.output(&format!("./tracer run --no-heap --no-stacks --json outer.json -- ./tracer run -- {job}"))?;
        lab.json("outer.json")?["processes"][0]["metrics"]["peak_anon"]["value"]
            .as_f64()
            .context("the report has no process")
    };
    let maps = lab.printed(r#"./tracer run -- sh -c 'cat /proc/$PPID/fdinfo/* | awk "/^memlock/ {bytes=\$2} /^map_id/ && !seen[\$2]++ {sum+=bytes} END {print sum}"'"#)?;
    row("tracer's BPF maps", format!("{} MiB", mebibytes(maps)));
    for job in
        ["true", "sqlite3 :memory: '.read index.sql'", "python3 objects.py", "g++ -O1 -S templates.cpp -o /dev/null"]
    {
        row(
            &format!("tracer's own peak on `{}`", job.split(' ').next().unwrap_or(job)),
            format!("{} MiB", mebibytes(peak(job)?)),
        );
    }
    for (what, name, [few, many]) in [("blocks", "live block", [2e6, 4e6]), ("pages", "resident page", [2e7, 4e7])] {
        let growth = peak(&format!("./unit_cost {what} {many}"))? - peak(&format!("./unit_cost {what} {few}"))?;
        row(&format!("tracer's memory for each {name}"), format!("{:.1} bytes", growth / (many - few)));
    }
    Ok(())
}
