//! Asking the naming helper, and ending it when a file takes it too long.

use std::fs::File;
use std::io::ErrorKind;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use rustc_hash::FxHashMap;
use rustix::net::{RecvFlags, recv};

use super::protocol::{self, DEBUG_FOLDER, Described, MAX_MEMORY_BYTES, Part, Question, Reply};
use crate::host::clock::cpu_time;
use crate::host::file::open_regular;
use crate::host::helper::{self, Helper};
use crate::host::root::Root;
use crate::metric::size;

/// For one file, over all questions.
const MAX_CPU_TIME: Duration = Duration::from_secs(30);
/// For one question. A file system can stall.
const MAX_WAIT: Duration = Duration::from_secs(120);
const CHECK_PERIOD: Duration = Duration::from_millis(100);

/// The helper is started when it is needed, and again after a file has ended it.
#[derive(Default)]
pub struct Client {
    helper: Option<Helper>,
    /// The helper's CPU time for each key.
    spent: FxHashMap<u32, Duration>,
}

/// Where the answer comes from.
pub struct Subject<'a> {
    pub path: &'a str,
    pub file: Option<&'a File>,
    /// For the other files that it names.
    pub root: Option<&'a Root>,
}

impl Client {
    /// It fails if the file has passed a limit, or no helper can be started.
    pub fn ask(&mut self, question: &Question, subject: &Subject) -> Result<Vec<Vec<Described>>> {
        let helper = self.helper.take().map_or_else(|| helper::start("namer"), Ok)?;
        let (spent, before) = (self.spent.remove(&question.key).unwrap_or_default(), cpu_time(helper.pid));
        let used = || {
            spent + cpu_time(helper.pid).zip(before).map_or(Duration::ZERO, |(now, before)| now.saturating_sub(before))
        };
        let answer = converse(&helper, question, subject, used);
        if answer.is_ok() {
            self.spent.insert(question.key, used());
            self.helper = Some(helper);
        } else {
            helper.kill();
        }
        answer
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.helper.take().into_iter().for_each(Helper::kill);
    }
}

fn converse(
    helper: &Helper,
    question: &Question,
    subject: &Subject,
    used: impl Fn() -> Duration,
) -> Result<Vec<Vec<Described>>> {
    let (socket, mut waited) = (&helper.line, Duration::ZERO);
    protocol::send(socket, question, subject.file.map(File::as_fd).as_slice())?;
    loop {
        ensure!(used() <= MAX_CPU_TIME, "reading it takes more than {MAX_CPU_TIME:?}");
        ensure!(waited <= MAX_WAIT, "reading it has stalled for {MAX_WAIT:?}");
        socket.set_read_timeout(Some(CHECK_PERIOD))?;
        match recv(socket, &mut [0], RecvFlags::PEEK).map_err(|error| error.kind()) {
            Ok((1, _)) => socket.set_read_timeout(Some(MAX_WAIT))?,
            Err(ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                waited += CHECK_PERIOD;
                continue;
            }
            _ => bail!("it is nested too deeply, or reading it takes more than {}", size(MAX_MEMORY_BYTES)),
        }
        match protocol::receive(socket)?.0 {
            Reply::Open(path) => {
                let files = candidates(subject.root, std::ffi::OsStr::from_bytes(&path).as_ref());
                protocol::send(socket, &(), &Vec::from_iter(files.iter().map(File::as_fd)))?;
            }
            Reply::LeftOut(part, cause) => note_left_out(part, subject.path, &cause),
            Reply::Found(found) => return Ok(found),
        }
    }
}

/// The files that a path can mean: the one in the target's root, and one that tracer's own system has installed.
fn candidates(root: Option<&Root>, path: &Path) -> Vec<File> {
    let is_installed = path.starts_with(DEBUG_FOLDER) && path.components().all(|part| part != Component::ParentDir);
    let installed = is_installed.then(|| open_regular(path));
    root.map(|root| root.find(path)).into_iter().chain(installed).flatten().collect()
}

/// Says why frames lack their names or lines. A target can have any number of such files, so only the first is a warning.
pub fn note_left_out(part: Part, path: &str, cause: &str) {
    static WARNED: std::sync::Once = std::sync::Once::new();
    let mut level = log::Level::Debug;
    WARNED.call_once(|| level = log::Level::Warn);
    let part = match part {
        Part::Symbols => "symbols",
        Part::Dwarf => "debug information",
        Part::Rest => "rest",
    };
    log::log!(level, "left out the {part} of {path:?}: {cause}");
}
