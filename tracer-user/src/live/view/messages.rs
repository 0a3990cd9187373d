//! Keeping what tracer writes to stderr off the screen while the view has it.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader, IsTerminal, Result, Write, stderr};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::JoinHandle;

use nix::unistd::dup2_stderr;

use crate::host::priority::spawn_background;
use crate::output::text::printable;

const MOST_LINES: usize = 500;

#[derive(Default)]
struct Lines {
    latest: VecDeque<String>,
    changed: bool,
}

#[derive(Clone, Default)]
pub struct Messages(Arc<Mutex<Lines>>);

impl Messages {
    fn lines(&self) -> MutexGuard<'_, Lines> {
        self.0.lock().expect("nothing panics under this lock")
    }

    fn add(&self, line: &[u8]) {
        let mut lines = self.lines();
        if lines.latest.len() == MOST_LINES {
            lines.latest.pop_front();
        }
        lines.latest.push_back(printable(&String::from_utf8_lossy(line)));
        lines.changed = true;
    }

    /// Oldest first, if any has come since the last call.
    pub fn if_changed(&self) -> Option<Vec<String>> {
        let mut lines = self.lines();
        std::mem::take(&mut lines.changed).then(|| lines.latest.iter().cloned().collect())
    }
}

/// While stderr is diverted: what it was before.
static OWED: Mutex<Option<File>> = Mutex::new(None);

/// Returns whether it has. A panic calls this too, since it ends tracer before any [`Diversion`] is dropped.
pub fn give_stderr_back() -> bool {
    OWED.lock().ok().and_then(|mut owed| owed.take()).is_some_and(|original| dup2_stderr(original).is_ok())
}

/// While it lives, stderr is a pipe. A file gets each line at once, and a terminal gets them when this is dropped.
pub struct Diversion {
    original: File,
    messages: Messages,
    reader: Option<JoinHandle<()>>,
}

impl Diversion {
    pub fn start() -> Result<Self> {
        let original = File::from(stderr().as_fd().try_clone_to_owned()?);
        let mut file = (!original.is_terminal()).then(|| original.try_clone()).transpose()?;
        let ((pipe, inlet), messages) = (std::io::pipe()?, Messages::default());
        let own_messages = messages.clone();
        let reader = spawn_background("messages", move || {
            for line in BufReader::new(pipe).split(b'\n').map_while(Result::ok) {
                own_messages.add(&line);
                let _ = file.as_mut().map(|file| file.write_all(&[&line[..], b"\n"].concat()));
            }
        })?;
        *OWED.lock().expect("nothing panics under this lock") = Some(original.try_clone()?);
        dup2_stderr(inlet)?;
        Ok(Self { original, messages, reader: Some(reader) })
    }

    pub fn messages(&self) -> Messages {
        self.messages.clone()
    }
}

impl Drop for Diversion {
    fn drop(&mut self) {
        // This closes the pipe's only inlet, which ends the reader.
        if give_stderr_back() {
            let _ = self.reader.take().map(JoinHandle::join);
        }
        if self.original.is_terminal() {
            let _ = self.messages.lines().latest.iter().try_for_each(|line| writeln!(self.original, "{line}"));
        }
    }
}
