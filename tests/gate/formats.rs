//! The verdict's files and annotations.

use serde_json::json;

use super::*;

pub fn tests() -> Vec<Test> {
    tests![
        [] long_names_fit_bencher_and_stay_apart;
        [Need::Root, Need::Installed("python3")] junit_has_a_case_for_each_limit;
        [Need::Root] markdown_and_annotations_keep_names_as_text, benchmark_files_hold_only_whole_figures,
            the_verdict_keeps_its_first_version;
    ]
}

const ODD_NAME: &str = "./<b>|`&\"\n::error::\u{1b}%0A";
const BUDGET: &str = "[limits]\npeak_footprint = \"8M\"\npeak_file = \"1G\"\n\
    [[program]]\nname = \"ld\"\npeak_anon = 1\n[[program]]\nname = \"as\"\noptional = true\npeak_anon = 1\n";

/// One limit is over, one is within, one matches nothing and one is skipped.
fn mixed_verdict(bench: &Bench, flags: &[&str], in_actions: &str) -> Run {
    std::fs::rename(bench.path(&bench.build("indexer")), bench.path(ODD_NAME)).unwrap();
    bench.write("budget.toml", BUDGET);
    let words = [&["gate", "--budget", "budget.toml"], flags, &["--", ODD_NAME, "16", "0", "0"]].concat();
    let run = Started::new(bench.tracer(&words).env("GITHUB_ACTIONS", in_actions)).finish();
    assert_eq!(run.status, 1, "{}", run.stderr);
    run
}

fn junit_has_a_case_for_each_limit(bench: &Bench) {
    let run = mixed_verdict(bench, &["--junit", "junit.xml"], "");
    assert!(!run.stderr.lines().any(|line| line.trim_start().starts_with("::")), "{}", run.stderr);
    let script = "import xml.etree.ElementTree as x; suite = x.parse('junit.xml').find('testsuite')\n\
        print(*map(suite.get, ['tests', 'failures', 'errors', 'skipped']), *(case[0].tag for case in suite))\n\
        print(suite[0][0].text)";
    let parsed = bench.tool("python3", &["-c", script]);
    assert!(parsed.starts_with("4 1 1 1 failure system-out error skipped\n"), "{parsed}");
    assert!(parsed.contains("load_index") && parsed.contains("<b>|`&\"\\n"), "{parsed}");
}

fn markdown_and_annotations_keep_names_as_text(bench: &Bench) {
    let run = mixed_verdict(bench, &["--markdown", "summary.md"], "true");
    let commands: Vec<_> = run.stderr.lines().filter(|line| line.trim_start().starts_with("::")).collect();
    let places: Vec<_> = commands.iter().map(|line| line.split(",title=").next().unwrap()).collect();
    let expected =
        ["::error file=budget.toml,line=2", "::error file=budget.toml,line=6", "::warning file=budget.toml,line=10"];
    assert_eq!(places, expected);
    assert!(commands[0].contains("load_index") && commands[0].contains("%250A"), "{}", commands[0]);
    let page = bench.read("summary.md");
    assert!(page.starts_with("### ❌ The memory gate failed: over a limit\n") && !page.contains('\u{1b}'), "{page}");
    let site = page.lines().find(|line| line.contains("load_index")).unwrap();
    assert!(site.contains("| `` <b>\\|`&") && site.replace("\\|", "").matches('|').count() == 4, "{site}");
}

fn benchmark_files_hold_only_whole_figures(bench: &Bench) {
    bench.run(&["--no-heap"], &["true"]);
    for value in [10, 20, 40] {
        edit(bench, "report.json", &value.to_string(), |report| report["metrics"]["peak_anon"]["value"] = json!(value));
    }
    let files = "--name job --bencher bencher.json --github-benchmark github.json";
    gate(bench, &format!("--from 40 --from 10 --from 20 --max peak_anon=1k --max peak_heap=1k {files}"), 4);
    let bencher = json!({"job": {"peak_anon": {"value": 20, "lower_value": 10, "upper_value": 40}}});
    assert_eq!(json(bench, "bencher.json"), bencher);
    let mut github = json(bench, "github.json");
    github[0].as_object_mut().unwrap().remove("extra");
    assert_eq!(github, json!([{"name": "job: peak_anon", "unit": "bytes", "value": 20, "range": "10 to 40"}]));
}

fn long_names_fit_bencher_and_stay_apart(bench: &Bench) {
    bench.write("old.json", include_str!("../fixtures/version-1.json"));
    let written = |name: &str| {
        gate(bench, &format!("--from old.json --max peak_anon=1T --bencher bencher.json --name {name}"), 0);
        json(bench, "bencher.json").as_object().unwrap().keys().next().unwrap().clone()
    };
    let longest = "é".repeat(512);
    assert_eq!(written(&longest), longest);
    let [first, again, other] = ["a", "a", "b"].map(|middle| written(&format!("<{0}{middle}{0}>", "語".repeat(200))));
    assert!(first.len() <= 1024 && first.starts_with("<語") && first.ends_with("語>"), "{first}");
    assert!(first == again && first != other, "{first}");
}

/// Later versions may add fields, and must keep these.
fn the_verdict_keeps_its_first_version(bench: &Bench) {
    fn holds(found: &Value, kept: &Value) -> bool {
        match kept {
            Value::Object(fields) => {
                fields.iter().all(|(name, kept)| found.get(name).is_some_and(|it| holds(it, kept)))
            }
            Value::Array(items) => items.iter().enumerate().all(|(index, kept)| holds(&found[index], kept)),
            _ => found == kept,
        }
    }
    bench.build("indexer");
    bench.write("budget.toml", "[[function]]\nname = \"load_index\"\npeak_heap = \"1MiB\"\n");
    let run = gate(bench, "--budget budget.toml -- ./indexer 2 0 0", 1);
    assert!(holds(&run.report, &serde_json::from_str(include_str!("verdict-1.json")).unwrap()), "{:#}", run.report);
}
