//! What a reader should know about the language runtimes that a job uses.

use std::collections::BTreeSet;
use std::fmt;

use crate::event::Runtime;
use crate::metric::{Metric, size};
use crate::profile::{Backend, Frame, FrameKind, Profile, Site};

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
        Runtime::UnknownPython | Runtime::FreeThreadedPython => Ways::default(),
    }
}

/// What there is to say about one runtime.
#[derive(PartialEq)]
pub enum Advice {
    Collector { name: &'static str, reserved: u64, mapped: u64, resident: u64 },
    Sizing { fact: &'static str, setting: &'static str },
    PerfMap { flags: &'static str },
    UnknownPython,
    RootlessPool,
}

/// V8's interpreter is part of node's own code, unless V8 has made a copy of it. Only a perf map names its calls.
fn lacks_names(profile: &Profile, site: &Site) -> bool {
    let has = |wanted: fn(&Frame) -> bool| profile.calls.stack(site.stack).any(wanted);
    has(Frame::is_generated)
        || has(|frame| &*frame.name == "v8::internal::Execution::Call")
            && !has(|frame| frame.kind == FrameKind::Function && frame.module.is_none())
}

pub fn advice(profile: &Profile, runtimes: &BTreeSet<Runtime>) -> Vec<Advice> {
    let is_unnamed = |site: &&Site| site.at_peak_anon.touched > 0 && lacks_names(profile, site);
    let unnamed = || profile.sites.iter().filter(is_unnamed).map(|site| site.at_peak_anon.touched).sum::<u64>();
    let [reserved, mapped, resident] = [Metric::PeakVirtual, Metric::PeakVirtualAnon, Metric::PeakAnon]
        .map(|metric| profile.report.value(metric).unwrap_or(0));
    let mut advice = Vec::new();
    for Ways { collector, sizing, perf_map } in runtimes.iter().map(|&runtime| ways(runtime)) {
        advice.extend(collector.map(|name| Advice::Collector { name, reserved, mapped, resident }));
        advice.extend(sizing.map(|(fact, setting)| Advice::Sizing { fact, setting }));
        advice.extend(perf_map.filter(|_| unnamed() > resident / 10).map(|flags| Advice::PerfMap { flags }));
    }
    if runtimes.contains(&Runtime::UnknownPython) && profile.report.settings.stacks {
        advice.push(Advice::UnknownPython);
    }
    if runtimes.contains(&Runtime::FreeThreadedPython) && profile.report.backend == Backend::Ptrace {
        advice.extend(profile.report.settings.stacks.then_some(Advice::RootlessPool));
    }
    advice.dedup();
    advice
}

impl fmt::Display for Advice {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Collector { name, reserved, mapped, resident } => {
                let [reserved, mapped, resident] = [reserved, mapped, resident].map(size);
                write!(
                    out,
                    "{name} has a garbage-collected heap, which it reserves ahead of need. Of {reserved} of address space, \
                     {mapped} was usable and {resident} resident. Only the resident part is needed, and it includes \
                     garbage that was not yet collected."
                )
            }
            Self::Sizing { fact, setting } => write!(
                out,
                "{fact}, so suggested_limit can be far off in either direction. Fix {setting}, or prove a limit with \
                 `tracer fit`."
            ),
            Self::PerfMap { flags } => write!(out, "For names in generated code, run it with {flags}."),
            Self::RootlessPool => out.write_str(
                "Free-threaded Python maps the memory for all its objects at the start. To see the lines that fill it, \
                 use sudo and --blame touch.",
            ),
            Self::UnknownPython => out.write_str(
                "This Python's frames are shown as native ones. tracer reads those of CPython 3.10 to 3.14.",
            ),
        }
    }
}
