//! Resident memory: what is counted, and as which kind.

use crate::support::*;

pub const SWAP: Need = Need::Machine("swap", || meminfo("SwapFree:") >= 128 * KIB);

pub fn tests() -> Vec<Test> {
    tests![
        [Need::AnyBackend] a_spike_is_seen_and_peaks_at_different_times_do_not_add, file_pages_are_anonymous_only_once_written,
            a_tmpfs_file_is_shared_and_dev_zero_is_anonymous, untouched_memory_is_only_virtual;
        [Need::Root] anonymous_memory_is_exact_to_the_page_or_labelled;
        [Need::AnyBackend] memory_that_is_given_back_is_told_apart;
        [Need::AnyBackend, Need::Machine("free huge pages", || has_huge_pages_for(64 * MIB))] hugetlb_counts_though_rss_omits_it;
        [Need::Root, Need::Machine("free huge pages", || has_huge_pages_for(64 * MIB))] hugetlb_from_before_an_attach_counts_whoever_touched_it;
        [Need::AnyBackend, SWAP] swapping_does_not_lower_the_footprint;
    ]
}

fn has_huge_pages_for(bytes: u64) -> bool {
    let page = meminfo("Hugepagesize:") << 10;
    page <= bytes / 2 && meminfo("HugePages_Free:") * page >= bytes
}

pub fn meminfo(field: &str) -> u64 {
    let text = std::fs::read_to_string("/proc/meminfo").unwrap();
    text.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse().ok()).unwrap_or(0)
}

fn a_spike_is_seen_and_peaks_at_different_times_do_not_add(bench: &Bench) {
    let _data = bench.cached_data(160);
    let run = bench.case("spike", &[]);
    run.mib("peak_anon", 127.7..=129.0)
        .mib("peak_file", 160.0 - file_lag(bench)..=163.0)
        .mib("peak_rss", 160.0 - file_lag(bench)..=164.0)
        .mib("peak_footprint", 127.7..=130.0);
    let at = |metric: &str| run.report["metrics"][metric]["at_ns"].as_u64().unwrap();
    assert!(0 < at("peak_anon") && at("peak_anon") < at("peak_file") && at("peak_file") <= run.value("wall_time"));
    assert_mib(
        "anonymous memory at peak_rss",
        run.report["at_peak"]["peak_rss"]["anon_bytes"].as_u64().unwrap(),
        0.0..=1.0,
    );
}

fn anonymous_memory_is_exact_to_the_page_or_labelled(bench: &Bench) {
    let run = bench.run(&["--no-heap"], &[&bench.build_with("own_count.c", &["-Wl,-z,now"])]);
    let counted = run.stdout.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() * KIB;
    if has_exact_counters() {
        run.exactly("peak_anon", counted);
    } else {
        assert_eq!(run.quality("peak_anon"), "approximate");
        assert_mib("the lag of four threads", run.value("peak_anon").abs_diff(counted), 0.0..=0.05);
    }
}

fn file_pages_are_anonymous_only_once_written(bench: &Bench) {
    let _data = bench.cached_data(96);
    let run = bench.case("map_file", &["data", "96", "0"]);
    run.mib("peak_file", 96.0 - file_lag(bench)..=99.0)
        .mib("peak_virtual_file", 96.0..=100.0)
        .mib("peak_footprint", 0.01..=2.0);
    let largest = &run.report["mappings"][0];
    assert_eq!((largest["name"].as_str(), &largest["file_backed"]), (bench.path("data").to_str(), &true.into()));
    assert_eq!(largest["peak_mapped_bytes"], 96 * MIB);
    bench.case("map_file", &["data", "96", "24"]).mib("peak_anon", 23.7..=25.0);
}

fn a_tmpfs_file_is_shared_and_dev_zero_is_anonymous(bench: &Bench) {
    let file = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
    std::fs::write(&file, vec![1; 16 * MIB as usize]).unwrap();
    bench.tool("chmod", &["a+r", file.path().to_str().unwrap()]);
    let run = bench.case("map_file", &[file.path().to_str().unwrap(), "16", "0"]);
    let least = 16.0 - file_lag(bench);
    run.mib("peak_shmem", least..=16.0).mib("peak_file", 0.1..=3.0).mib("peak_footprint", least..=17.0);
    let run = bench.case("map_file", &["/dev/zero", "16", "16"]);
    run.mib("peak_anon", 15.7..=17.0).mib("peak_virtual_anon", 16.0..=17.0).mib("peak_virtual_file", 0.1..=4.0);
}

fn untouched_memory_is_only_virtual(bench: &Bench) {
    let run = bench.case("sparse", &[]);
    run.mib("peak_anon", 15.7..=17.0).mib("peak_virtual_anon", 1048.0..=1049.0).mib("peak_virtual", 9216.0..=9222.0);
}

fn memory_that_is_given_back_is_told_apart(bench: &Bench) {
    let run = bench.case("give_back", &[]);
    run.mib("peak_anon", 127.7..=129.0);
    assert_mib("anonymous memory at the end", run.report["at_end"]["anon_bytes"].as_u64().unwrap(), 63.7..=65.0);
    let lazily_freed = run.report["at_end"]["lazily_freed_bytes"].as_u64().unwrap();
    assert!(lazily_freed == 64 * MIB && run.warns("64.0 MiB was lazily freed"), "{}", run.stderr);
}

fn hugetlb_counts_though_rss_omits_it(bench: &Bench) {
    let run = bench.case("hugetlb", &[]);
    run.mib("peak_footprint", 64.0..=65.0).mib("peak_rss", 0.1..=4.0);
    assert_eq!(run.report["at_peak"]["peak_footprint"]["hugetlb_bytes"], 64 * MIB);
    assert!(run.stderr.contains("[huge pages]"));
}

fn hugetlb_from_before_an_attach_counts_whoever_touched_it(bench: &Bench) {
    let mut server = Started::new(&mut bench.command(bench.build("huge_buffers")));
    server.hear("ready");
    let attach = ["attach", "--pid", &server.pid().to_string(), "--duration=1ms", "--json=report.json"];
    let run = bench.report(Started::new(&mut bench.tracer(&attach)), 0);
    assert_eq!(run.mib("peak_footprint", 32.0..=33.0).quality("peak_footprint"), "approximate");
}

fn swapping_does_not_lower_the_footprint(bench: &Bench) {
    bench.case("swapped", &[]).mib("peak_footprint", 95.5..=98.0).mib("peak_swap", 32.0..=64.3);
}
