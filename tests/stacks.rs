//! Call stacks. `Bench::flame` checks that they add up to their metric.

use crate::support::*;

pub fn tests() -> Vec<Test> {
    tests![
        [Need::Root] each_metric_blames_its_own_sites, every_way_to_fault_finds_its_site, slack_explains_a_fragmented_heap,
            first_touch_sees_into_a_pool, deep_stacks_pass_through_signal_frames, too_deep_a_stack_is_marked,
            a_return_address_names_its_call, unloaded_and_deleted_libraries_keep_their_names, a_forks_memory_is_inherited,
            a_stripped_program_has_offsets_until_its_debug_file_is_there, endless_stacks_are_folded;
        [Need::Root, Need::Installed("xz")] mini_debug_info_gives_names;
        [Need::AnyBackend] file_pages_are_under_their_mapping_call_in_rss_only;
    ]
}

fn each_metric_blames_its_own_sites(bench: &Bench) {
    let program = bench.build("sites");
    let flame = |metric| bench.flame(metric, &[], &[&program]);
    let (anon, run) = flame("peak_anon");
    anon.mib(&["main", "inlined", "dense"], 31.9..=32.0)
        .mib(&["main", "sparse"], 7.9..=8.1)
        .mib(&["main", "mapped"], 3.7..=4.0);
    anon.mib(&["gone"], 0.0..=0.0).mib(&["[unattributed]"], 0.0..=0.2);
    let sparse = &run.report["top_sites"]["peak_anon"][1];
    assert_eq!((&sparse["frames"][0], &sparse["requested_bytes"]), (&"sparse (sites.c:5)".into(), &(256 * MIB).into()));
    assert!(run.stderr.contains("256.0 MiB  sparse (sites.c:5)"), "{}", run.stderr);
    let cases = [
        ("peak_heap", "sparse", 256 * MIB),
        ("heap_unfreed", "dense", 32 * MIB),
        ("heap_allocated", "gone", 20 * MIB),
        ("heap_allocations", "brief", 100),
        ("heap_temporary", "brief", 100),
        ("peak_virtual_anon", "mapped", 4 * MIB),
    ];
    for (metric, site, expected) in cases {
        assert_eq!(flame(metric).0.under(&["main", site]), expected, "{metric}");
    }
}

fn every_way_to_fault_finds_its_site(bench: &Bench) {
    let (flame, _) = bench.flame("peak_anon", &[], &[&bench.build("ways_to_fault")]);
    for way in [
        "by_system_call",
        "by_populate",
        "by_advice",
        "by_huge_pages",
        "after_discard",
        "after_partial_unmap",
        "after_moving",
    ] {
        flame.mib(&["main", way], 7.6..=8.0);
    }
    flame.mib(&["[thread stacks]"], 3.8..=4.1).mib(&["[unattributed]"], 0.0..=0.5);
}

fn file_pages_are_under_their_mapping_call_in_rss_only(bench: &Bench) {
    let _data = bench.cached_data(48);
    let (program, file) = (bench.build("map_file"), format!("[file {}]", bench.path("data").display()));
    let flame = |metric| bench.flame(metric, &[], &[&program, "data", "48", "8"]).0;
    flame("peak_virtual_file").mib(&["main", "map_file", &file], 48.0..=48.0);
    flame("peak_rss").mib(&["main", "map_file", &file], 39.0..=48.0);
    flame("peak_anon").mib(&["main", "map_file"], 7.7..=8.0).mib(&[&file], 0.0..=0.0);
}

fn slack_explains_a_fragmented_heap(bench: &Bench) {
    let (flame, _) = bench.flame("peak_anon", &[], &[&bench.build("fragments")]);
    flame.mib(&["main", "small"], 1.9..=2.0).mib(&["[allocator slack]"], 61.5..=62.5);
}

fn first_touch_sees_into_a_pool(bench: &Bench) {
    let (flame, run) = bench.flame("peak_anon", &["--no-heap"], &[&bench.build_with("pool.c", &["-static"])]);
    flame.mib(&["main", "light_user"], 15.5..=16.5).mib(&["main", "heavy_user"], 47.5..=48.5);
    assert!(run.stderr.contains("--heap shows what holds it"));
    let (flame, run) = bench.flame("peak_anon", &[], &["./pool"]);
    flame.mib(&["main", "make_pool"], 63.7..=64.0);
    assert!(run.warns("The heap explains little"));
}

fn deep_stacks_pass_through_signal_frames(bench: &Bench) {
    let (flame, run) = bench.flame("heap_allocations", &[], &[&bench.build("deep"), "300"]);
    let chain = |depth| [&["_start", "main", "realigned"][..], &vec!["descend"; depth], &["handler"]].concat();
    assert_eq!((flame.under(&chain(300)), flame.under(&chain(301))), (1000, 0));
    assert_eq!(run.report["unwinding"]["complete"], 1000);
}

fn too_deep_a_stack_is_marked(bench: &Bench) {
    let (flame, run) = bench.flame("heap_allocations", &[], &[&bench.build("deep"), "1100"]);
    assert_eq!(flame.under(&["[cut: too deep]", "descend", "handler"]), 1000);
    assert_eq!(run.report["unwinding"]["cut"]["too deep"], 1000);
}

fn a_return_address_names_its_call(bench: &Bench) {
    let (flame, _) = bench.flame("peak_heap", &[], &[&bench.build("last_call")]);
    assert_eq!(
        flame.under(&["main (last_call.c:11)", "caller (last_call.c:9)", "never_returns (last_call.c:5)"]),
        1000
    );
}

fn unloaded_and_deleted_libraries_keep_their_names(bench: &Bench) {
    for (name, size) in [("first", 1111), ("other", 2222)] {
        bench.build_with(
            "plugin.c",
            &["-shared", "-fPIC", &format!("-DNAME={name}"), &format!("-DSIZE={size}"), "-o", &format!("{name}.so")],
        );
    }
    let (flame, _) = bench.flame("heap_unfreed", &[], &[&bench.build("plugins"), "first", "other"]);
    assert_eq!([flame.under(&["main", "first"]), flame.under(&["main", "other"])], [1111, 2222]);
}

fn a_forks_memory_is_inherited(bench: &Bench) {
    let (flame, _) = bench.flame("peak_anon", &[], &[&bench.build("family"), "copied"]);
    flame.mib(&["[inherited]"], 198.0..=202.0).mib(&["main"], 39.7..=40.0);
}

fn innermost_frame(bench: &Bench) -> String {
    bench.flame("peak_heap", &[], &["./hold", "1"]).0.0[0].0.last().unwrap().clone()
}

fn a_stripped_program_has_offsets_until_its_debug_file_is_there(bench: &Bench) {
    bench.build_with("hold.c", &["-Wl,--build-id=0xfeedface"]);
    bench.tool("objcopy", &["--only-keep-debug", "hold", "hold.debug"]);
    bench.tool("objcopy", &["--strip-all", "--add-gnu-debuglink=hold.debug", "hold"]);
    assert_eq!(innermost_frame(bench), "hold (hold.c:4)");
    bench.tool("mv", &["hold.debug", "elsewhere"]);
    let frame = innermost_frame(bench);
    let offset = frame
        .strip_prefix("hold+")
        .and_then(|rest| rest.strip_suffix(" [feedface]"))
        .unwrap_or_else(|| panic!("{frame}"));
    assert!(bench.tool("addr2line", &["-e", "elsewhere", offset]).contains("hold.c:4"));
}

fn mini_debug_info_gives_names(bench: &Bench) {
    bench.build("hold");
    bench.tool("objcopy", &["--strip-debug", "hold", "mini"]);
    bench.tool("xz", &["mini"]);
    bench.tool("objcopy", &["--strip-all", "--add-section", ".gnu_debugdata=mini.xz", "hold"]);
    assert_eq!(innermost_frame(bench), "hold");
}

fn endless_stacks_are_folded(bench: &Bench) {
    let run = bench.run_in_step(&[ROOMY_BUFFER], &[&bench.build("random_stacks"), "60000"]);
    assert!(run.exactly("heap_allocations", 60_000).warns("more distinct stacks than tracer keeps"), "{}", run.stderr);
    // The frames that are kept hold some 54,000 of these stacks.
    let folded = run.report["unwinding"]["cut"]["too many stacks"].as_u64().unwrap();
    assert!((3000..9000).contains(&folded), "{}", run.report["unwinding"]);
}
