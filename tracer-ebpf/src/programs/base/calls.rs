//! What each system call means, as a table. The verifier would follow each branch of a `match` on the number by itself.

use tracer_ebpf::arch::{self, CALL_NUMBERS};
use tracer_ebpf::call::Call;

use super::kernel::widened;

static CALLS: [Call; CALL_NUMBERS as usize + 1] = {
    let (mut calls, mut number) = ([Call::Other; _], 0);
    while number < CALL_NUMBERS {
        calls[number as usize] = arch::call(number);
        number += 1;
    }
    calls
};

#[inline(always)]
pub fn call(number: u32) -> Call {
    CALLS[widened(number).min(CALL_NUMBERS.into()) as usize]
}
