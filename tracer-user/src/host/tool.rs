//! Asking another program a question.

use std::io::{self, Read};
use std::process::{Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use super::priority::spawn_background;

/// Snap and NixOS have their programs in the last two folders.
const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/snap/bin:/run/current-system/sw/bin";
const PATIENCE: Duration = Duration::from_secs(30);

/// What it prints, and what it complains of. Neither has space around it.
pub struct Answer {
    pub text: String,
    pub complaint: String,
}

/// One of the machine's own programs. Under sudo it runs as root, so it must not come from the caller's `PATH`.
pub fn of_system(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env("PATH", SYSTEM_PATH);
    command
}

/// The exit status is left out: it is lost where tracer was started with SIGCHLD ignored.
pub fn ask(command: &mut Command) -> io::Result<Answer> {
    ask_within(command, PATIENCE)
}

fn ask_within(command: &mut Command, patience: Duration) -> io::Result<Answer> {
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (outputs, deadline) = ([read(child.stdout.take())?, read(child.stderr.take())?], Instant::now() + patience);
    let outputs = outputs.map(|output| output.recv_timeout(deadline.saturating_duration_since(Instant::now())));
    if outputs.iter().any(Result::is_err) && matches!(child.try_wait(), Ok(None)) {
        let _ = child.kill();
    }
    let _ = child.wait();
    let [Ok(text), Ok(complaint)] = outputs else {
        return Err(io::Error::new(io::ErrorKind::TimedOut, format!("no answer came in {patience:?}")));
    };
    Ok(Answer { text, complaint })
}

fn read(pipe: Option<impl Read + Send + 'static>) -> io::Result<Receiver<String>> {
    let (mut pipe, (sender, text)) = (pipe.expect("it is piped"), channel());
    spawn_background("answer", move || {
        let mut bytes = Vec::new();
        let _ = pipe.read_to_end(&mut bytes);
        let _ = sender.send(String::from_utf8_lossy(&bytes).trim().to_owned());
    })?;
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_that_never_answers_is_ended() {
        let silent = ask_within(of_system("sleep").arg("infinity"), Duration::ZERO);
        assert_eq!(silent.err().map(|error| error.kind()), Some(io::ErrorKind::TimedOut));
        let Answer { text, complaint } = ask(of_system("sh").args(["-c", "echo a; echo b >&2"])).unwrap();
        assert_eq!([text, complaint], ["a", "b"]);
    }
}
