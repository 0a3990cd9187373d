//! The terminal view of `attach --live`.
//!
//! It runs on a thread of its own, and the collector only leaves profiles in a mailbox, so a terminal that stalls holds
//! up nothing else. Its keys reach the trace as signals to tracer itself, as another process's requests would.

mod draw;
mod keys;
mod messages;
mod panes;
mod screen;
mod state;
mod timeline;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{getpgrp, getpid};

use self::keys::Key;
pub use self::messages::give_stderr_back;
use self::messages::{Diversion, Messages};
use self::screen::Screen;
pub use self::screen::give_terminal_back;
use self::state::State;
use crate::host::priority::spawn_background;
use crate::host::signals::Signals;
use crate::profile::{Detail, Profile};
use crate::session::Observer;

const REFRESH: Duration = Duration::from_secs(1);
/// How long anything but a key may wait to be noticed.
const TICK: Duration = Duration::from_millis(50);

/// What the collector leaves for the view.
#[derive(Default)]
struct Mailbox {
    profile: Mutex<Option<Arc<Profile>>>,
    closed: AtomicBool,
}

impl Mailbox {
    fn swap(&self, profile: Option<Arc<Profile>>) -> Option<Arc<Profile>> {
        std::mem::replace(&mut self.profile.lock().expect("nothing panics under this lock"), profile)
    }
}

/// Dropping it restores the terminal, and then prints the messages that were held back.
pub struct Live {
    mailbox: Arc<Mailbox>,
    refreshed: Option<Instant>,
    thread: Option<JoinHandle<()>>,
    _diversion: Diversion,
    _job_control: Arc<Signals>,
    /// The trace reads these. They stay blocked beyond its end, until the terminal is restored.
    _ending: Signals,
}

impl Live {
    /// It must come before the trace's threads are started. The view appears with the first profile.
    pub fn start() -> Result<Self> {
        let ending = Signals::ending()?;
        let job_control = Arc::new(Signals::block([Signal::SIGTSTP, Signal::SIGCONT, Signal::SIGWINCH])?);
        let (diversion, mailbox) = (Diversion::start()?, Arc::<Mailbox>::default());
        let (own_mailbox, signals, messages) = (mailbox.clone(), job_control.clone(), diversion.messages());
        let thread = spawn_background("view", move || {
            let _ends_trace = EndsTrace;
            if let Err(error) = show(&own_mailbox, &signals, &messages) {
                log::warn!("the terminal failed, so the trace ends: {error}");
            }
        })?;
        Ok(Self {
            mailbox,
            refreshed: None,
            thread: Some(thread),
            _diversion: diversion,
            _job_control: job_control,
            _ending: ending,
        })
    }
}

impl Observer for Live {
    fn wants(&mut self, detail: Detail) -> bool {
        detail == Detail::Glance && self.refreshed.is_none_or(|refreshed| refreshed.elapsed() >= REFRESH)
    }

    fn checkpoint(&mut self, detail: Detail, profile: &Arc<Profile>) {
        if self.wants(detail) {
            self.refreshed = Some(Instant::now());
            self.mailbox.swap(Some(profile.clone()));
        }
    }

    fn naming(&mut self) {
        self.mailbox.closed.store(true, Ordering::Relaxed);
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.mailbox.closed.store(true, Ordering::Relaxed);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// However the view ends, even by a panic, the trace ends with it.
struct EndsTrace;

impl Drop for EndsTrace {
    fn drop(&mut self) {
        let _ = kill(getpid(), Signal::SIGTERM);
    }
}

/// In the background the trace goes on, and the view comes back with the foreground.
fn show(mailbox: &Mailbox, signals: &Signals, messages: &Messages) -> std::io::Result<()> {
    let (mut screen, mut state, mut is_stale) = (Screen::default(), State::default(), false);
    while !mailbox.closed.load(Ordering::Relaxed) {
        while let Some(signal) = signals.take() {
            is_stale = true;
            // After a stop that could not be caught, the shell has had the terminal.
            if signal != Signal::SIGWINCH {
                screen.leave();
            }
            if signal == Signal::SIGTSTP {
                Signals::stop_by(signal);
            }
        }
        if let Some(profile) = mailbox.swap(None) {
            state.refresh(profile);
            is_stale = true;
        }
        if let Some(lines) = messages.if_changed() {
            state.messages = lines;
            is_stale = true;
        }
        if state.profile.is_none() || !screen::is_in_foreground() {
            std::thread::sleep(TICK);
            continue;
        }
        if std::mem::take(&mut is_stale) {
            screen.draw(|frame| draw::draw(frame, &mut state))?;
        }
        for key in keys::parse(&screen::read(TICK)?) {
            match key {
                Key::Quit => return Ok(()),
                Key::Suspend => killpg(getpgrp(), Signal::SIGTSTP)?,
                Key::Save => kill(getpid(), Signal::SIGUSR1)?,
                Key::Redraw => screen.leave(),
                Key::View(action) => state.act(action),
            }
            is_stale = true;
        }
    }
    Ok(())
}
