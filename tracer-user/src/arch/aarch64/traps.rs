//! Functions to time a trap on. The kernel emulates the first instruction of one, and single-steps that of the other.

#[unsafe(naked)]
pub extern "C" fn starts_emulated() {
    std::arch::naked_asm!("adr x0, .", "ret")
}

#[unsafe(naked)]
pub extern "C" fn starts_stepped() {
    std::arch::naked_asm!("mov x0, #0", "ret")
}
