//! What the default `attach` does to real servers under load.

mod server;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::signal::Signal;

pub use self::server::{Server, Service};
use super::measure::medians;
use super::process::Attached;
use super::table::{print_header, print_row};
use super::{Lab, Plan, Targets};

/// A server and its clients wake each other, so their rate varies much more than a batch job's time.
const ROUNDS_FOR_EACH_REPEAT: usize = 3;

pub fn run(lab: &Lab, plan: &Plan, targets: &mut Targets) -> Result<()> {
    print_header(&["Server", "Requests a second", "Attached", "Kept", "Heap figures"]);
    for &service in &plan.servers {
        let server = Server::start(lab, service)?;
        throughput(lab, &server, targets)?;
        let outcome = disturb(lab, &server, plan.cycles).and(server.stop());
        let what = format!("{}: {} attach cycles and a SIGKILL of tracer", service.title(), plan.cycles);
        targets.add(&what, "no error", if outcome.is_ok() { "no error" } else { "an error" }, outcome.is_ok());
        outcome.context(what)?;
    }
    Ok(())
}

fn throughput(lab: &Lab, server: &Server, targets: &mut Targets) -> Result<()> {
    let service = server.service;
    // The first load fills the server.
    service.load(lab)?;
    let mut heap = String::new();
    let [alone, traced] = medians(lab.repeats * ROUNDS_FOR_EACH_REPEAT, [false, true], |&traced| {
        let attached = traced.then(|| Attached::to(lab, server.pid())).transpose()?;
        let rate = service.load(lab)?;
        if let Some(report) = attached.map(Attached::detach).transpose()? {
            heap = report["metrics"]["heap_allocations"]["quality"].as_str().unwrap_or_default().to_owned();
        }
        Ok(rate)
    })?;
    let kept = traced / alone * 100.0;
    print_row(&[service.title(), &format!("{alone:.0}"), &format!("{traced:.0}"), &format!("{kept:.0}%"), &heap]);
    targets.at_least(&format!("{}: throughput while attached", service.title()), 97.0, "%", kept);
    Ok(())
}

/// Attaches and detaches, and then kills tracer, while the load goes on.
fn disturb(lab: &Lab, server: &Server, cycles: u32) -> Result<()> {
    let (service, done) = (server.service, AtomicBool::new(false));
    let attach_for = |milliseconds: u32| {
        Attached::to(lab, server.pid()).inspect(|_| std::thread::sleep(Duration::from_millis(milliseconds.into())))
    };
    std::thread::scope(|scope| {
        let clients = scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                service.load(lab)?;
            }
            service.load(lab).map(drop)
        });
        // The lengths vary, so that a detach meets each stage of the trace.
        let cycled = (0..cycles).try_for_each(|cycle| attach_for(cycle * 37 % 150)?.detach().map(drop));
        let killed = cycled.and_then(|()| attach_for(20)?.tracer.end(Signal::SIGKILL));
        done.store(true, Ordering::Relaxed);
        killed.and(clients.join().expect("the clients' thread does not panic"))
    })
}
