//! CPython's allocator for small objects. Its memory is in aligned pools, each with a header and blocks of one size.

use super::census::Census;
use super::memory::Memory;
use crate::event::Address;
use crate::profile::inspection::Heap;

const HEADER: u64 = 48;
const STEP: u64 = 16;
const CLASSES: u64 = 32;
/// Before 3.10, and since.
const POOL_BYTES: [u64; 2] = [4 << 10, 16 << 10];

struct Pool {
    start: Address,
    bytes: u64,
    size: u64,
    live: u64,
    first_free: Address,
    /// So many blocks have ever been handed out or listed as free.
    begun: u64,
}

impl Pool {
    /// Its header has the number of live blocks, the first free one, two links, the arena's index with the size class,
    /// and the offsets of the next unused block and of the last possible one.
    fn at(memory: &mut Memory, start: Address) -> Option<Self> {
        let [live, first_free, _, _, indices, offsets] = memory.words(start)?;
        let size = (Some(indices >> 32).filter(|&class| class < CLASSES)? + 1) * STEP;
        let (bytes, used) = ((offsets >> 32) + size, u64::from(offsets as u32).checked_sub(HEADER)?);
        let is_pool =
            POOL_BYTES.contains(&bytes) && start.is_multiple_of(bytes) && used % size == 0 && HEADER + used <= bytes;
        is_pool.then_some(Self { start, bytes, size, live: u64::from(live as u32), first_free, begun: used / size })
    }

    /// By block, whether it is free. `None` if the list disagrees with the header.
    fn free_blocks(&self, memory: &mut Memory) -> Option<Vec<bool>> {
        let (mut free, mut next) = (vec![false; self.begun as usize], self.first_free);
        for _ in 0..self.begun.checked_sub(self.live)? {
            let offset = next.checked_sub(self.start + HEADER).filter(|offset| offset % self.size == 0)?;
            *free.get_mut((offset / self.size) as usize).filter(|is_free| !**is_free)? = true;
            next = memory.word(next)?;
        }
        (next == 0).then_some(free)
    }
}

/// Counts the pool that starts at this page, if there is one.
pub fn pool(census: &mut Census, heap: &mut Heap, start: Address) -> Option<()> {
    let pool = Pool::at(&mut census.memory, start)?;
    let pages = start..start + pool.bytes;
    census.claim(heap, &pages)?;
    let free = pool.free_blocks(&mut census.memory).or_else(|| {
        pages.clone().step_by(POOL_BYTES[0] as usize).for_each(|page| census.memory.forget(page));
        Pool::at(&mut census.memory, start)
            .filter(|now| (now.size, now.bytes) == (pool.size, pool.bytes))?
            .free_blocks(&mut census.memory)
    });
    let Some(free) = free else {
        census.unread_bytes = census.disown(heap, &pages).saturating_add(census.unread_bytes);
        return Some(());
    };
    for (block, _) in (start + HEADER..).step_by(pool.size as usize).zip(free).filter(|(_, is_free)| !is_free) {
        census.block(heap, block..block + pool.size, block);
    }
    Some(())
}
