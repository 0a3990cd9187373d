//! `tracer inspect`, against what each allocator says of itself.

use std::process::Command;

use serde_json::Value;

use crate::support::*;

const SWAP: Need =
    Need::Machine("swap", || std::fs::read_to_string("/proc/swaps").is_ok_and(|list| list.lines().count() > 1));
const FEW_CPUS: Need = Need::Machine("at most 4 CPUs", || online_cpus() <= 4);

pub fn tests() -> Vec<Test> {
    tests![
        [ATTACH_ALLOWED] glibc_is_read_as_mallinfo_counts_and_as_trim_returns, arenas_stacks_and_thread_caches_are_found,
            a_forged_heap_is_approximate_within_its_bound, a_busy_heap_adds_up, a_cut_list_is_in_doubt,
            aligned_blocks_and_a_shared_break_are_exact, free_ends_of_arenas_get_their_own_remedy, no_page_is_copied_or_made_resident,
            classes_are_named_however_they_are_built, a_baseline_shows_what_grew, the_stored_version_opens;
        [ATTACH_ALLOWED, FEW_CPUS] it_makes_way_unless_it_is_hurried;
        [ATTACH_ALLOWED, SWAP] a_swapped_page_stays_there;
        [ATTACH_ALLOWED, Need::Installed(JEMALLOC)] jemalloc_is_read_as_its_statistics_count;
        [ATTACH_ALLOWED, Need::Installed(*MIMALLOC), Need::Installed(TCMALLOC)] another_allocator_is_named;
        [ATTACH_ALLOWED, Need::Installed("python3")] only_names_leave_and_they_stay_text;
        [ATTACH_ALLOWED, Need::Installed("python3.10"), Need::Installed("python3.11"), Need::Installed("python3.12"),
            Need::Installed("python3.13"), Need::Installed("python3.14")] each_python_is_read_as_it_counts_itself;
        [Need::Root] another_users_process_is_refused_with_the_fix, a_process_in_other_namespaces_is_read;
        [Need::AnyBackend, ATTACH_ALLOWED] attach_divides_what_was_there_before;
    ]
}

/// A process that has said "ready", and the numbers after that word.
fn ready(command: &mut Command) -> (Started, Vec<u64>) {
    let mut target = Started::new(command);
    let numbers = target.hear("ready").split_whitespace().filter_map(|word| word.parse().ok()).collect();
    (target, numbers)
}

fn bloated(bench: &Bench, arguments: &[&str]) -> (Started, Vec<u64>) {
    ready(bench.command(bench.build("bloat")).args(arguments))
}

struct Found {
    /// The process with the most memory.
    process: Value,
    run: Run,
}

/// It hurries, since other tests keep the CPUs busy.
fn inspect(bench: &Bench, target: &Started, flags: &[&str]) -> Found {
    let mut tracer = bench.tracer(&["inspect", "--hurry", "--pid", &target.pid().to_string(), "--json", "report.json"]);
    let run = bench.report(Started::new(tracer.args(flags)), 0);
    for process in run.processes() {
        let sum: u64 = process["parts"].as_object().unwrap().values().map(|bytes| bytes.as_u64().unwrap()).sum();
        assert_eq!(process["anonymous_bytes"], sum);
    }
    Found { process: run.processes().iter().max_by_key(|it| it["anonymous_bytes"].as_u64()).unwrap().clone(), run }
}

impl Found {
    fn number(&self, pointer: &str) -> u64 {
        self.process.pointer(pointer).and_then(Value::as_u64).unwrap_or_else(|| panic!("{pointer} in {}", self.process))
    }

    #[track_caller]
    fn part(&self, name: &str, range: std::ops::RangeInclusive<f64>) -> &Self {
        assert_mib(name, self.number(&format!("/parts/{name}")), range);
        self
    }

    #[track_caller]
    fn is_near(&self, bytes: u64, expected: u64) -> &Self {
        assert!(bytes.abs_diff(expected) <= expected / 100, "{bytes} is not {expected}: {}", self.run.stdout);
        self
    }

    #[track_caller]
    fn has_allocated(&self, heap: usize, expected: u64) -> &Self {
        self.is_near(
            ["allocated", "cached"].iter().map(|kind| self.number(&format!("/heaps/{heap}/{kind}_bytes"))).sum(),
            expected,
        )
    }

    /// An older kernel does not tell the zero page from a real one.
    #[track_caller]
    fn is_exact(&self) {
        let is_excused = !has_page_scan() && self.process["reason"] == "the kernel counts its pages differently";
        assert!(self.process["quality"] == "exact" || is_excused, "{}", self.run.stdout);
    }

    fn instances(&self, name: &str) -> u64 {
        let row = self.process["types"].as_array().unwrap().iter().find(|row| row["name"] == name);
        row.map_or(0, |row| row["count"].as_u64().unwrap())
    }

    #[track_caller]
    fn says(&self, text: &str) -> &Self {
        assert!(self.run.stdout.contains(text), "{}", self.run.stdout);
        self
    }
}

fn glibc_is_read_as_mallinfo_counts_and_as_trim_returns(bench: &Bench) {
    let (mut target, own) = bloated(bench, &["mixed"]);
    let found = inspect(bench, &target, &[]);
    found
        .part("heap_used", 21.0..=21.1)
        .part("heap_free", 26.0..=44.0)
        .part("program_data", 2.0..=2.2)
        .part("other", 3.0..=3.1);
    found.has_allocated(0, own[0]).says("is only held").says("malloc_trim(0) would return");
    assert_eq!((&found.process["allocator"], found.number("/sizes/1/up_to_bytes")), (&"glibc".into(), 64 * KIB));
    target.say("t");
    found.is_near(
        found.number("/heaps/0/returnable_bytes"),
        target.hear("trimmed").split_whitespace().last().unwrap().parse().unwrap(),
    );
}

fn arenas_stacks_and_thread_caches_are_found(bench: &Bench) {
    let (target, own) = bloated(bench, &["threads"]);
    let found = inspect(bench, &target, &[]);
    found.part("heap_used", 6.0..=6.05).part("thread_stacks", 3.0..=3.3).part("other", 0.0..=0.1);
    found.has_allocated(0, own[0]).says("spread over 7 arenas").says("MALLOC_ARENA_MAX");
}

fn a_forged_heap_is_approximate_within_its_bound(bench: &Bench) {
    for header in ["0", "0x11", "0x7ffffffffffffff1", "0x10001"] {
        let (target, _) = bloated(bench, &["forged", header]);
        target.suspend();
        let found = inspect(bench, &target, &[]);
        let (error, bound) = (found.number("/parts/heap_used").abs_diff(20_000 * 1008), found.number("/error_bound"));
        assert!(
            found.process["quality"] == "approximate" && error <= bound + KIB && bound < MIB,
            "{}",
            found.run.stdout
        );
    }
}

fn a_cut_list_is_in_doubt(bench: &Bench) {
    let (target, _) = bloated(bench, &["dangling"]);
    let found = inspect(bench, &target, &[]);
    assert!(found.says("in doubt, ").number("/parts/heap_used") <= found.number("/error_bound") + KIB);
}

fn aligned_blocks_and_a_shared_break_are_exact(bench: &Bench) {
    let (target, _) = bloated(bench, &["unusual"]);
    inspect_without_effect(bench, &target).part("heap_used", 20.0..=20.1).part("other", 9.0..=9.1).is_exact();
}

fn free_ends_of_arenas_get_their_own_remedy(bench: &Bench) {
    let (target, _) = bloated(bench, &["ends"]);
    let verdict = inspect(bench, &target, &[]).part("heap_free", 24.0..=25.0).process["verdict"].clone();
    let (name, value) =
        verdict.as_str().unwrap().trim_end_matches('.').rsplit(' ').next().unwrap().split_once('=').unwrap();
    let (target, _) = ready(bench.command("./bloat").arg("ends").env(name, value));
    inspect(bench, &target, &[]).part("heap_free", 0.0..=2.0);
}

fn a_busy_heap_adds_up(bench: &Bench) {
    let (target, _) = bloated(bench, &["busy"]);
    for _ in 0..rounds(10) {
        let found = inspect(bench, &target, &[]);
        // Two threads each keep 4,096 blocks, of 600 bytes on average.
        let used = found.says("it ran while it was read").number("/parts/heap_used");
        assert!(used.abs_diff(5 * MIB) <= 2 * MIB + found.number("/error_bound"), "{}", found.run.stdout);
    }
}

fn online_cpus() -> usize {
    nix::unistd::sysconf(nix::unistd::SysconfVar::_NPROCESSORS_ONLN).unwrap().unwrap() as usize
}

fn it_makes_way_unless_it_is_hurried(bench: &Bench) {
    let (target, _) = bloated(bench, &["crowded", &online_cpus().to_string()]);
    let mut slow = Started::new(&mut bench.tracer(&["inspect", "--pid", &target.pid().to_string()]));
    assert!(slow.hear_on_stderr("every CPU is busy").contains("--hurry"));
    let hurried = inspect(bench, &target, &[]);
    // In an emulator, the walk can run out of time and leave the rest under `other`.
    let heap = hurried.number("/parts/heap_used") + hurried.number("/parts/other");
    assert_eq!((heap / MIB, &*hurried.run.stderr), (256, ""));
}

/// Lines of `smaps_rollup`, in KiB.
fn resident_figures<const N: usize>(target: &Started, names: [&str; N]) -> [u64; N] {
    let all = std::fs::read_to_string(format!("/proc/{}/smaps_rollup", target.pid())).unwrap();
    names.map(|name| {
        all.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok()).unwrap()
    })
}

/// `anonymous` names the line for the anonymous memory. The kernel may take the pages of files at any time.
fn inspect_keeping(bench: &Bench, target: &Started, anonymous: &str) -> Found {
    target.suspend();
    let figures = || resident_figures(target, ["Rss:", anonymous, "Swap:"]);
    let [rss_before, before @ ..] = figures();
    let found = inspect(bench, target, &[]);
    let [rss_after, after @ ..] = figures();
    assert_eq!(after, before);
    assert!(rss_after <= rss_before, "{rss_before} KiB were resident, and now {rss_after} are");
    found
}

fn inspect_without_effect(bench: &Bench, target: &Started) -> Found {
    inspect_keeping(bench, target, "Pss_Anon:")
}

fn no_page_is_copied_or_made_resident(bench: &Bench) {
    let (target, _) = bloated(bench, &["forked"]);
    let found = inspect_keeping(bench, &target, "Anonymous:");
    // Each has the whole heap, and they still share it.
    found.part("heap_used", 31.5..=31.6).says("2 processes have 31.");
}

fn a_swapped_page_stays_there(bench: &Bench) {
    let (target, _) = bloated(bench, &["swapped"]);
    inspect_without_effect(bench, &target)
        .part("heap_used", 23.0..=24.0)
        .says("more in swap")
        .says("is swapped out in part");
}

fn classes_are_named_however_they_are_built(bench: &Bench) {
    for flags in [&["-s"][..], &["-s", "-fno-pie", "-no-pie"], &["-s", "-static"], &["-fno-rtti"]] {
        let (target, _) = ready(&mut bench.command(bench.build_with("classes.cpp", flags)));
        let found = inspect_without_effect(bench, &target);
        assert_eq!(
            ["app::Session", "app::Box<int>", "app::Plain"].map(|name| found.instances(name)),
            [4000, 2000, 4000],
            "{flags:?}"
        );
        found.is_exact();
    }
}

fn jemalloc_is_read_as_its_statistics_count(bench: &Bench) {
    let program = bench.build("bloat");
    for (case, used, other) in [("mixed", 21.0..=21.3, 3.0..=3.2), ("threads", 6.0..=6.6, 0.0..=0.2)] {
        let (target, own) = ready(
            bench.command(&program).arg(case).env("LD_PRELOAD", JEMALLOC).env("MALLOC_CONF", "dirty_decay_ms:-1"),
        );
        let found = inspect(bench, &target, &[]);
        found.has_allocated(0, own[0]).part("heap_used", used).part("other", other).says("purging");
        assert_eq!(found.process["allocator"], "jemalloc");
    }
}

fn another_allocator_is_named(bench: &Bench) {
    let program = bench.build("bloat");
    for (library, name) in [(*MIMALLOC, "mimalloc"), (TCMALLOC, "tcmalloc")] {
        let (target, _) = ready(bench.command(&program).arg("live").env("LD_PRELOAD", library));
        let found = inspect(bench, &target, &[]);
        found.part("heap_used", 0.0..=0.1).part("other", 31.0..=45.0).says(&format!("is memory of {name}"));
        assert_eq!(found.process["allocator"], name);
    }
}

fn instances(bench: &Bench, python: &str, flags: &[&str]) -> (Started, Vec<u64>) {
    bench.write("instances.py", include_str!("programs/instances.py"));
    ready(bench.command(python).args(flags).arg("instances.py"))
}

fn each_python_is_read_as_it_counts_itself(bench: &Bench) {
    for (minor, flags) in (10..=14).map(|minor| (minor, &[][..])).chain([(13, &["-X", "dev"][..])]) {
        let (target, own) = instances(bench, &format!("python3.{minor}"), flags);
        let found = inspect(bench, &target, &[]);
        assert_eq!([found.instances("Order"), found.instances("Point")], [own[0], 5000], "3.{minor}");
        found.has_allocated(1, own[1]).says("of type bytes");
    }
}

fn only_names_leave_and_they_stay_text(bench: &Bench) {
    let (target, _) = instances(bench, "python3", &[]);
    let found = inspect(bench, &target, &["--html", "page.html"]);
    let page = bench.read("page.html");
    assert!(
        page.contains("&lt;img src=x&gt;")
            && !page.contains("<img")
            && !found.says("<img src=x>").run.stdout.contains('\x1b')
    );
    assert!([page, bench.read("report.json"), found.run.stdout].iter().all(|text| !text.contains("secret")));
}

fn a_baseline_shows_what_grew(bench: &Bench) {
    let (mut target, _) = bloated(bench, &["live"]);
    inspect(bench, &target, &[]).says("is live").says("tracer attach --pid");
    bench.write("before.json", format!("\u{feff}{}", bench.read("report.json").replace('\n', "\r\n")));
    target.say("g");
    target.hear("ready");
    let found = inspect(bench, &target, &["--baseline", "before.json"]);
    let grown = &found.says("+1,000  5,120 B").run.report["growth"]["sizes"][0];
    assert_eq!([&grown["name"], &grown["after"]["count"]], [5120, 1000]);
    bench.write("other.json", include_str!("fixtures/version-1.json"));
    let pid = target.pid().to_string();
    for (flags, cause) in
        [(["other.json", "new.json"], "no inspection"), (["before.json", "before.json"], "would replace the input")]
    {
        let refused = bench.call(&["inspect", "--pid", &pid, "--baseline", flags[0], "--json", flags[1]]);
        assert!(refused.status == 2 && refused.stderr.contains(cause), "{}", refused.stderr);
    }
}

fn the_stored_version_opens(bench: &Bench) {
    let (target, _) = bloated(bench, &["live"]);
    bench.write("old.json", include_str!("fixtures/version-1-inspection.json"));
    let found = inspect(bench, &target, &["--baseline", "old.json"]);
    let types =
        found.says("the baseline is of classes, and this is bloat").run.report["growth"]["types"].as_array().unwrap();
    assert_eq!([&types[2]["name"], &types[2]["before"]["count"]], [&Value::from("app::Session"), &4000.into()]);
}

fn another_users_process_is_refused_with_the_fix(bench: &Bench) {
    let (target, _) = bloated(bench, &["live"]);
    let refused = Started::unprivileged(&mut bench.tracer(&["inspect", "--pid", &target.pid().to_string()])).finish();
    assert!(refused.status == 125 && refused.stderr.contains("use sudo"), "{}", refused.stderr);
    let mut own = Started::unprivileged(bench.command("./bloat").arg("live"));
    own.hear("ready");
    let done = Started::unprivileged(&mut bench.tracer(&["inspect", "--pid", &own.pid().to_string()])).finish();
    assert!(done.status == 0 && done.stdout.contains("32,76"), "{}{}", done.stdout, done.stderr);
}

fn a_process_in_other_namespaces_is_read(bench: &Bench) {
    let program = bench.build_with("classes.cpp", &["-s", "-static"]);
    let (target, _) =
        ready(bench.command("unshare").args(["--pid", "--fork", "--kill-child", "--mount", "--root=.", &program]));
    std::fs::remove_file(bench.path(&program)).unwrap();
    let found = inspect(bench, &target, &[]);
    assert_eq!(found.instances("app::Session"), 4000, "{}", found.run.stdout);
}

fn attach_divides_what_was_there_before(bench: &Bench) {
    let (target, _) = ready(&mut bench.command(bench.build_with("classes.cpp", &[])));
    let outputs =
        ["--json", "report.json", "--folded", "stacks.folded", "--metric", "peak_footprint", "--record", "run.tracer"];
    let mut tracer = bench.tracer(&["attach", "--inspect", "--duration", "100ms", "--pid", &target.pid().to_string()]);
    let run = bench.report(Started::new(tracer.args(outputs)), 0);
    let at_a_moment = bench
        .tool("./tracer", &["report", "run.tracer", "--at", "50ms", "--metric", "peak_footprint", "--folded", "-"]);
    for flame in [bench.read("stacks.folded"), at_a_moment].map(|text| Flame::parse(&text)) {
        flame
            .mib(&["[before attach]", "[live app::Session]"], 3.8..=4.0)
            .mib(&["[before attach]", "[free space]"], 2.3..=2.8);
    }
    assert_eq!(Flame::parse(&bench.read("stacks.folded")).under(&[]), run.value("peak_footprint"));
    assert!(
        run.warns("[before attach] is divided") && run.report["inspection"]["processes"][0]["allocator"] == "glibc"
    );
}
