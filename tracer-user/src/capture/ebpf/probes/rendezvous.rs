//! Where the thread that holds a process waits until the collector has taken that process's records.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use crate::capture::ebpf::errands::Errands;

/// The target does not wait for a collector that is drafting a large profile, or has ended.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// The wait ends when this is dropped.
pub type Ticket = Sender<()>;

pub struct Rendezvous {
    errands: Errands,
    queue: Sender<Ticket>,
    tickets: Receiver<Ticket>,
}

impl Rendezvous {
    pub fn new(errands: Errands) -> Self {
        let (queue, tickets) = channel();
        Self { errands, queue, tickets }
    }

    /// A function that returns once the collector has caught up.
    pub fn waiter(&self) -> impl Fn() + Send + use<> {
        let (errands, queue) = (self.errands.clone(), self.queue.clone());
        move || {
            let (ticket, dropped) = channel();
            let _ = queue.send(ticket);
            errands.wake();
            let _ = dropped.recv_timeout(LONGEST_WAIT);
        }
    }

    pub fn next_ticket(&self) -> Option<Ticket> {
        self.tickets.try_recv().ok()
    }
}
