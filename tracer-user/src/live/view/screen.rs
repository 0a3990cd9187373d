//! Taking the terminal over, and giving it back as it was.

use std::io::{ErrorKind, Result, Stdout, stdin, stdout};
use std::sync::Mutex;
use std::time::Duration;

use nix::sys::termios::{SetArg, Termios, cfmakeraw, tcgetattr, tcsetattr};
use nix::unistd::{getpgrp, tcgetpgrp};
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::terminal::{Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen};
use ratatui::crossterm::{cursor, execute};
use ratatui::{Frame, Terminal};

/// While the terminal is taken over: its modes from before.
static OWED: Mutex<Option<Termios>> = Mutex::new(None);

/// A terminal that has hung up needs no restoring, so failures do not matter.
pub fn give_terminal_back() {
    let Some(modes) = OWED.lock().ok().and_then(|mut owed| owed.take()) else { return };
    if is_in_foreground() {
        let _ = tcsetattr(stdin(), SetArg::TCSANOW, &modes);
    }
    let _ = execute!(stdout(), LeaveAlternateScreen, cursor::Show);
}

#[derive(Default)]
pub struct Screen {
    /// The modes from before it was first taken over.
    modes: Option<Termios>,
    terminal: Option<Terminal<CrosstermBackend<Stdout>>>,
}

/// A terminal that is not tracer's controlling one has no background.
pub fn is_in_foreground() -> bool {
    tcgetpgrp(stdin()).ok().is_none_or(|group| group == getpgrp())
}

/// What has been typed, or nothing after `patience`.
pub fn read(patience: Duration) -> Result<Vec<u8>> {
    let mut wanted = libc::pollfd { fd: libc::STDIN_FILENO, events: libc::POLLIN, revents: 0 };
    // SAFETY: the pointer is to one entry.
    if unsafe { libc::poll(&mut wanted, 1, patience.as_millis() as i32) } <= 0 || !is_in_foreground() {
        return Ok(Vec::new());
    }
    let mut input = [0; 4096];
    match nix::unistd::read(stdin(), &mut input)? {
        0 => Err(ErrorKind::UnexpectedEof.into()),
        length => Ok(input[..length].to_vec()),
    }
}

impl Screen {
    /// Takes the terminal over first, if need be.
    pub fn draw(&mut self, paint: impl FnOnce(&mut Frame)) -> Result<()> {
        let terminal = match &mut self.terminal {
            Some(terminal) => terminal,
            empty => {
                let mut raw = self.modes.get_or_insert(tcgetattr(stdin())?).clone();
                let _ = OWED.lock().map(|mut owed| owed.replace(raw.clone()));
                cfmakeraw(&mut raw);
                let terminal = empty.insert(Terminal::new(CrosstermBackend::new(stdout()))?);
                tcsetattr(stdin(), SetArg::TCSANOW, &raw)?;
                execute!(stdout(), EnterAlternateScreen, Clear(ClearType::All))?;
                terminal
            }
        };
        terminal.draw(paint).map(drop)
    }

    pub fn leave(&mut self) {
        self.terminal = None;
        give_terminal_back();
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.leave();
    }
}
