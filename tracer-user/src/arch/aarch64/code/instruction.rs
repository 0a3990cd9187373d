//! The few instructions that tracer must tell apart. Each is one word of 32 bits.

pub const LONGEST_INSTRUCTION: usize = 4;

/// x0 to x30. In each instruction, 31 is either `sp` or zero.
pub type Register = u32;
pub const FP: Register = 29;

/// Distances are in bytes, from the instruction itself.
#[derive(Clone, Copy, PartialEq)]
pub enum Instruction {
    Jump(i64),
    Call(i64),
    /// `if_zero` is the register of a `cbz`.
    Branch {
        distance: i64,
        if_zero: Option<Register>,
    },
    JumpTo(Register),
    CallTo(Register),
    Return,
    /// A jump or a return that checks a signature, which the kernel cannot probe.
    SignedJump,
    Trap,
    /// `adr`, or `adrp`, whose distance is between pages of 4 KiB.
    Address {
        to: Register,
        distance: i64,
        by_page: bool,
    },
    /// Of 64 bits, at a fixed offset.
    Load {
        to: Register,
        base: Register,
        offset: u64,
    },
    Move {
        to: Register,
        from: Register,
    },
    ShiftRight {
        to: Register,
        from: Register,
        bits: u32,
    },
    Compare {
        register: Register,
        with: u32,
    },
    /// Any other that changes nothing but this register and the flags.
    Compute(Register),
    /// A store to the stack, or the signing of the return address.
    Save,
    /// `nop`, or the mark of a place that may be jumped to.
    Nothing,
    Other,
}

/// Each instruction with its offset.
pub fn decode_all(code: &[u8]) -> impl Iterator<Item = (u64, Instruction)> {
    (0..).step_by(LONGEST_INSTRUCTION).zip(code.as_chunks().0.iter().map(|&bytes| decode(u32::from_le_bytes(bytes))))
}

fn decode(word: u32) -> Instruction {
    use Instruction::*;
    let is = |mask: u32, bits: u32| word & mask == bits;
    let field = |lowest: u32, width: u32| word >> lowest & ((1 << width) - 1);
    let signed = |lowest: u32, width: u32| i64::from((word << (32 - lowest - width)) as i32 >> (32 - width));
    let (to, from) = (field(0, 5), field(5, 5));
    match word {
        _ if is(0xfc00_0000, 0x1400_0000) => Jump(4 * signed(0, 26)),
        _ if is(0xfc00_0000, 0x9400_0000) => Call(4 * signed(0, 26)),
        _ if is(0xff00_0000, 0x5400_0000) || is(0x7e00_0000, 0x3400_0000) => {
            Branch { distance: 4 * signed(5, 19), if_zero: is(0xff00_0000, 0xb400_0000).then_some(to) }
        }
        _ if is(0x7e00_0000, 0x3600_0000) => Branch { distance: 4 * signed(5, 14), if_zero: None },
        _ if is(0xffff_fc1f, 0xd61f_0000) => JumpTo(from),
        _ if is(0xfeff_f000, 0xd63f_0000) => CallTo(from),
        _ if is(0xffff_fc1f, 0xd65f_0000) => Return,
        _ if is(0xfe00_0000, 0xd600_0000) => SignedJump,
        // brk and udf
        _ if is(0xffe0_001f, 0xd420_0000) || is(0xffff_0000, 0) => Trap,
        _ if is(0x1f00_0000, 0x1000_0000) => {
            let (distance, by_page) = (4 * signed(5, 19) + i64::from(field(29, 2)), field(31, 1) == 1);
            Address { to, distance: if by_page { distance << 12 } else { distance }, by_page }
        }
        _ if is(0xffc0_0000, 0xf940_0000) => Load { to, base: from, offset: 8 * u64::from(field(10, 12)) },
        _ if is(0xffe0_ffe0, 0xaa00_03e0) => Move { to, from: field(16, 5) },
        _ if is(0xffc0_fc00, 0xd340_fc00) => ShiftRight { to, from, bits: field(16, 6) },
        _ if is(0xffc0_001f, 0xf100_001f) => Compare { register: from, with: field(10, 12) },
        _ if is(0x1c00_0000, 0x1000_0000) || is(0x0e00_0000, 0x0a00_0000) => Compute(to),
        // stp and str, from sp; paciasp and pacibsp
        _ if is(0xfe40_03e0, 0xa800_03e0) || is(0xfec0_03e0, 0xf800_03e0) && !is(0x0120_0c00, 0x0020_0000) => Save,
        0xd503_233f | 0xd503_237f => Save,
        _ if word == 0xd503_201f || is(0xffff_ff3f, 0xd503_241f) => Nothing,
        _ => Other,
    }
}

#[cfg(test)]
pub fn assemble(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}
