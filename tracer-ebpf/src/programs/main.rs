//! tracer's BPF programs. They report what the kernel sees; the collector computes everything else.
#![no_std]
#![no_main]
#![feature(asm_experimental_arch, core_intrinsics, stmt_expr_attributes)]
#![allow(internal_features)]

mod arch;
mod base;
mod hooks;
mod stack;
mod tree;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // The verifier rejects an endless loop, so a program that could panic does not load.
    loop {}
}

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";
