//! End-to-end tests: the real binary, on small programs whose memory use is known in advance.

mod attach;
mod busy;
mod containers;
mod cost;
mod doctor;
mod engines;
mod examples;
mod faults;
mod footprint;
mod gate;
mod generated;
mod hard_cases;
mod harm;
mod heap;
mod hostile;
mod inspect;
mod layout;
mod limits;
mod live;
mod loss;
mod mappings;
mod names;
mod own_code;
mod page;
mod phases;
mod pitfalls;
mod processors;
mod recipes;
mod reports;
mod resident;
mod restarts;
mod rootless;
mod runtimes;
mod services;
mod soak;
mod stacks;
mod support;
mod surroundings;
mod tree;
mod wrapper;

fn main() -> std::process::ExitCode {
    support::run_all([
        resident::tests(),
        mappings::tests(),
        heap::tests(),
        wrapper::tests(),
        attach::tests(),
        inspect::tests(),
        cost::tests(),
        loss::tests(),
        tree::tests(),
        limits::tests(),
        stacks::tests(),
        names::tests(),
        own_code::tests(),
        reports::tests(),
        page::tests(),
        footprint::tests(),
        gate::tests(),
        phases::tests(),
        rootless::tests(),
        runtimes::tests(),
        live::tests(),
        containers::tests(),
        engines::tests(),
        recipes::tests(),
        surroundings::tests(),
        processors::tests(),
        restarts::tests(),
        services::tests(),
        doctor::tests(),
        hard_cases::tests(),
        pitfalls::tests(),
        faults::tests(),
        busy::tests(),
        harm::tests(),
        generated::tests(),
        soak::tests(),
        hostile::tests(),
        examples::tests(),
        layout::tests(),
    ])
}
