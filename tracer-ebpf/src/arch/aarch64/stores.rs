//! Telling a load from a store. The kernel's event for a page fault does not say which it was.

/// Whether an instruction that has faulted only reads. Those that copy or fill memory count as stores.
#[inline(always)]
pub const fn is_load(instruction: u32) -> bool {
    const fn has(instruction: u32, mask: u32, bits: u32) -> bool {
        instruction & mask == bits
    }
    let reads = instruction >> 22 & 1 == 1;
    if has(instruction, 0x1e00_0000, 0x0400_0000) {
        // SVE
        instruction >> 29 != 0b111
    } else if !has(instruction, 0x0a00_0000, 0x0800_0000) {
        // Of the instructions for the cache, only those that fill a line with zeros or tags write.
        has(instruction, 0xfff8_f000, 0xd508_7000) && !has(instruction, !0xff, 0xd50b_7400)
    } else if has(instruction, 0x3f20_0000, 0x0820_0000) {
        // An exclusive pair, or else a compare and swap.
        reads && has(instruction, 0x8080_0000, 0x8000_0000)
    } else if has(instruction, 0x3b00_0000, 0x1800_0000) {
        // Relative to the instruction.
        true
    } else if has(instruction, 0x3b20_0c00, 0x3820_0000) {
        // Atomic, but for `ldapr`.
        has(instruction, 0xf000, 0xc000)
    } else if has(instruction, 0xff20_0000, 0xd920_0000) {
        // Of tags.
        reads && has(instruction, 0x0c00, 0)
    } else if has(instruction, 0x3b20_0c00, 0x1900_0400) {
        false
    } else if has(instruction, 0x1c00_0000, 0x1800_0000) {
        // One general register, which a load may extend by its sign.
        instruction >> 22 & 3 != 0
    } else {
        reads
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_class_of_access_is_told_apart() {
        let loads = [
            (0xf940_0420, "ldr x0, [x1, #8]"),
            (0x3862_6820, "ldrb w0, [x1, x2]"),
            (0xb880_4420, "ldrsw x0, [x1], #4"),
            (0xa940_0440, "ldp x0, x1, [x2]"),
            (0x3dc0_0020, "ldr q0, [x1]"),
            (0x4c40_7020, "ld1 {v0.16b}, [x1]"),
            (0xc85f_fc20, "ldaxr x0, [x1]"),
            (0xc87f_8440, "ldaxp x0, x1, [x2]"),
            (0xf8bf_c020, "ldapr x0, [x1]"),
            (0xf840_0820, "ldtr x0, [x1]"),
            (0x5800_0000, "ldr x0, ."),
            (0xa400_a020, "ld1b z0.b, p0/z, [x1]"),
            (0xd960_0020, "ldg x0, [x1]"),
            (0xd50b_7b20, "dc cvau, x0"),
        ];
        let stores = [
            (0xf900_0420, "str x0, [x1, #8]"),
            (0x3822_6820, "strb w0, [x1, x2]"),
            (0xa9bf_07e0, "stp x0, x1, [sp, #-16]!"),
            (0x3d80_0020, "str q0, [x1]"),
            (0x4c00_7020, "st1 {v0.16b}, [x1]"),
            (0xc800_fc41, "stlxr w0, x1, [x2]"),
            (0xc8e0_fc41, "casal x0, x1, [x2]"),
            (0x4860_7c82, "caspa x0, x1, x2, x3, [x4]"),
            (0xf8e0_0041, "ldaddal x0, x1, [x2]"),
            (0xf8e0_8041, "swpal x0, x1, [x2]"),
            (0xf800_0820, "sttr x0, [x1]"),
            (0xe400_e020, "st1b z0.b, p0, [x1]"),
            (0xd50b_7423, "dc zva, x3"),
            (0xd50b_7480, "dc gzva, x0"),
            (0xd960_0820, "stzg x0, [x1]"),
            (0xd9a0_0820, "st2g x0, [x1]"),
            (0x1941_0440, "cpyfm [x0]!, [x1]!, x2!"),
            (0x0000_0000, "udf #0"),
        ];
        loads.into_iter().for_each(|(word, text)| assert!(is_load(word), "{text}"));
        stores.into_iter().for_each(|(word, text)| assert!(!is_load(word), "{text}"));
    }
}
