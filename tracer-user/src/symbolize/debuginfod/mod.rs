//! Debug files from the servers of `DEBUGINFOD_URLS`. A thread of its own downloads them, so nothing has to wait.

mod cache;
mod servers;
mod settings;

use std::collections::VecDeque;
use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::signal::Signal;
use rustc_hash::FxHashSet;

use self::cache::Cache;
use self::servers::Servers;
use self::settings::Settings;
use crate::host::caller::Caller;
use crate::host::priority::spawn_background;
use crate::host::signals::{DEFERRED_END, Signals};
use crate::metric::size;

const FIRST_NOTICE: Duration = Duration::from_secs(1);
const NOTICE_PERIOD: Duration = Duration::from_secs(10);
/// How long a signal may wait to be noticed.
const TICK: Duration = Duration::from_millis(50);

#[derive(Clone)]
struct Request {
    id: String,
    /// Of the binary.
    name: String,
}

pub struct Debuginfod {
    caller: Caller,
    settings: Settings,
    cache: Cache,
    /// It takes requests, and says when it is done with each. It starts with the first.
    downloader: Option<(Sender<Request>, Receiver<()>)>,
    requested: FxHashSet<String>,
    /// The first is under way.
    pending: VecDeque<Request>,
    received_bytes: Arc<AtomicU64>,
    next_notice: Instant,
}

impl Debuginfod {
    /// `None` if no server is set.
    pub fn from_environment(caller: &Caller) -> Result<Option<Self>> {
        let Some(settings) = Settings::read(&caller.environment())? else { return Ok(None) };
        let cache = caller.with_file_rights(|| Ok(Cache::among(&settings.caches)))?;
        let (caller, next_notice) = (caller.clone(), Instant::now());
        let (downloader, requested, pending, received_bytes) = Default::default();
        Ok(Some(Self { caller, settings, cache, downloader, requested, pending, received_bytes, next_notice }))
    }

    /// Starts to download what the cache lacks of a build, unless that has been tried.
    pub fn request(&mut self, id: &str, name: &str) {
        let is_lacking = || self.caller.with_file_rights(|| Ok(self.cache.lacking(id))).is_ok_and(|it| it.is_some());
        if !self.requested.insert(id.to_owned()) || !is_lacking() {
            return;
        }
        if self.pending.is_empty() {
            self.next_notice = Instant::now() + FIRST_NOTICE;
        }
        let request = Request { id: id.to_owned(), name: name.to_owned() };
        self.downloader = self.downloader.take().or_else(|| self.start());
        if self.downloader.as_ref().is_some_and(|(requests, _)| requests.send(request.clone()).is_ok()) {
            self.pending.push_back(request);
        }
    }

    /// A build's debug file, if the cache has it and nothing more is to come.
    pub fn open(&self, id: &str) -> Option<File> {
        let is_done = self.pending.iter().all(|request| request.id != id);
        self.caller.with_file_rights(|| Ok(self.cache.open(id))).ok()?.filter(|_| is_done)
    }

    /// Notes the downloads that have ended.
    pub fn poll(&mut self) {
        self.follow(Duration::ZERO, "");
    }

    /// Returns when the downloads have ended, their time is up, or a signal has come.
    pub fn wait(&mut self) {
        let (started, signals) = (Instant::now(), Signals::ending().ok());
        self.next_notice = self.next_notice.min(started + FIRST_NOTICE);
        while let Some(Request { name, .. }) = self.pending.front() {
            if let Some(most) = self.settings.most_wait.filter(|&most| started.elapsed() >= most) {
                return log::warn!(
                    "stopped waiting for the names of {name:?} after {most:?}; raise DEBUGINFOD_MAXTIME"
                );
            }
            match signals.as_ref().and_then(Signals::take) {
                Some(Signal::SIGINT) => return,
                Some(signal) => return DEFERRED_END.set(signal).unwrap_or_default(),
                None => {}
            }
            self.follow(TICK, "; Ctrl-C goes on without it");
        }
    }

    fn follow(&mut self, timeout: Duration, advice: &str) {
        while let Some(((_, done), Request { name, .. })) = self.downloader.as_ref().zip(self.pending.front()) {
            if done.recv_timeout(timeout) != Err(RecvTimeoutError::Timeout) {
                self.pending.pop_front();
                continue;
            }
            if Instant::now() >= self.next_notice {
                let received = size(self.received_bytes.load(Ordering::Relaxed));
                log::info!("downloading the debug file of {name:?}, {received} so far{advice}");
                self.next_notice = Instant::now() + NOTICE_PERIOD;
            }
            return;
        }
    }

    fn start(&self) -> Option<(Sender<Request>, Receiver<()>)> {
        let ((requests, queue), (report, done)) = (channel::<Request>(), channel());
        let (caller, settings, cache) = (self.caller.clone(), self.settings.clone(), self.cache.clone());
        let received_bytes = self.received_bytes.clone();
        let work = move || {
            let worked = caller.with_file_rights(|| {
                let servers = Servers::new(settings, received_bytes);
                for Request { id, name } in &queue {
                    let first = cache.lacking(&id);
                    first.iter().try_for_each(|id| servers.fetch(id, &name, &cache))?;
                    let second = cache.lacking(&id).filter(|id| Some(id) != first.as_ref());
                    second.iter().try_for_each(|id| servers.fetch(id, &name, &cache))?;
                    let Ok(()) = report.send(()) else { break };
                }
                Ok(())
            });
            if let Err(cause) = worked {
                let folder = &cache.folder;
                log::warn!(
                    "cannot keep debug files in {folder:?}: {cause}; set DEBUGINFOD_CACHE_PATH to another folder"
                );
            }
        };
        let started = spawn_background("debuginfod", work);
        started.inspect_err(|cause| log::warn!("cannot start to download debug files: {cause}")).ok()?;
        Some((requests, done))
    }
}
