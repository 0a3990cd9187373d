//! What a reader should know about the language runtimes that a job uses.

use std::collections::BTreeSet;

use crate::event::Runtime;
use crate::metric::{Metric, size};
use crate::profile::Profile;
use crate::symbolize::GENERATED_CODE;

#[derive(Default)]
struct Ways {
    /// The name of a runtime with a garbage-collected heap.
    collector: Option<&'static str>,
    /// What its heap's size follows, and the setting that fixes it.
    sizing: Option<(&'static str, &'static str)>,
    /// What makes it name its generated code.
    perf_map: Option<&'static str>,
}

fn ways(runtime: Runtime) -> Ways {
    let collected = |name, sizing, perf_map| Ways { collector: Some(name), sizing, perf_map };
    match runtime {
        Runtime::Jvm => collected(
            "The JVM",
            Some(("The JVM sizes its heap from the memory limit", "-Xmx")),
            Some("-XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit"),
        ),
        Runtime::Node => collected(
            "node",
            Some(("node sizes its heap from the memory limit", "--max-old-space-size")),
            Some("--perf-basic-prof --interpreted-frames-native-stack"),
        ),
        Runtime::DotNet => collected(
            ".NET",
            Some((".NET sizes its heap from the memory limit", "DOTNET_GCHeapHardLimit")),
            Some("DOTNET_PerfMapEnabled=1"),
        ),
        Runtime::PyPy => collected("PyPy", None, None),
        Runtime::Go => collected("Go", None, None),
        Runtime::GoWithLimit => collected(
            "Go",
            Some(("Go sizes its heap from GOMEMLIMIT, which usually follows the memory limit", "GOMEMLIMIT")),
            None,
        ),
        Runtime::UnknownPython => Ways::default(),
    }
}

pub fn warnings(profile: &Profile, runtimes: &BTreeSet<Runtime>) -> Vec<String> {
    let report = &profile.report;
    let is_unnamed = |site| profile.calls.stack(site).any(|frame| &*frame.name == GENERATED_CODE);
    let unnamed: u64 = profile
        .sites
        .iter()
        .filter(|site| site.at_peak_anon.touched > 0 && is_unnamed(site.stack))
        .map(|site| site.at_peak_anon.touched)
        .sum();
    let [reserved, mapped, resident] = [Metric::PeakVirtual, Metric::PeakVirtualAnon, Metric::PeakAnon]
        .map(|metric| report.value(metric).unwrap_or(0));
    let mut warnings = Vec::new();
    for Ways { collector, sizing, perf_map } in runtimes.iter().map(|&runtime| ways(runtime)) {
        warnings.extend(collector.map(|name| {
            format!(
                "{name} has a garbage-collected heap, which it reserves ahead of need. Of {} of address space, {} was usable and \
                 {} resident. Only the resident part is needed, and it includes garbage that was not yet collected.",
                size(reserved),
                size(mapped),
                size(resident)
            )
        }));
        warnings.extend(sizing.map(|(fact, setting)| {
            format!("{fact}, so suggested_limit can be far off in either direction. Fix {setting}, or prove a limit with `tracer fit`.")
        }));
        warnings.extend(
            perf_map
                .filter(|_| unnamed > resident / 10)
                .map(|flags| format!("For names in generated code, run it with {flags}.")),
        );
    }
    if runtimes.contains(&Runtime::UnknownPython) && report.settings.stacks {
        warnings.push(
            "This Python's frames are shown as native ones. tracer reads those of CPython 3.10 to 3.14 with the GIL."
                .to_owned(),
        );
    }
    warnings.dedup();
    warnings
}
