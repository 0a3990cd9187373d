//! A pod on a real node, with containerd.

use serde_json::Value;

use super::{GUEST, PAGE, figure, image, recipe, shell, start};
use crate::examples::pages::Page;
use crate::support::*;

pub fn tests() -> Vec<Test> {
    tests![[GUEST, Need::Installed("kubelet")] a_pod_is_seen_from_a_debug_container_and_from_its_node]
}

fn a_pod_is_seen_from_a_debug_container_and_from_its_node(bench: &Bench) {
    bench.build("service");
    bench.tool("sh", &[&format!("{REPOSITORY}/tests/recipes/cluster.sh")]);

    let id = shell(bench, "kubectl get pod app --output 'jsonpath={.status.containerStatuses[0].containerID}'");
    let line = recipe("--container NAME --duration", &[("NAME", &id), ("1m", "1s")]);
    let summary = start(bench, &line).finish().stderr;
    // This is where the server behind `kubectl top` has its figure from.
    let stats: Value =
        serde_json::from_str(&shell(bench, "kubectl get --raw /api/v1/nodes/node/proxy/stats/summary")).unwrap();
    let shown = stats["pods"][0]["containers"][0]["memory"]["workingSetBytes"].as_f64().unwrap() / MIB as f64;
    println!("{summary}the kubelet's working set: {shown:.1} MiB");
    assert_mib("the working set", figure(&summary, "Working set"), shown - 0.5..=shown + 0.5);

    bench.write("tracer.yaml", Page::read(PAGE).blocks("yaml").next().unwrap());
    let line = recipe("kubectl debug", &[("POD", "app"), ("CONTAINER", "main"), ("TRACER_IMAGE", &image())]);
    bench.write("debug.sh", format!("stty rows 40 columns 150; {line}"));
    let mut debug = start(bench, "script --quiet --return --command 'sh debug.sh' /dev/null");
    debug.hear_bytes("attach]");
    debug.say("q");
    let summary = debug.finish().stdout;
    println!("{}", &summary[summary.rfind("Needs").unwrap_or(0)..]);
    assert_mib("the need", figure(&summary, "Needs"), 63.7..=66.0);
    assert_mib("the working set", figure(&summary, "Working set"), shown - 0.5..=shown + 0.5);
    shell(bench, "systemctl stop kubelet kube-apiserver etcd");
}
