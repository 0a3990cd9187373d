//! What was found to work, and what stands in the way of the rest.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Feature {
    Ebpf,
    ExactCounters,
    ExactSharing,
    HeapProbes,
    MultiLinks,
    BusyHosts,
    PtraceChildren,
    PtraceOthers,
    MemoryLimits,
    HostProcesses,
}

/// Something that stands in a feature's way.
#[derive(Clone, Debug, PartialEq)]
pub struct Obstacle {
    pub cause: String,
    /// `None` if the cause is an error that names its own fix.
    pub fix: Option<&'static str>,
}

#[derive(Debug, PartialEq)]
pub enum State {
    Works,
    Blocked(Vec<Obstacle>),
    /// It depends on eBPF, which does not work.
    Untried,
}

pub struct Checkup(pub Vec<(Feature, State)>);

/// The best trace that can be made.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    Everything,
    ExactTotals,
    ApproximateTotals,
    Polling,
}

impl Checkup {
    pub fn reach(&self) -> Reach {
        let ladder = [
            (Feature::HeapProbes, Reach::Everything),
            (Feature::Ebpf, Reach::ExactTotals),
            (Feature::PtraceChildren, Reach::ApproximateTotals),
        ];
        let best = ladder.into_iter().find(|&(feature, _)| self.0.contains(&(feature, State::Works)));
        best.map_or(Reach::Polling, |(_, reach)| reach)
    }
}
