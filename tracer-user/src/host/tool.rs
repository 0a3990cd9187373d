//! Asking another program a question.

use std::io::{self, Read};
use std::process::{Command, Stdio};

/// What it prints, and what it complains of. Neither has space around it.
pub struct Answer {
    pub text: String,
    pub complaint: String,
}

/// The exit status is left out: it is lost where tracer was started with SIGCHLD ignored.
pub fn ask(command: &mut Command) -> io::Result<Answer> {
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
    let (text, complaint) = std::thread::scope(|scope| {
        let complaint = scope.spawn(|| all_of(stderr));
        (all_of(stdout), complaint.join().expect("reading does not panic"))
    });
    let _ = child.wait();
    Ok(Answer { text: text?, complaint: complaint? })
}

fn all_of(pipe: Option<impl Read>) -> io::Result<String> {
    let mut bytes = Vec::new();
    pipe.expect("it is piped").read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).trim().to_owned())
}
