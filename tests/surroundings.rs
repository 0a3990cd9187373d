//! What differs from one distribution or sandbox to the next: name services, seccomp filters and shadow stacks.

use crate::support::*;

pub fn tests() -> Vec<Test> {
    tests![
        [Need::Root] a_filtered_process_is_probed_where_that_is_safe, openat2_is_not_needed;
        [Need::Root, Need::Machine("x86-64", || IS_X86)] a_shadow_stack_gets_no_probe_on_a_call;
        [Need::Root, Need::Installed("unshare")] the_caller_may_come_from_a_directory;
        [] the_lag_of_counters_is_found_by_trying;
    ]
}

fn a_filtered_process_is_probed_where_that_is_safe(bench: &Bench) {
    bench.run(&[], &[&bench.build("filtered"), &bench.build("hold"), "20"]).exactly("peak_heap", 20 * MIB);
}

/// The tunable is enough, whether or not this processor has shadow stacks.
fn a_shadow_stack_gets_no_probe_on_a_call(bench: &Bench) {
    let (program, hold) = (bench.build("first_call"), bench.build("hold"));
    let run = |tunables: &str, flags: &[&str], command: &[&str]| {
        bench.report(Started::new(bench.runner(flags, command).env("GLIBC_TUNABLES", tunables)), 0)
    };
    run("glibc.cpu.hwcaps=-SHSTK", &["--alloc-fn", "take"], &[&program]).exactly("heap_allocated", 1000);
    let shielded = run("glibc.cpu.hwcaps=SHSTK", &["--alloc-fn", "take"], &[&program]);
    let heap = &shielded.report["metrics"]["heap_allocated"];
    assert!(heap["quality"] == "incomplete" && heap["value"] == 0 && heap.to_string().contains("shadow"), "{heap}");
    let quality = if has_return_call() { "exact" } else { "incomplete" };
    assert_eq!(run("glibc.cpu.hwcaps=SHSTK", &[], &[&hold, "20"]).quality("peak_heap"), quality);
}

/// systemd refuses that call to a unit with `DynamicUser`.
fn openat2_is_not_needed(bench: &Bench) {
    let (sandbox, hold) = (bench.build_with("refuse_ptrace.c", &["-DREFUSED=SYS_openat2"]), bench.build("hold"));
    bench.tool("objcopy", &["--only-keep-debug", "hold", "hold.debug"]);
    bench.tool("objcopy", &["--strip-all", "--add-gnu-debuglink=hold.debug", "hold"]);
    bench.tool(
        &bench.path(&sandbox).display().to_string(),
        &["./tracer", "run", "--folded", "stacks", "--", &hold, "20"],
    );
    assert!(bench.read("stacks").contains("(hold.c:"), "{}", bench.read("stacks"));
    let doctor = Started::new(bench.command(bench.path(&sandbox)).args(["./tracer", "doctor"])).finish();
    assert_eq!(doctor.status, 0, "{}", doctor.stdout);
}

fn the_caller_may_come_from_a_directory(bench: &Bench) {
    bench.build_with("directory.c", &["-shared", "-fPIC"]);
    std::fs::rename(bench.path("directory"), bench.path("libnss_directory.so.2")).unwrap();
    bench.write("nsswitch.conf", "passwd: files directory\ngroup: files directory\n");
    let script = r#"mount --bind nsswitch.conf /etc/nsswitch.conf && export LD_LIBRARY_PATH=$PWD SUDO_UID=4242 &&
        exec ./tracer run --no-heap -- sh -c 'echo $(id -u) $(id -G) $USER $HOME'"#;
    let said = bench.tool("unshare", &["--mount", "sh", "-c", script]);
    assert_eq!(said, "4242 4242 5001 5002 remote /home/far away\n");
}

fn the_lag_of_counters_is_found_by_trying(bench: &Bench) {
    let run = bench.call(&["run", "--verbose", "--backend", "ptrace", "--", "true"]);
    let lag = run.stderr.lines().find_map(|line| line.split_once("counters in /proc: ")).unwrap().1;
    assert_eq!(lag == "ByThread", !has_exact_counters(), "{lag}");
    assert!(lag == "None" || !sums_counters(), "{lag}");
}
