//! Reading the kernel's ring, and keeping it empty while the collector is busy with something else.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::Thread;
use std::time::Duration;

use aya::maps::{MapData, RingBuf};
use bytes::{Buf, BufMut, BytesMut};

use crate::host::priority::Priority;

/// Beyond this the ring fills, and the kernel counts what it drops.
const MAX_SPOOLED_BYTES: usize = 256 << 20;
const SPOOL_PERIOD: Duration = Duration::from_millis(2);

pub struct Ring {
    kernel: RingBuf<MapData>,
    kernel_bytes: usize,
    /// Records that have left the kernel's ring, each behind its length.
    spooled: BytesMut,
}

impl Ring {
    pub fn new(kernel: RingBuf<MapData>, kernel_bytes: usize) -> Self {
        Self { kernel, kernel_bytes, spooled: BytesMut::new() }
    }

    /// Passes on up to `most` records, for as long as `each` says to go on. Returns whether more may be waiting.
    #[inline]
    pub fn take(&mut self, most: usize, mut each: impl FnMut(&[u8]) -> bool) -> bool {
        if !self.spooled.is_empty() {
            self.spool();
            for _ in 0..most {
                let Ok(length) = self.spooled.try_get_u32_le() else { break };
                let goes_on = each(&self.spooled[..length as usize]);
                self.spooled.advance(length as usize);
                if !goes_on {
                    break;
                }
            }
            if self.spooled.is_empty() {
                self.spooled = BytesMut::new();
            }
            return true;
        }
        for _ in 0..most {
            let Some(record) = self.kernel.next() else { return false };
            if !each(&record) {
                break;
            }
        }
        true
    }

    pub fn most_unread_bytes(&self) -> usize {
        self.kernel_bytes + self.spooled.len()
    }

    /// Runs `work` while another thread sets the arriving records aside.
    pub fn spool_during<T>(&mut self, work: impl FnOnce() -> T) -> T {
        /// Set on drop, so that a panic in `work` ends the other thread too.
        struct Done<'a>(&'a AtomicBool, Thread);
        impl Drop for Done<'_> {
            fn drop(&mut self) {
                self.0.store(true, Ordering::Relaxed);
                self.1.unpark();
            }
        }
        let done = AtomicBool::new(false);
        std::thread::scope(|scope| {
            let spooler = scope.spawn(|| {
                let _priority = Priority::favoured();
                while !done.load(Ordering::Relaxed) {
                    self.spool();
                    std::thread::park_timeout(SPOOL_PERIOD);
                }
            });
            let _done = Done(&done, spooler.thread().clone());
            work()
        })
    }

    fn spool(&mut self) {
        while self.spooled.len() < MAX_SPOOLED_BYTES {
            let Some(record) = self.kernel.next() else { break };
            self.spooled.put_u32_le(record.len() as u32);
            self.spooled.put_slice(&record);
        }
    }
}

impl AsFd for Ring {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.kernel.as_fd()
    }
}
