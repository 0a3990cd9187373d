//! `tracer attach`

use std::io::IsTerminal;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::listen;
use super::options::Tracing;
use super::output_flags::OutputFlags;
use super::overhead::OverheadFlags;
use super::saving::SavingFlags;
use super::target::Processes;
use crate::capture::Options;
use crate::live::server::Server;
use crate::live::view::Live;
use crate::metric::Unit;
use crate::output::console::{BadUsage, say};
use crate::output::terminal::Terminal;
use crate::profile::Mode;
use crate::session::{self, Observer};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    processes: Processes,
    /// Wait while the container, unit or cgroup is empty or gone, and trace each new start
    #[arg(long, conflicts_with = "pid")]
    follow: bool,
    /// Stop after this long, such as 30s or 5m [default: when the process ends, or at Ctrl-C]
    #[arg(long, value_parser = |text: &str| Unit::Nanoseconds.parse(text).map(Duration::from_nanos))]
    duration: Option<Duration>,
    /// Show memory, processes and the largest and growing sites in the terminal, each second
    #[arg(long)]
    live: bool,
    /// Serve Prometheus metrics and pprof profiles; a port alone is on loopback, and 0 is any free one
    #[arg(long, value_name = "[IP:]PORT", value_parser = listen::parse_address)]
    listen: Option<SocketAddr>,
    /// Look for the marks of phases, which adds to the cost of every system call on the machine [default: if the target's arguments, executable or script seem to have any]
    #[arg(long)]
    phases: bool,
    /// First look into the heaps, as `tracer inspect` does, and divide [before attach] by what is there
    #[arg(long)]
    inspect: bool,
    #[command(flatten)]
    tracing: Tracing,
    #[command(flatten)]
    overhead: OverheadFlags,
    #[command(flatten)]
    outputs: OutputFlags,
    #[command(flatten)]
    saving: SavingFlags,
}

pub fn execute(arguments: Arguments) -> Result<i32> {
    let Arguments { processes, follow, duration, live, listen, phases, inspect, tracing, overhead, outputs, saving } =
        arguments;
    let has_terminal = std::io::stdin().is_terminal() && Terminal::of(std::io::stdout()).interactive;
    let advice = "--live needs a terminal on stdin and stdout, such as `ssh -t` or `kubectl exec -it` gives; \
                  without one, use --listen, or send SIGUSR1 for a report";
    ensure!(!live || has_terminal, BadUsage(advice.to_owned()));
    let caller = tracing.caller()?;
    let target = processes.find(follow, &caller)?;
    let options = overhead.apply(false, Options { marks: phases || target.seems_to_mark(), ..tracing.options() });
    let listener = listen.map(listen::bind).transpose()?;
    let mut outputs = outputs.open(&caller, &options)?;
    let mut saver = saving.open(&caller, Mode::Attach)?;
    let inspection = inspect.then(|| crate::inspect::inspect(&target.pids(), false)).transpose()?;
    let mut live = live.then(Live::start).transpose()?;
    if let Some(listener) = &listener {
        say(&format!("tracer: listening on http://{}\n", listener.local_addr()?));
    }
    let mut server = listener.map(Server::start).transpose()?;

    let mut observers: Vec<&mut dyn Observer> = vec![&mut outputs, &mut saver];
    observers.extend(live.as_mut().map(|live| live as &mut dyn Observer));
    observers.extend(server.as_mut().map(|server| server as &mut dyn Observer));
    let profile = session::attach(&target, duration, inspection.as_ref(), &options, &caller, &mut observers)?;

    // A terminal that has stalled must not cost the files.
    let written = outputs.write_files(&profile);
    saver.finish();
    drop(live);
    written.summarize().map(|()| 0)
}
