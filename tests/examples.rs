//! The README and the manual: their examples run, their commands and flags exist, and their links lead somewhere.

pub mod pages;

use std::collections::BTreeSet;
use std::os::unix::fs::symlink;
use std::path::Path;

use self::pages::{Page, flags, is_flag, tracer_arguments, words};
use crate::support::*;

pub fn tests() -> Vec<Test> {
    tests![
        [] every_link_resolves, every_command_line_parses, every_flag_exists, every_budget_is_read;
        [Need::Root, Need::Installed("gcc"), Need::Installed("make"), Need::Installed("python3")]
            the_examples_run, the_four_sizes_are_as_stated;
    ]
}

/// Flags that the manual names without their program, which is not tracer.
const FOREIGN_FLAGS: [&str; 10] = [
    "--arch",
    "--memray",
    "--max-requests",
    "--privileged",
    "--security-opt",
    "--target",
    "--binary",
    "--no-sudo",
    "--check",
    "--perf-basic-prof",
];

/// The jobs that examples trace. An example with any other is only parsed.
const JOBS: [&str; 7] =
    ["./job", "./tests", "./four", "make", "python job.py", "python3 job.py", "python3 docs/examples/hash_file.py"];

fn every_link_resolves(_: &Bench) {
    let mut broken = Vec::new();
    for page in Page::all() {
        for link in page.links().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let path = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
            let has_anchor = || anchor.is_empty() || Page::read(&path).anchors().any(|known| known == anchor);
            if !Path::new(REPOSITORY).join(&path).exists() || !has_anchor() {
                broken.push(format!("{}: {link}", page.path.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

/// `--help` ends tracer once it has read the arguments before it, so nothing is traced.
fn every_command_line_parses(bench: &Bench) {
    let mut parsed = 0;
    for page in Page::all() {
        let mut lines = page.commands(&["sh", "yaml"]);
        lines.extend(page.commands(&["ini"]).into_iter().filter(|line| line.starts_with("Exec")));
        for arguments in lines.iter().filter_map(|line| tracer_arguments(line)) {
            let mut tracer = bench.command(bench.path("tracer"));
            let run = Started::new(tracer.args(words(arguments)).arg("--help").env("PATH", "/nonexistent")).finish();
            assert!(run.stdout.contains("Usage:"), "{}: tracer {arguments}\n{}", page.path.display(), run.stderr);
            parsed += 1;
        }
    }
    assert!(parsed >= 20, "only {parsed} command lines were found");
}

fn every_flag_exists(bench: &Bench) {
    let overview = bench.call(&["--help"]).stdout;
    let listed = overview.split("Commands:\n").nth(1).unwrap().lines().take_while(|line| !line.is_empty());
    let commands = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let help_of = |command: &str| bench.call(&["help", command]).stdout;
    let all_help = commands.map(help_of).collect::<String>() + &overview;
    let (pages, mut wrong) = (Page::all(), Vec::new());
    // A flag that the manual shows after another program's name is that program's.
    let lines = pages.iter().flat_map(|page| page.spans().map(String::from).chain(page.commands(&["sh", "yaml"])));
    let foreign: Vec<_> = lines.filter(|line| !is_flag(line) && tracer_arguments(line).is_none()).collect();
    let known: BTreeSet<_> = foreign.iter().chain([&all_help]).flat_map(|text| flags(text)).collect();
    for (page, span) in pages.iter().flat_map(|page| page.spans().map(move |span| (page, span))) {
        let is_right = match tracer_arguments(span) {
            // A quoted message, such as `tracer runs only on Linux`.
            Some(arguments) if flags(arguments).next().is_none() && arguments.split(' ').count() > 3 => true,
            Some(arguments) => {
                let help = help_of(arguments.split(' ').next().unwrap());
                !help.is_empty() && flags(arguments).all(|flag| flags(&help).any(|known| known == flag))
            }
            None => flags(span)
                .next()
                .is_none_or(|flag| !is_flag(span) || known.contains(flag) || FOREIGN_FLAGS.contains(&flag)),
        };
        wrong.extend((!is_right).then(|| format!("{}: {span}", page.path.display())));
    }
    assert!(wrong.is_empty(), "tracer does not have these; add another program's to FOREIGN_FLAGS: {wrong:#?}");
}

fn every_budget_is_read(bench: &Bench) {
    let (page, report) = (Page::read("docs/gate.md"), format!("{REPOSITORY}/tests/fixtures/version-1.tracer"));
    let budgets: Vec<_> = page.blocks("toml").collect();
    assert!(!budgets.is_empty());
    for budget in budgets {
        bench.write("budget.toml", budget);
        bench.write("baseline.toml", include_str!("fixtures/version-1-baseline.toml"));
        let run = bench.call(&["gate", "--from", &report, "--budget", "budget.toml"]);
        assert!(run.stderr.contains("tracer: the gate "), "{}", run.stderr);
    }
}

/// Runs the page's commands that need nothing but tracer and the test's files, in their order. Returns how many.
fn run_examples(bench: &Bench, page: &Page) -> usize {
    let can_run = |line: &&String| {
        let line = line.trim_start_matches("sudo ").trim_start_matches("env \"PATH=$PATH\" ");
        let words: Vec<_> = line.trim_start_matches("target/release/").split(' ').collect();
        match words[..] {
            ["head" | "gcc", ..] | ["tracer", "report" | "diff" | "explain" | "schema", ..] => true,
            ["tracer", "run" | "gate" | "fit", ..] => {
                line.split_once(" -- ").is_some_and(|(_, job)| JOBS.iter().any(|known| job.starts_with(known)))
            }
            _ => false,
        }
    };
    let path = format!("{}:{}", bench.path("").display(), std::env::var("PATH").unwrap());
    let lines = page.commands(&["sh"]);
    let run = |line: &&String| {
        let script = line.trim_start_matches("sudo ");
        let run = Started::new(bench.command("sh").args(["-c", script]).env("PATH", &path)).finish();
        let status = if line.ends_with("# is killed") { 137 } else { 0 };
        assert_eq!(run.status, status, "{}: {line}\n{}", page.path.display(), run.stderr);
    };
    lines.iter().filter(can_run).inspect(run).count()
}

fn the_examples_run(bench: &Bench) {
    bench.build("job");
    bench.write("job.py", "rows = [str(number) for number in range(100_000)]\n");
    bench.write("Makefile", "all:\n\t./job\n");
    bench.write("memory.toml", "[limits]\npeak_footprint = \"512 MiB\"\n");
    std::fs::create_dir_all(bench.path("target/release")).unwrap();
    std::fs::create_dir(bench.path("build")).unwrap();
    let python = bench.tool("python3", &["-c", "import sys; print(sys.executable, end='')"]);
    let docs = format!("{REPOSITORY}/docs");
    for (name, target) in
        [("tests", "job"), ("python", &python), ("docs", &docs), ("target/release/tracer", "../../tracer")]
    {
        symlink(target, bench.path(name)).unwrap();
    }
    bench.run(&["--record", "before.tracer"], &["./job"]);
    for name in ["after.tracer", "main.tracer", "job.tracer"] {
        std::fs::copy(bench.path("before.tracer"), bench.path(name)).unwrap();
    }
    let pages = Page::all().into_iter().filter(|page| !page.path.ends_with("memory.md"));
    let ran: usize = pages.map(|page| run_examples(bench, &page)).sum();
    assert!(ran >= 12, "only {ran} examples were run");
}

fn the_four_sizes_are_as_stated(bench: &Bench) {
    let page = Page::read("docs/memory.md");
    bench.write("four.c", page.blocks("c").next().unwrap());
    assert_eq!(run_examples(bench, &page), 5);
    let _data = Cached::new(&bench.path("data"));
    let run = bench.run(&[], &["./four"]);
    for metric in ["peak_virtual", "peak_heap", "peak_rss", "peak_footprint"] {
        let row = page.prose.lines().find_map(|line| line.strip_prefix(&format!("| `{metric}` | "))).unwrap();
        let (number, unit) = row.split_once(' ').unwrap();
        let stated = number.parse::<f64>().unwrap() * if unit.starts_with("GiB") { 1024.0 } else { 1.0 };
        run.mib(metric, stated * 0.96..=stated * 1.04);
    }
}
