//! Running a command under a supervisor, for unit tests.

use std::sync::Mutex;

use super::child::Waiting;
use super::command::Command;
use super::waiter::{Progress, Watch};

/// Returns once the command has ended.
pub fn run(words: &[&str], follow: impl FnOnce(&mut Waiting) -> Watch) {
    prepare(words, follow)();
}

/// The same in two steps: the command starts only with the function that is returned.
pub fn prepare(words: &[&str], follow: impl FnOnce(&mut Waiting) -> Watch) -> Box<dyn FnOnce()> {
    // A supervisor waits for every child of the process.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let turn = ONE_AT_A_TIME.lock();
    let command = Command { arguments: words.iter().map(Into::into).collect(), caller: Default::default() };
    let mut child = Waiting::fork(&command, None, &[]).unwrap();
    let mut watch = follow(&mut child);
    Box::new(move || {
        let running = child.release();
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        while !matches!(runtime.block_on(watch.recv()).unwrap(), Progress::Ended(_)) {}
        running.started().unwrap();
        drop(turn);
    })
}
