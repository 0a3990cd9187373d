//! Where the thread that holds a process waits until the collector has taken that process's records.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use crate::capture::ebpf::errands::Errands;

/// The target does not wait for a collector that is drafting a large profile.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// The wait ends when this is dropped.
pub type Ticket = Sender<()>;

pub struct Rendezvous {
    pub caller: Caller,
    tickets: Receiver<Ticket>,
}

/// The holder's side.
#[derive(Clone)]
pub struct Caller {
    errands: Errands,
    queue: Sender<Ticket>,
}

impl Rendezvous {
    pub fn new(errands: Errands) -> Self {
        let (queue, tickets) = channel();
        Self { caller: Caller { errands, queue }, tickets }
    }

    /// To be called after the last read of the ring before a sleep, since that read may have taken a caller's wake-up.
    pub fn take_tickets(&self) -> Vec<Ticket> {
        self.tickets.try_iter().collect()
    }
}

impl Caller {
    pub fn await_collector(&self) {
        let (ticket, dropped) = channel();
        let _ = self.queue.send(ticket);
        self.errands.wake();
        let _ = dropped.recv_timeout(LONGEST_WAIT);
    }
}
