//! Running a library's parser that cannot be interrupted, on text from the target.

use std::os::unix::thread::JoinHandleExt;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

/// An honest input takes microseconds.
const DEADLINE: Duration = Duration::from_secs(2);
const MOST_ABANDONED: u32 = 3;

type Parse = fn(&str) -> Option<String>;

struct Worker {
    questions: Sender<String>,
    answers: Receiver<Option<String>>,
    thread: JoinHandle<()>,
}

/// A thread that misses the deadline is left behind, with only the CPU time that nothing else wants.
pub struct Patience {
    parse: Parse,
    worker: Option<Worker>,
    abandoned: u32,
}

impl Patience {
    pub const fn new(parse: Parse) -> Self {
        Self { parse, worker: None, abandoned: 0 }
    }

    /// `None` if it takes too long, and for everything once that has happened a few times.
    pub fn parse(&mut self, text: &str) -> Option<String> {
        if self.abandoned == MOST_ABANDONED {
            return None;
        }
        let worker = self.worker.take().or_else(|| Worker::start(self.parse))?;
        worker.questions.send(text.to_owned()).ok()?;
        let Ok(answer) = worker.answers.recv_timeout(DEADLINE) else {
            let lowest = libc::sched_param { sched_priority: 0 };
            // SAFETY: the thread has not been joined, so its handle is valid.
            unsafe { libc::pthread_setschedparam(worker.thread.as_pthread_t(), libc::SCHED_IDLE, &lowest) };
            self.abandoned += 1;
            return None;
        };
        self.worker = Some(worker);
        answer
    }
}

impl Worker {
    fn start(parse: Parse) -> Option<Self> {
        let ((questions, asked), (answer, answers)) = (channel::<String>(), channel());
        let work = move || drop(asked.iter().try_for_each(|text| answer.send(parse(&text))));
        let thread = std::thread::Builder::new().name("demangler".into()).stack_size(16 << 20).spawn(work).ok()?;
        Some(Self { questions, answers, thread })
    }
}
