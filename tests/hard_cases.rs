//! Ways in which memory tools are known to go wrong, where no other module has the case.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::support::*;

const OVERLAYFS: Need = Need::Machine("overlayfs", || {
    std::fs::read_to_string("/proc/filesystems").is_ok_and(|kinds| kinds.contains("\toverlay\n"))
});
const NARROW_PROGRAMS: Need = Need::Machine("32-bit programs", || Path::new("/proc/sys/abi/vsyscall32").exists());
/// Only the virtual machine of `cargo xtask vm-test` is set up so.
const SUDO_FOR_NOBODY: Need = Need::Machine("sudo for the user nobody", || {
    std::fs::read_to_string("/etc/sudoers").is_ok_and(|rules| rules.contains("\nnobody ALL=(ALL) NOPASSWD: ALL"))
});

pub fn tests() -> Vec<Test> {
    tests![
        [Need::AnyBackend] a_wrapper_scripts_program_is_measured, a_reused_address_space_carries_nothing_over,
            invalid_utf_8_is_text_in_every_format;
        [Need::Root] a_program_in_another_root_is_probed_in_its_own_libc, brief_programs_keep_their_names,
            a_disk_that_fills_costs_only_its_outputs;
        [Need::Root, OVERLAYFS] overlayfs_files_are_probed_and_named;
        [Need::AnyBackend, NARROW_PROGRAMS] a_32_bit_program_is_right_or_labelled;
        [Need::Root, Need::Installed("javac")] the_jvms_heap_is_counted_and_explained;
        [Need::Root, Need::Installed("chromium"), Need::Installed("node")] a_hundred_thousand_stacks_stay_usable;
        [Need::Root, SUDO_FOR_NOBODY] through_real_sudo_the_caller_runs_the_command;
    ]
}

fn a_wrapper_scripts_program_is_measured(bench: &Bench) {
    let program = bench.build("hold");
    bench.write("outer", "#!/usr/bin/env sh\n./inner \"$@\"\nexit $?\n");
    bench.write("inner", format!("#!/bin/sh\nexec {program} \"$@\"\n"));
    // A copy, because a file that this process has written could fail to run with ETXTBSY.
    bench.tool("sh", &["-c", "for name in outer inner; do install $name copy && mv copy $name; done"]);
    let (flame, run) = bench.flame("peak_anon", &[], &["./outer", "30"]);
    run.mib("peak_footprint", 29.7..=32.0);
    flame.mib(&["main", "hold"], 29.7..=30.1);
}

fn a_reused_address_space_carries_nothing_over(bench: &Bench) {
    let run = bench.case("successors", &[]);
    assert_eq!(run.mib("peak_footprint", 7.7..=9.0).processes().len(), 41);
    for (child, own) in run.processes()[1..].iter().zip([8.0, 1.0].into_iter().cycle()) {
        assert_mib("a child's peak", child["metrics"]["peak_anon"]["value"].as_u64().unwrap(), own - 0.3..=own + 0.5);
    }
}

fn invalid_utf_8_is_text_in_every_format(bench: &Bench) {
    let [symbol, name] = [&b"hold=h\xffld"[..], b"./=\xfe;\n"].map(OsStr::from_bytes);
    let renamed = Started::new(
        bench.command("objcopy").arg("-g").arg("--redefine-sym").arg(symbol).arg(bench.build("hold")).arg(name),
    );
    assert_eq!(renamed.finish().status, 0);
    let kinds = ["html", "svg", "folded", "massif", "csv"];
    let mut tracer = bench.tracer(&["run", "--json", "report.json"]);
    let run = bench.report(
        Started::new(tracer.args(kinds.map(|kind| format!("--{kind}={kind}"))).arg("--").arg(name).arg("20")),
        0,
    );
    assert!(run.stderr.contains("h\u{fffd}ld") && run.report["command"][0] == "./=\u{fffd};\n", "{}", run.stderr);
    // `read` fails on a file that is not UTF-8.
    let [_, svg, folded, massif, table] = kinds.map(|kind| bench.read(kind));
    assert!(svg.contains("h\u{fffd}ld") && massif.contains("h\u{fffd}ld"));
    Flame::parse(&folded).mib(&["main", "h\u{fffd}ld"], 19.7..=20.1);
    let row = csv::Reader::from_reader(table.as_bytes()).records().next().unwrap().unwrap();
    assert!(
        row.iter().any(|cell| cell.contains('\u{fffd}')) && !row.iter().any(|cell| cell.starts_with('=')),
        "{row:?}"
    );
}

/// Makes the folder `root`, in which `/heap_calls` runs with copies of its libraries at their usual paths.
fn make_root(bench: &Bench) {
    let program = bench.build("heap_calls");
    bench.tool("sh", &["-c", &format!("mkdir root && cp --parents {LOADER} {LIBC} {program} root")]);
}

#[track_caller]
fn assert_heap_calls_are_seen(bench: &Bench, script: &str) {
    let (flame, run) = bench.flame("heap_allocated", &[], &["unshare", "--mount", "sh", "-ec", script]);
    let heap = &run.processes().iter().rfind(|process| process["command"][0] == "/heap_calls").unwrap()["metrics"]["heap_allocated"];
    assert_eq!((&heap["value"], &heap["quality"]), (&51_100.into(), &"exact".into()), "{heap}");
    assert_eq!(flame.under(&["heap_calls", "__libc_start_main", "main"]), 50_400);
}

fn a_program_in_another_root_is_probed_in_its_own_libc(bench: &Bench) {
    make_root(bench);
    assert_heap_calls_are_seen(bench, "exec /usr/sbin/chroot root /heap_calls");
}

fn overlayfs_files_are_probed_and_named(bench: &Bench) {
    make_root(bench);
    // The libraries stay in the lower layer, and the program is copied up.
    let script = "mkdir layers merged; mount -t tmpfs none layers; mkdir layers/upper layers/work
        mount -t overlay none -o lowerdir=root,upperdir=layers/upper,workdir=layers/work merged
        touch merged/heap_calls; exec /usr/sbin/chroot merged /heap_calls";
    assert_heap_calls_are_seen(bench, script);
}

fn brief_programs_keep_their_names(bench: &Bench) {
    let script = format!("for n in $(seq 10); do cp {} brief$n; ./brief$n 1; rm brief$n; done", bench.build("hold"));
    let (flame, _) = bench.flame("heap_allocated", &[], &["sh", "-c", &script]);
    for number in 1..=10 {
        assert_eq!(flame.under(&[&format!("brief{number}"), "main (hold.c:8)", "hold (hold.c:4)"]), MIB);
    }
}

fn a_disk_that_fills_costs_only_its_outputs(bench: &Bench) {
    let script = "mkdir small; mount -t tmpfs -o size=64k none small
        exec ./tracer run --json report.json --record small/run.tracer --html small/run.html \
        -- sh -c 'cat /dev/zero > small/filler; echo ran on'";
    let run = bench.report(Started::new(bench.command("unshare").args(["--mount", "sh", "-ec", script])), 125);
    assert!(run.stdout == "ran on\n" && run.report["exit"]["code"] == 0);
    for file in ["run.tracer", "run.html"] {
        assert!(run.stderr.contains(&format!("could not write small/{file}: No space left")), "{}", run.stderr);
    }
}

fn a_32_bit_program_is_right_or_labelled(bench: &Bench) {
    let program = bench.build_with("narrow.c", &["-m32", "-static", "-nostdlib", "-fno-stack-protector"]);
    let run = bench.report(Started::new(&mut bench.runner(&[], &[&program])), 7);
    assert_eq!(run.quality("peak_virtual_anon"), "incomplete");
    if bench.is_ebpf() {
        assert_eq!(run.quality("peak_heap"), "incomplete");
        run.mib("peak_anon", 23.7..=24.1).mib("peak_footprint", 23.7..=24.3);
    } else {
        // Only the reading at its exit is certain.
        assert_eq!(run.mib("peak_anon", 11.7..=24.1).quality("peak_anon"), "incomplete");
    }
}

fn the_jvms_heap_is_counted_and_explained(bench: &Bench) {
    bench.tool("javac", &["-Xlint:all", "-Werror", "-d", ".", &format!("{REPOSITORY}/tests/programs/Grow.java")]);
    let java = "java -Xmx1g -Xmn256m -XX:+UseSerialGC -XX:-UsePerfData -XX:+PreserveFramePointer -Xcomp \
        -XX:TieredStopAtLevel=1 -XX:CompileCommand=compileonly,Grow::* \
        -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit Grow";
    let (flame, run) = bench.flame("peak_anon", &["--blame", "touch"], &java.split(' ').collect::<Vec<_>>());
    std::fs::remove_file(format!("/tmp/perf-{}.map", run.stdout.lines().last().unwrap())).unwrap();
    run.mib("peak_anon", 128.0..=200.0).mib("peak_heap", 1.0..=40.0);
    let in_main = flame.0.iter().filter(|(frames, _)| frames.iter().any(|frame| frame.contains("Grow.main")));
    assert_mib("Grow.main", in_main.map(|(_, bytes)| bytes).sum(), 120.0..=135.0);
    assert!(run.warns("The JVM has a garbage-collected heap") && run.warns("-Xmx"), "{}", run.stderr);
}

fn a_hundred_thousand_stacks_stay_usable(bench: &Bench) {
    bench.tool("gcc", &["-O2", &format!("{REPOSITORY}/xtask/workloads/many_stacks.c"), "-o", "many_stacks"]);
    let outputs = ["--record=run.tracer", "--html=run.html", "--svg=run.svg"];
    // The first run teaches BPF to unwind the program, so that no stack of the second is guessed.
    let script = format!("./many_stacks 1000; {} 16; cat; exec ./many_stacks 100000", bench.build("hold"));
    let (flame, _) = bench.flame_in_step("peak_heap", &outputs, &["sh", "-c", &script]);
    assert_eq!(flame.0.len(), 100_000);
    // The same stacks pack into 7.7 to 8.1 MiB of recording.
    for (file, most) in [("report.json", 1.0), ("run.svg", 1.0), ("run.html", 4.0), ("run.tracer", 9.0)] {
        assert_mib(file, bench.path(file).metadata().unwrap().len(), 0.001..=most);
    }
    bench.tool("node", &[&format!("{REPOSITORY}/tests/browser/open.mjs"), "run.html"]);
}

fn through_real_sudo_the_caller_runs_the_command(bench: &Bench) {
    let script = format!("id -u; exec {} 20", bench.build("hold"));
    let gate = ["./tracer", "gate", "--max", "peak_heap=21MiB", "--json", "report.json", "--", "sh", "-c", &script];
    let run = Started::unprivileged(bench.command("sudo").args(gate)).finish();
    assert_eq!((run.status, run.stdout), (0, format!("{NOBODY}\n")), "{}", run.stderr);
    assert_eq!(std::os::unix::fs::MetadataExt::uid(&bench.path("report.json").metadata().unwrap()), NOBODY);
}
