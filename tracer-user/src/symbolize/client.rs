//! Asking the naming helper, and ending it when a file takes it too long.

use std::fs::File;
use std::io::ErrorKind;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use rustix::io::Errno;
use rustix::net::{RecvFlags, recv};

use super::protocol::{DEBUG_FOLDER, Described, MAX_MEMORY_BYTES, Part, Question, Reply};
use crate::host::clock::cpu_time;
use crate::host::file::open_regular;
use crate::host::helper::{self, Helper};
use crate::host::line;
use crate::host::root::Root;
use crate::metric::size;

/// For one question, and so for one file in one profile.
const MAX_CPU_TIME: Duration = Duration::from_secs(30);
/// A file system can stall.
const MAX_WAIT: Duration = Duration::from_secs(120);
const CHECK_PERIOD: Duration = Duration::from_millis(100);

/// The helper is started when it is needed, and again after a file has ended it.
#[derive(Default)]
pub struct Client {
    helper: Option<Helper>,
}

/// Where the answer comes from.
pub struct Subject<'a> {
    pub path: &'a str,
    pub file: Option<&'a File>,
    /// Gives the files that a path in it can mean.
    pub open: &'a dyn Fn(&Path) -> Vec<File>,
}

impl Client {
    /// The outer error says that no helper can be started now, and the inner one that the file has passed a limit.
    pub fn ask(&mut self, question: &Question, subject: &Subject) -> Result<Result<Vec<Vec<Described>>>> {
        // One that is waiting for a question has nothing to say, unless someone has killed it.
        let has_ended = |helper: &mut Helper| {
            recv(&helper.line, &mut [0], RecvFlags::PEEK | RecvFlags::DONTWAIT) != Err(Errno::AGAIN)
        };
        self.helper.take_if(has_ended).into_iter().for_each(Helper::kill);
        let helper = self.helper.take().map_or_else(|| helper::start("namer"), Ok)?;
        let answer = converse(&helper, question, subject);
        if answer.is_ok() {
            self.helper = Some(helper);
        } else {
            helper.kill();
        }
        Ok(answer)
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.helper.take().into_iter().for_each(Helper::kill);
    }
}

fn converse(helper: &Helper, question: &Question, subject: &Subject) -> Result<Vec<Vec<Described>>> {
    let (socket, mut waited) = (&helper.line, Duration::ZERO);
    let used = || cpu_time(helper.pid).unwrap_or_default();
    let deadline = used() + MAX_CPU_TIME;
    line::send(socket, question, subject.file.map(File::as_fd).as_slice())?;
    loop {
        ensure!(used() <= deadline, "reading it takes more than {MAX_CPU_TIME:?}");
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
        match line::receive(socket)?.0 {
            Reply::Open(path) => {
                let files = (subject.open)(std::ffi::OsStr::from_bytes(&path).as_ref());
                line::send(socket, &(), &Vec::from_iter(files.iter().map(File::as_fd)))?;
            }
            Reply::LeftOut(part, cause) => note_left_out(part, subject.path, &cause),
            Reply::Found(found) => return Ok(found),
        }
    }
}

/// The files that a path can mean: the one in the target's root, and one that tracer's own system has installed.
pub fn candidates(root: Option<&Root>, path: &Path) -> Vec<File> {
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
        Part::SplitDwarf => "split debug information",
        Part::Rest => "rest",
    };
    log::log!(level, "left out the {part} of {path:?}: {cause}");
}
