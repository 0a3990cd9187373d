//! Closing links in the background.

use std::sync::{Arc, Condvar, Mutex, mpsc};

use super::links::Link;

const MAX_CLOSERS: usize = 96;
const MAX_QUEUED: usize = 128;

/// Closing a link waits for a grace period in the kernel. Many threads wait for the same one.
pub struct Closer {
    queue: mpsc::SyncSender<Link>,
    shared: Arc<Closing>,
    threads: usize,
}

struct Closing {
    queue: Mutex<mpsc::Receiver<Link>>,
    open: Mutex<usize>,
    all_closed: Condvar,
}

impl Default for Closer {
    fn default() -> Self {
        let (queue, receiver) = mpsc::sync_channel(MAX_QUEUED);
        let shared = Closing { queue: Mutex::new(receiver), open: Mutex::new(0), all_closed: Condvar::new() };
        Self { queue, shared: Arc::new(shared), threads: 0 }
    }
}

impl Closer {
    /// Waits only when the queue is full, which bounds the descriptors in use.
    pub fn close(&mut self, link: Link) {
        let open = self.shared.count(1);
        if open > self.threads && self.threads < MAX_CLOSERS {
            let shared = self.shared.clone();
            self.threads +=
                usize::from(std::thread::Builder::new().stack_size(64 << 10).spawn(move || shared.work()).is_ok());
        }
        if self.threads == 0 || self.queue.send(link).is_err() {
            self.shared.count(-1);
        }
    }

    pub fn wait(&self) {
        let open = self.shared.open.lock().expect("no thread panics with the lock");
        drop(self.shared.all_closed.wait_while(open, |open| *open > 0));
    }
}

impl Closing {
    fn work(&self) {
        while let Some(link) = self.queue.lock().ok().and_then(|queue| queue.recv().ok()) {
            drop(link);
            self.count(-1);
        }
    }

    fn count(&self, change: isize) -> usize {
        let mut open = self.open.lock().expect("no thread panics with the lock");
        *open = open.strict_add_signed(change);
        if *open == 0 {
            log::debug!("every probe is gone that was to be removed");
            self.all_closed.notify_all();
        }
        *open
    }
}
