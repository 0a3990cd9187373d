//! Reports that are saved while the trace goes on: on request, at a threshold, and when the OOM killer strikes.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use nix::sys::signal::Signal;

use crate::host::caller::Caller;
use crate::host::priority::spawn_background;
use crate::host::signals::Signals;
use crate::metric::Metric;
use crate::output::console::{complain, say};
use crate::output::format::Format;
use crate::output::service::post_mortem;
use crate::output::text::printable;
use crate::profile::{Mode, Profile, Trigger, View};
use crate::session::Observer;

/// The recording comes first, because the others can be made from it.
const FILES: [(&str, Format); 3] = [("tracer", Format::Record), ("json", Format::Json), ("html", Format::Html)];

fn cannot_save(folder: &Path) -> String {
    format!("cannot save reports in {}; give --report-dir a folder that you may write to", folder.display())
}

pub struct Saver {
    folder: PathBuf,
    caller: Caller,
    thresholds: Vec<u64>,
    requests: Option<Signals>,
    /// `run` leaves no files that nobody asked for.
    is_on: bool,
    /// A service that is killed over and over must not fill the disk.
    most_oom_reports: u64,
    oom_reports: u64,
    /// In the name of the latest report. Each is at least a millisecond after the last, so no two share a name.
    latest_time: SystemTime,
    writers: Vec<JoinHandle<()>>,
}

impl Observer for Saver {
    fn thresholds(&self) -> Vec<u64> {
        self.thresholds.clone()
    }

    /// A signal stays pending while a report is being written, so a flood of them costs no memory.
    fn takes_request(&mut self) -> bool {
        self.writers.retain(|writer| !writer.is_finished());
        self.writers.is_empty() && self.requests.as_ref().and_then(Signals::take).is_some()
    }

    fn wants_report(&self, _: Trigger) -> bool {
        self.is_on
    }

    fn report(&mut self, profile: &Arc<Profile>) {
        if let Some(kill) = profile.report.own_kill() {
            say(&format!("tracer: the OOM killer ended {}\n", printable(&post_mortem(&profile.report, kill))));
            self.oom_reports += 1;
            if self.oom_reports > self.most_oom_reports {
                let most = self.most_oom_reports;
                return say(&format!("tracer: no files are saved for it, since --max-oom-reports is {most}\n"));
            }
        }
        self.writers.retain(|writer| !writer.is_finished());
        let time = SystemTime::now().max(self.latest_time + Duration::from_millis(1));
        self.latest_time = time;
        let (profile, folder, caller) = (profile.clone(), self.folder.clone(), self.caller.clone());
        let writer =
            spawn_background("saver", move || match caller.with_file_rights(|| save(&profile, &folder, time)) {
                Ok(stem) => {
                    let (stem, held) =
                        (printable(&stem.to_string_lossy()), profile.report.metrics[&Metric::EndFootprint].text());
                    say(&format!("tracer: saved {stem}.{{tracer,json,html}} at a footprint of {held}\n"));
                }
                Err(error) => complain(&anyhow::Error::new(error).context(cannot_save(&folder))),
            });
        self.writers.extend(writer.inspect_err(|error| log::warn!("cannot start to save a report: {error}")));
    }
}

impl Saver {
    /// It must come before any thread is started.
    pub fn open(
        folder: Option<PathBuf>,
        thresholds: Vec<u64>,
        most_oom_reports: u64,
        caller: &Caller,
        mode: Mode,
    ) -> Result<Self> {
        let is_asked_for = folder.is_some() || !thresholds.is_empty();
        let folder = folder.unwrap_or_else(|| ".".into());
        if is_asked_for {
            let try_folder = || fs::create_dir_all(&folder).and_then(|()| tempfile::tempfile_in(&folder));
            caller.with_file_rights(try_folder).with_context(|| cannot_save(&folder))?;
        }
        Ok(Self {
            folder,
            caller: caller.clone(),
            thresholds,
            // The signals that `run` gets are the command's.
            requests: (mode == Mode::Attach).then(|| Signals::block([Signal::SIGUSR1])).transpose()?,
            is_on: is_asked_for || mode == Mode::Attach,
            most_oom_reports,
            oom_reports: 0,
            latest_time: SystemTime::UNIX_EPOCH,
            writers: Vec::new(),
        })
    }

    /// Returns once every report is written.
    pub fn finish(&mut self) {
        self.writers.drain(..).for_each(|writer| drop(writer.join()));
    }
}

impl Drop for Saver {
    fn drop(&mut self) {
        self.finish();
    }
}

/// Writes new files, and returns their path without its ending.
fn save(profile: &Profile, folder: &Path, time: SystemTime) -> io::Result<PathBuf> {
    let time = humantime::format_rfc3339_millis(time).to_string().replace(['-', ':'], "");
    let cause = match profile.report.trigger {
        Some(Trigger::Threshold) => "threshold",
        Some(Trigger::OomKill) => "oom",
        Some(Trigger::Request) | None => "request",
    };
    let stem = folder.join(format!("tracer-{time}-{}-{cause}", std::process::id()));
    let view = View { metric: profile.report.shown_metric(), blame: profile.report.settings.blame };
    for (ending, format) in FILES {
        let path = stem.with_added_extension(ending);
        let mut out = BufWriter::new(File::create_new(&path)?);
        let written = format.write(profile.into(), view, Default::default(), &mut out).and_then(|()| out.flush());
        written.inspect_err(|_| drop(fs::remove_file(&path)))?;
    }
    Ok(stem)
}
