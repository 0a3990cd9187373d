//! What BPF needs to know to read a CPython interpreter's frames.

/// The most entries in a [`PythonFrames`](crate::record::PythonFrames) record. A power of two.
pub const MAX_ENTRIES: usize = 512;

plain! {
    /// Offsets in one version's structures.
    pub struct Layout {
        pub runtime_main: u16,
        pub interpreter_threads: u16,
        pub thread_next: u16,
        pub thread_id: u16,
        /// Of the innermost evaluation call's record on the C stack; 0 where there is none.
        pub thread_c_frame: u16,
        pub c_frame_previous: u16,
        /// Whether `innermost_frame` counts from that record, and not from the thread's state.
        pub frame_is_in_c_frame: u16,
        pub innermost_frame: u16,
        pub frame_bytes: u16,
        pub frame_previous: u16,
        pub frame_code: u16,
        pub frame_instruction: u16,
        /// A frame is the outermost of its evaluation call when the byte at `frame_entry` is at least `entry_from`.
        pub frame_entry: u16,
        pub entry_from: u16,
        /// Whether such a frame is a placeholder on the C stack, and runs no code.
        pub entry_is_shim: u16,
        pub code_first_line: u16,
        pub code_file: u16,
        /// From 3.11 on, the qualified name is the next word.
        pub code_name: u16,
        pub code_lines: u16,
        /// 0 where a frame holds the index of its instruction, and not a pointer to it.
        pub code_instructions: u16,
    }

    pub struct Interpreter {
        /// The address of `_PyRuntime`.
        pub runtime: u64,
        pub layout: Layout,
    }
}
