//! The BPF object, with its calls of kernel functions filled in. aya 0.14 cannot relocate those.

use anyhow::{Context, Result};
use object::{Object as _, ObjectSection, SectionKind};
use tracer_ebpf::state::placeholder;
use zerocopy::IntoBytes;

static BUILT: &[u8] = aya::include_bytes_aligned!("../../../../tracer.bpf.o");

/// An instruction as a word: its operation, its registers from bit 8, and its constant from bit 32.
const CALL: u64 = 0x85;
const OF_KERNEL_FUNCTION: u64 = 2 << 12;
const JUMP_TO_NEXT: u64 = 0x05;

/// Words, since the ELF reader wants them aligned.
pub struct Object(Vec<u64>);

impl Object {
    /// `preemption` has the BTF ids of `bpf_preempt_disable` and `bpf_preempt_enable`, where the kernel has them.
    pub fn link(preemption: Option<[u32; 2]>) -> Result<Self> {
        let mut words = vec![0u64; BUILT.len().div_ceil(8)];
        words.as_mut_bytes()[..BUILT.len()].copy_from_slice(BUILT);
        let placeholders =
            [placeholder::PREEMPT_DISABLE, placeholder::PREEMPT_ENABLE].map(|number| CALL | (number as u64) << 32);
        for section in object::File::parse(BUILT)?.sections().filter(|section| section.kind() == SectionKind::Text) {
            let (start, length) = section.file_range().context("a program has no code")?;
            for word in &mut words[start as usize / 8..][..length as usize / 8] {
                if let Some(index) = placeholders.iter().position(|placeholder| placeholder == word) {
                    *word =
                        preemption.map_or(JUMP_TO_NEXT, |ids| CALL | OF_KERNEL_FUNCTION | u64::from(ids[index]) << 32);
                }
            }
        }
        Ok(Self(words))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0.as_bytes()[..BUILT.len()]
    }
}
