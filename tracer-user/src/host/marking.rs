//! Guessing whether running processes mark phases, from the text of their programs.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use memchr::memmem;
use tracer_ebpf::mark::PREFIX;

use super::file::open_regular;
use super::root::open_in_root;
use super::snapshot;

const MOST_PROCESSES: usize = 16;
const MOST_BYTES: u64 = 32 << 20;
/// No other argument is opened, since that would break a lease which the process has on it.
const SCRIPTS: [&str; 4] = [".py", ".sh", ".js", ".mjs"];

fn has_marks(text: &[u8]) -> bool {
    [PREFIX, " mark begin "].iter().any(|sign| memmem::find(text, sign.as_bytes()).is_some())
}

fn file_has_marks(file: File) -> bool {
    let mut piece = vec![0; 256 << 10];
    let (mut input, mut kept) = (file.take(MOST_BYTES), 0);
    while let Ok(read @ 1..) = input.read(&mut piece[kept..]) {
        let end = kept + read;
        if has_marks(&piece[..end]) {
            return true;
        }
        kept = end.min(PREFIX.len());
        piece.copy_within(end - kept..end, 0);
    }
    false
}

/// It looks at the arguments, the executable and the script of the first few.
pub fn seem_to_mark(pids: &[u32]) -> bool {
    let mut commands = Vec::from_iter(pids.iter().take(MOST_PROCESSES).map(|&pid| (pid, snapshot::command(pid))));
    commands.dedup_by(|(_, later), (_, earlier)| later == earlier);
    commands.into_iter().any(|(pid, command)| {
        let script = command.iter().find(|word| SCRIPTS.iter().any(|ending| word.ends_with(ending)));
        let folder = Path::new(&format!("/proc/{pid}/cwd")).read_link().unwrap_or_default();
        let script = script.and_then(|path| open_in_root(pid, &folder.join(path)).ok());
        command.iter().any(|word| has_marks(word.as_bytes()) || word.ends_with("pytest"))
            || script.into_iter().chain(open_regular(format!("/proc/{pid}/exe"))).any(file_has_marks)
    })
}
