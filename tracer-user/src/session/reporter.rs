//! Finishing profiles on another thread than the collector's, since names can take seconds.
//!
//! The observer goes back and forth with the work. While it is away, no checkpoint is drafted, and reports queue up.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Instant;

use anyhow::{Context, Result};

use super::observer::Observer;
use crate::analysis::{before, own, rename};
use crate::host::pace::Pace;
use crate::model::Draft;
use crate::profile::inspection::Inspection;
use crate::profile::{Detail, Mode, OomKill, PostMortems, Profile, Trigger};
use crate::symbolize::{Downloads, Namer, Renamer, Stacks, keep_offsets};

pub enum Purpose {
    /// With the time at which work on it began.
    Checkpoint(Detail, Instant),
    Report(Trigger),
    Result,
}

pub struct Job {
    pub purpose: Purpose,
    pub draft: Draft,
    pub stacks: Stacks,
}

/// The observer, and how much time its checkpoints have taken.
pub struct Audience<'a> {
    pub observer: &'a mut dyn Observer,
    /// By [`Detail`].
    paces: [Pace; 2],
}

impl Audience<'_> {
    pub fn wants(&mut self, detail: Detail) -> bool {
        self.paces[detail as usize].allows() && self.observer.wants(detail)
    }
}

/// The collector's side.
pub struct Reporter<'a> {
    audience: Option<Audience<'a>>,
    waiting: VecDeque<Job>,
    jobs: Sender<(Audience<'a>, Job)>,
    returns: Receiver<Audience<'a>>,
}

impl<'a> Reporter<'a> {
    /// `None` while a job is under way. It starts the next one, if it can.
    pub fn audience(&mut self) -> Option<&mut Audience<'a>> {
        let audience = self.audience.take().or_else(|| self.returns.try_recv().ok())?;
        match self.waiting.pop_front() {
            Some(job) => drop(self.jobs.send((audience, job))),
            None => self.audience = Some(audience),
        }
        self.audience.as_mut()
    }

    /// Returns once every job is done.
    pub fn wait(&mut self) -> Result<&mut Audience<'a>> {
        while self.audience().is_none() {
            self.audience = Some(self.returns.recv().context("the thread that makes reports has failed")?);
        }
        Ok(self.audience.as_mut().expect("it is back"))
    }

    /// A report is drafted at once, since the peaks go on. An observer that is away is asked later.
    pub fn may_want_report(&mut self, trigger: Trigger) -> bool {
        let wish = self.audience().map(|audience| audience.observer.wants_report(trigger));
        wish.unwrap_or_else(|| {
            trigger != Trigger::OomKill || OomKill::may_wait(self.waiting.iter().map(|job| job.draft.sites()))
        })
    }

    pub fn hand_over(&mut self, job: Job) {
        self.waiting.push_back(job);
        self.audience();
    }
}

/// Runs `collect` on a thread of its own, whose priority can change, and finishes its jobs on this one.
pub fn report_for<'a>(
    mode: Mode,
    inspection: Option<&Inspection>,
    renamer: Renamer,
    observer: &'a mut dyn Observer,
    collect: impl AsyncFnOnce(Reporter<'a>) -> Result<()> + Send,
) -> Result<Profile> {
    let ((jobs, queue), (give_back, returns)) = (channel(), channel());
    let reporter = Reporter {
        audience: Some(Audience { observer, paces: [const { Pace::one_part_in(20) }; _] }),
        waiting: VecDeque::new(),
        jobs,
        returns,
    };
    let run = || tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(collect(reporter));
    std::thread::scope(move |scope| {
        let collector =
            std::thread::Builder::new().name("collector".into()).stack_size(16 << 20).spawn_scoped(scope, run)?;
        let (mut namers, mut post_mortems, mut result) = ((Namer::default(), renamer), PostMortems::default(), None);
        for (mut audience, job) in queue {
            result = finish(job, mode, inspection, &mut namers, &mut post_mortems, &mut audience);
            let _ = give_back.send(audience);
            if result.is_some() {
                break;
            }
        }
        drop(namers);
        collector.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        result.context("the trace has no result")
    })
}

/// Returns the profile if it is the trace's result.
fn finish(
    Job { purpose, draft, stacks }: Job,
    mode: Mode,
    inspection: Option<&Inspection>,
    (namer, renamer): &mut (Namer, Renamer),
    post_mortems: &mut PostMortems,
    audience: &mut Audience,
) -> Option<Profile> {
    let downloads = if matches!(purpose, Purpose::Result) { Downloads::Awaited } else { Downloads::InBackground };
    let mut named = |draft: Draft| {
        let of_sites = Vec::from_iter(draft.stacks());
        let name = namer.prepare(&stacks, &Vec::from_iter(of_sites.iter().flatten().copied()));
        let mut profile = draft.finish(name);
        keep_offsets(&mut profile, &stacks, &of_sites);
        renamer.rename(&profile, downloads).into_iter().for_each(|renamed| rename::apply(&mut profile, renamed));
        inspection.into_iter().for_each(|inspection| before::divide(&mut profile, inspection));
        own::list(&mut profile);
        post_mortems.exchange(&mut profile.report.oom_kills);
        profile
    };
    let unfinished = |mut profile: Profile| {
        profile.mark_running();
        // An attach may end at any time, but a command's figures are those of its whole run.
        if mode == Mode::Run {
            profile.mark_unfinished();
        }
        Arc::new(profile)
    };
    match purpose {
        Purpose::Checkpoint(detail, started) => {
            audience.observer.checkpoint(detail, &unfinished(named(draft)));
            audience.paces[detail as usize].spent(started);
        }
        Purpose::Report(trigger) if audience.observer.wants_report(trigger) => {
            audience.observer.report(&unfinished(named(draft)))
        }
        Purpose::Report(_) => {}
        Purpose::Result => {
            audience.observer.naming();
            return Some(named(draft));
        }
    }
    None
}
