//! Finding the unwind rule for a code address.
//!
//! The collector fills `RULES` by file and offset, so one rule serves every process. In front of it stands a
//! direct-mapped cache by address, whose tags include a salt that changes whenever a process maps new code.

use aya_ebpf::bindings::BPF_F_NO_PREALLOC;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap};
use tracer_ebpf::arch::Rule;
use tracer_ebpf::hash::mix;

use crate::base::failure::{self, Failure};
use crate::base::kernel::{Found, current, field, find_vma, page_size, setting};
use crate::base::scratch::RECENT_RULES;
use crate::base::shared::{self, Word};
use crate::base::{file, vma};

const CACHE_BITS: u32 = 15;
const EPOCHS: u32 = 4096;

/// `check` is the xor of the tag and the rest, so an entry that two CPUs tore matches nothing.
#[repr(C)]
struct Cached {
    check: Word,
    rule: Word,
    location: Word,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct RuleKey {
    file_key: u64,
    offset: u64,
}

#[map]
static RULES: HashMap<RuleKey, Word> = HashMap::with_max_entries(1 << 17, BPF_F_NO_PREALLOC);

/// One value, since a lookup for each entry would pass each frame's key through memory.
#[map]
static RULE_CACHE: Array<[Cached; 1 << CACHE_BITS]> = Array::with_max_entries(1, 0);

/// Spaces that share a slot only refill each other's cache entries.
#[map]
static CODE_EPOCHS: Array<Word> = Array::with_max_entries(EPOCHS, 0);

#[inline(always)]
pub fn add(file_key: u64, offset: u64, rule: u64) -> bool {
    failure::unless(RULES.insert(RuleKey { file_key, offset }, Word::new(rule), 0).is_ok(), Failure::RulesFull)
}

/// Identifies the code that an address space has mapped at present.
#[inline(always)]
pub fn salt(space: u32) -> u64 {
    mix(u64::from(space) << 32, CODE_EPOCHS.get(space % EPOCHS).map_or(0, Word::get))
}

#[inline(always)]
pub fn code_changed(space: u32) {
    if let Some(epoch) = CODE_EPOCHS.get(space % EPOCHS) {
        epoch.add(1);
    }
}

/// The rule at `address`, and a hash of that place in the code which is the same in every process. When there is no rule
/// yet, `file_key` says under which key it is wanted.
#[inline(always)]
pub fn find(salt: u64, address: u64, file_key: &mut u64) -> (Option<Rule>, u64) {
    let tag = salt ^ address;
    if let Some((rule, location)) = cached_entry(tag) {
        return (Some(Rule::from_bits(rule)), location);
    }
    let (rule, key) = look_up(address);
    let location = if key.file_key == 0 { tag } else { mix(key.file_key, key.offset) };
    *file_key = key.file_key;
    let Some(slot) = slot(tag).filter(|_| rule != 0) else { return (None, location) };
    slot.check.set(tag ^ rule ^ location);
    slot.rule.set(rule);
    slot.location.set(location);
    (Some(Rule::from_bits(rule)), location)
}

#[inline(always)]
pub fn cached(salt: u64, address: u64) -> Option<Rule> {
    cached_entry(salt ^ address).map(|(rule, _)| Rule::from_bits(rule))
}

/// Outer frames seldom change. Since the next height of the stack follows from the rule last used at this one, the CPU
/// can run ahead of the return addresses, which it only has to compare.
#[inline(always)]
pub fn recent(recent: &mut [[u64; 2]; RECENT_RULES], salt: u64, address: u64, sp: u64) -> Option<Rule> {
    let [tag, rule] = &mut recent[(sp / 16) as usize % RECENT_RULES];
    if *tag != salt ^ address {
        (*tag, *rule) = (salt ^ address, cached_entry(salt ^ address)?.0);
    }
    Some(Rule::from_bits(*rule))
}

#[inline(always)]
fn cached_entry(tag: u64) -> Option<(u64, u64)> {
    let slot = slot(tag)?;
    let (rule, location) = (slot.rule.get(), slot.location.get());
    (slot.check.get() ^ rule ^ location == tag).then_some((rule, location))
}

#[inline(always)]
fn slot(tag: u64) -> Option<&'static Cached> {
    let index = (tag ^ (tag >> CACHE_BITS)) & ((1 << CACHE_BITS) - 1);
    Some(&RULE_CACHE.get(0)?[index as usize])
}

#[inline(always)]
fn look_up(address: u64) -> (u64, RuleKey) {
    let mut key = RuleKey { file_key: 0, offset: address };
    let is_found = if setting!(layout.gap_node_slots) == 0 || setting!(layout.leaf_type) == 0 {
        !matches!(find_vma(address, locate, &mut key), Found::Busy)
    } else {
        // The kernel's own search works once in each page fault, and takes a lock that other programs watch.
        let vma = vma::holding(field!(current(), task_mm), address);
        vma != 0 && locate(0, vma, &mut key) == 0
    };
    let rule = match key.file_key {
        _ if !failure::unless(is_found, Failure::MappingsBusy) => 0,
        // Code with no file comes from a JIT, which has frame pointers or nothing.
        0 => Rule::FRAME_POINTER.to_bits(),
        _ => shared::find(&RULES, key).map_or(0, Word::get),
    };
    (rule, key)
}

#[inline(always)]
extern "C" fn locate(_task: u64, vma: u64, key: &mut RuleKey) -> u64 {
    let file = field!(vma, vma_file);
    if file != 0 {
        key.file_key = file::version(field!(file, file_inode));
        key.offset = key.offset - field!(vma, vma_start) + field!(vma, vma_pgoff) * page_size();
    }
    0
}
