//! Sending records, waking the collector in batches, and counting what does not fit.

use aya_ebpf::bindings::{BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP};
use aya_ebpf::helpers::generated::bpf_ringbuf_output;
use aya_ebpf::macros::map;
use aya_ebpf::maps::RingBuf;
use tracer_ebpf::record::{Header, class, kind, loss_mark};

use super::failure::Failure;
use super::kernel::setting;
use super::shared::Word;
use super::totals::{HEAP_OFF, LOST, NEW_FILES, PYTHON_SEEN, lose};

#[map]
static RING: RingBuf = RingBuf::with_byte_size(4096, 0);

/// Whether at least this many eighths of the ring are unread.
#[inline(always)]
pub fn filled(eighths: u32) -> bool {
    RING.query(BPF_RB_AVAIL_DATA.into()) >= u64::from(setting!(ring_bytes) / 8 * eighths)
}

/// The counts of [`tracer_ebpf::record::run`].
pub static RUNS: Word = Word::new(0);

#[inline(always)]
pub fn header(kind: u8, detail: u8, space: u32) -> Header {
    Header { kind, detail, losses: 0, space, runs: RUNS.get() }
}

/// Sends the record that `build` makes once it has its place in the ring, and returns whether there was one.
///
/// A level that is read inside `build` is therefore never older than one that comes before it.
#[inline(always)]
pub fn send<T: 'static>(class: usize, kind: u8, detail: u8, space: u32, build: impl FnOnce(Header) -> T) -> bool {
    let (header, unread) = (header(kind, detail, space), RING.query(BPF_RB_AVAIL_DATA.into()));
    let size = u64::from(setting!(ring_bytes));
    // Heap records are the flood, so they leave the last eighth to the records that give the totals.
    if class == class::HEAP && unread >= size / 8 * 7 {
        lose(class, Failure::RingKeptForTotals);
        return false;
    }
    let Some(mut place) = RING.reserve::<T>(0) else {
        lose(class, Failure::RingFull);
        return false;
    };
    place.write(build(Header { losses: loss_mark(LOST[class].get()), ..header }));
    // A wake-up costs microseconds, so only the record that crosses a 32nd of the ring causes one.
    let crosses = (unread ^ (unread + size_of::<T>() as u64 + 8)) >= size / 32;
    place.submit(if crosses { BPF_RB_FORCE_WAKEUP } else { BPF_RB_NO_WAKEUP }.into());
    true
}

/// Without room there are other records to come, so nothing is lost.
#[inline(always)]
pub fn tick() {
    Long { head: header(kind::TICK, 0, 0), tail: () }.send(0, false);
}

/// A process has new code. The collector must open a new file while that exists, and must probe an allocator or announce
/// an interpreter before much of it has run. Otherwise it can wait, which spares a short process a tenth of its cost.
#[inline(always)]
pub fn wake_for_code() {
    let is_urgent = NEW_FILES.swap(0) | PYTHON_SEEN.get() != 0 || (setting!(heap) != 0 && HEAP_OFF.get() == 0);
    if is_urgent && let Some(place) = RING.reserve::<u64>(0) {
        place.discard(BPF_RB_FORCE_WAKEUP.into());
    }
}

/// A record with room for the bytes that follow it.
#[repr(C)]
pub struct Long<Head, Tail> {
    pub head: Head,
    pub tail: Tail,
}

impl<Head, Tail> Long<Head, Tail> {
    /// The caller decides what a failure means.
    #[inline(always)]
    pub fn send(&self, tail_bytes: u64, urgent: bool) -> bool {
        let flags = if urgent { BPF_RB_FORCE_WAKEUP } else { BPF_RB_NO_WAKEUP };
        let length = size_of::<Head>() as u64 + tail_bytes.min(size_of::<Tail>() as u64);
        let (ring, record) = ((&raw const RING).cast_mut().cast(), (&raw const *self).cast_mut().cast());
        // SAFETY: the helper only reads the record, which has at least that length.
        unsafe { bpf_ringbuf_output(ring, record, length, flags.into()) == 0 }
    }
}
