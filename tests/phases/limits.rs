//! The gate on phases.

use crate::gate::{cause, gate, says};
use crate::support::*;

pub fn tests() -> Vec<Test> {
    tests![[Need::AnyBackend] a_rule_holds_for_each_phase_that_it_matches, a_declared_limit_is_enforced, a_baseline_compares_each_by_name]
}

fn a_rule_holds_for_each_phase_that_it_matches(bench: &Bench) {
    bench.build("stages");
    let over = gate(bench, "--max-phase *=30MiB --record run.tracer --junit junit.xml -- ./stages", 1);
    let findings = over.report["checks"].as_array().unwrap().iter().map(|check| check["finding"] == "over");
    assert_eq!(Vec::from_iter(findings), [true, false, false]);
    assert!(cause(&over, "site")["frames"].to_string().contains("load (stages.c"));
    assert!(bench.read("junit.xml").contains(r#"name="growth_footprint of phase load""#));
    gate(bench, "--max-phase publish=20MiB --max-phase load:retained_footprint=1MiB --from run.tracer", 0);
    says(&gate(bench, "--max-phase lood=1GiB --from run.tracer", 4), "did you mean load?");
    bench.write("budget.toml", "[[phase]]\nname = 'index'\nretained_footprint = '20 MiB'\n");
    assert_eq!(gate(bench, "--budget budget.toml --from run.tracer", 1).report["checks"][0]["written_at"]["line"], 3);
    says(&gate(bench, "--max growth_footprint=1GiB --from run.tracer", 2), "use --max-phase");
    says(&gate(bench, "--max-phase step*=1GiB -- ./stages 40", 0), "35 more limits on phases pass");
}

fn a_declared_limit_is_enforced(bench: &Bench) {
    bench.build("stages");
    says(&gate(bench, "--declared-limits --json run.json -- ./stages declared", 1), "30.0 MiB");
    gate(bench, "--from run.json", 1);
    gate(bench, "--max peak_footprint=1GiB --from run.json", 1);
    says(&gate(bench, "--declared-limits -- ./stages", 0), "nothing was checked");
    says(&gate(bench, "--declared-limits -- true", 4), "no phase was marked");
}

fn a_baseline_compares_each_by_name(bench: &Bench) {
    bench.build("stages");
    for file in ["short.toml", "whole.json"] {
        gate(bench, &format!("--baseline {file} --update-baseline -- ./stages"), 0);
        let same = gate(bench, &format!("--baseline {file} --record run.tracer -- ./stages"), 0);
        assert_eq!(same.report["checks"].as_array().unwrap().len(), 4);
        says(
            &gate(bench, &format!("--baseline {file} -- ./stages tangle"), 4),
            "In the baseline, but not run: phase index",
        );
    }
    bench.write("short.toml", bench.read("short.toml").replace(r#""publish" = "1"#, r#""publish" = ""#));
    let over = gate(bench, "--baseline short.toml --from run.tracer", 1);
    says(&over, "What grew in growth_footprint of phase publish");
    says(&over, "publish (stages.c");
    gate(bench, "--baseline short.toml --compare peak_footprint --from run.tracer", 0);
}
