//! The HTML page. `browser/controls.mjs` works it.

use std::fs::{self, Permissions};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::support::*;

const MARKUP: &str = "</script><img src=x onerror=alert(1)>";
const SECRET: &str = "a comment that is only in the source";

pub fn tests() -> Vec<Test> {
    tests![
        [Need::Root, Need::Installed("node"), Need::Installed("chromium")] each_control_works_in_chromium;
        [Need::Root, Need::Installed("node"), Need::Installed("firefox-esr")] each_control_works_in_firefox;
        [Need::Root, Need::Installed("gcc")] source_is_embedded_only_if_asked_for_and_allowed;
    ]
}

fn each_control_works_in_chromium(bench: &Bench) {
    each_control_works(bench, "chromium");
}

fn each_control_works_in_firefox(bench: &Bench) {
    each_control_works(bench, "firefox");
}

fn each_control_works(bench: &Bench, browser: &str) {
    let _data = bench.cached_data(16);
    bench.run(&["--html=odd.html"], &[&bench.build("odd_names"), "data", "24", MARKUP]);
    let bumps = bench.build("bumps");
    bench.run(&["--record=before.tracer"], &[&bumps, "data", "1"]);
    let flags = ["--record=bumps.tracer", "--html=bumps.html", "--embed-source"];
    let mut report = bench.run(&flags, &[&bumps, "data", "8"]).report;
    report["leaks"] = json!([{
        "bytes_per_second": MIB, "age_ns": 200_000_000_000u64, "grown_bytes": 200 * MIB, "live_bytes": 300 * MIB,
        "blame": "touch", "program": "service", "frames": [MARKUP, "main"],
    }]);
    bench.write("bumps.json", report.to_string());
    bench.write("old.tracer", include_bytes!("fixtures/version-1.tracer"));
    bench.write("service.tracer", include_bytes!("fixtures/version-1-service.tracer"));
    for line in [
        "diff before.tracer bumps.tracer --html diff.html --embed-source",
        "report bumps.tracer --html plain.html",
        "report bumps.tracer --phase load --html phase.html",
        "report bumps.json --html json.html",
        "report old.tracer --html old.html",
        "report service.tracer --html service.html",
    ] {
        bench.tool("./tracer", &Vec::from_iter(line.split(' ')));
    }
    let script = format!("{REPOSITORY}/tests/browser/controls.mjs");
    bench.tool("env", &[&format!("BROWSER={browser}"), "node", &script, MARKUP]);
}

pub fn data_of(page: &str) -> String {
    let packed = page.split_once(r#"octet-stream">"#).unwrap().1.split_once('<').unwrap().0;
    let mut data = String::new();
    flate2::read::GzDecoder::new(&*BASE64_STANDARD.decode(packed).unwrap()).read_to_string(&mut data).unwrap();
    data
}

fn source_is_embedded_only_if_asked_for_and_allowed(bench: &Bench) {
    bench.write("common.h", include_str!("programs/common.h"));
    let source = format!("\u{feff}// {SECRET}\n{}", include_str!("programs/hold.c"));
    bench.write("own.c", source.replace('\n', "\r\n"));
    bench.tool("gcc", &["-O2", "-g", "own.c", "-o", "own"]);
    let page = |flags: &[&str]| {
        let mut tracer = bench.runner(&[&["--html=page.html"], flags].concat(), &["./own", "8"]);
        let run = bench.report(Started::as_if_sudo(&mut tracer), 0);
        (data_of(&bench.read("page.html")), run.stderr)
    };
    assert!(!page(&[]).0.contains(SECRET));
    assert!(page(&["--embed-source"]).0.contains(&format!(r#"["// {SECRET}","#)));
    fs::set_permissions(bench.path("own.c"), Permissions::from_mode(0o600)).unwrap();
    let (data, stderr) = page(&["--embed-source"]);
    assert!(!data.contains(SECRET) && stderr.contains("own.c (Permission denied"), "{stderr}");
    let refused = bench.call(&["run", "--embed-source", "--", "true"]);
    assert!(refused.status != 0 && refused.stderr.contains("--html"), "{}", refused.stderr);
}
