//! Measuring commands side by side.

use std::process::Stdio;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::Lab;
use super::memory::{Peak, Watched};
use super::process::Running;

const SAMPLE_PERIOD: Duration = Duration::from_millis(10);

pub fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0
}

/// The median of what `measure` gives for each case. The cases take turns, so that a busy spell hits them all.
pub fn medians<T, const N: usize>(
    repeats: usize,
    cases: [T; N],
    mut measure: impl FnMut(&T) -> Result<f64>,
) -> Result<[f64; N]> {
    let mut samples = [const { Vec::new() }; N];
    for _ in 0..repeats {
        for (case, taken) in cases.iter().zip(&mut samples) {
            taken.push(measure(case)?);
        }
    }
    Ok(samples.map(|taken| median(&taken)))
}

#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub seconds: f64,
    /// 0 unless memory was watched.
    pub peak_bytes: f64,
}

#[derive(Debug)]
pub struct OutOfTime;

impl std::fmt::Display for OutOfTime {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("it passed the time limit")
    }
}

/// Runs one command to its end, or kills it at the limit and fails with [`OutOfTime`].
pub fn cost(lab: &Lab, line: &str, limit: Duration, watched: Option<Watched>) -> Result<Cost> {
    let errors = lab.path("stderr");
    let mut command = lab.command(&format!("exec {line}"));
    command.stdout(Stdio::null()).stderr(std::fs::File::create(&errors)?);
    let (started, mut running) = (Instant::now(), Running::start(&mut command)?);
    let (pid, (alive, ended)) = (running.pid(), channel::<()>());
    let watcher = std::thread::spawn(move || {
        let mut peak = Peak::default();
        while ended.recv_timeout(watched.map_or(limit, |_| SAMPLE_PERIOD)) == Err(RecvTimeoutError::Timeout) {
            if started.elapsed() >= limit {
                Running::kill_tree(pid);
                return Err(anyhow::Error::msg(OutOfTime));
            }
            watched.inspect(|&watched| peak.sample(pid, watched));
        }
        Ok(peak.bytes())
    });
    let (status, seconds) = (running.wait()?, started.elapsed().as_secs_f64());
    drop(alive);
    let peak_bytes = watcher.join().expect("the watcher does not panic")?;
    ensure!(status.success(), "`{line}` failed with {status}: {}", String::from_utf8_lossy(&std::fs::read(errors)?));
    Ok(Cost { seconds, peak_bytes })
}
