//! What tracer's BPF programs and its collector share: records, settings and the unwinding step.
//!
//! This crate is internal to tracer. Its items change with the BPF object and are not a stable API.
#![no_std]
#![doc(hidden)]

/// Declares structs that cross between kernel and user space as plain bytes, with no padding.
macro_rules! plain {
    ($($(#[$meta:meta])* pub struct $name:ident $body:tt)*) => {$(
        $(#[$meta])*
        #[repr(C)]
        #[derive(Clone, Copy)]
        #[cfg_attr(
            not(target_arch = "bpf"),
            derive(Debug, Default, PartialEq, zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)
        )]
        pub struct $name $body
    )*};
}

pub mod arch;
pub mod call;
pub mod hash;
pub mod mark;
pub mod python;
pub mod record;
pub mod state;
pub mod unwind;
