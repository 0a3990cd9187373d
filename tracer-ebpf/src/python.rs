//! Where a CPython interpreter keeps its frames, and what their fields mean. Both backends read them with this.

use crate::hash::mix;

/// The most entries in a [`PythonFrames`](crate::record::PythonFrames) record. A power of two.
pub const MAX_ENTRIES: usize = 512;
/// How far the list of thread states is searched.
pub const MAX_THREADS: u32 = 4096;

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
        /// Where a thread can run a copy of the instructions: the frame has its index, and the code a table of them. Else 0.
        pub frame_copy: u16,
        pub code_copies: u16,
        /// Of `str` and `bytes`. It is the first field after the header that all objects have.
        pub object_length: u16,
        /// The lowest bit of the width of a `str`'s letters, in its flags.
        pub string_width_bit: u16,
    }

    pub struct Interpreter {
        /// The address of `_PyRuntime`.
        pub runtime: u64,
        pub layout: Layout,
    }
}

/// One frame.
#[derive(Clone, Copy)]
pub struct Call {
    pub previous: u64,
    pub code: u64,
    /// It is the outermost of its evaluation call.
    pub is_entry: bool,
    instruction: u64,
    copy: u64,
}

/// One code object.
#[derive(Clone, Copy)]
pub struct Code {
    /// The objects with its name, its file, its line table and its qualified name.
    pub parts: [u64; 4],
    pub first_line: u64,
}

impl Code {
    /// Never 0. A code object can be freed and its address used again, so its parts count too.
    #[inline(always)]
    pub fn key(&self, space: u32, address: u64) -> u64 {
        let [name, file, lines, _] = self.parts;
        mix(mix(mix(mix(mix(u64::from(space) << 32 | self.first_line, 1), address), name), file), lines) | 1
    }

    /// How much of a part to read at most, given its length: the header, and up to four bytes for each letter of a string.
    #[inline(always)]
    pub fn part_bytes(part: u64, length: u64) -> u64 {
        80 + if part == 2 { length.min(256 << 10) } else { length.min(1024) * 4 }
    }
}

/// `at` gives what starts at an offset in a copy of the object, up to the end of that word.
impl Layout {
    #[inline(always)]
    pub fn call(&self, at: impl Fn(u16) -> u64) -> Call {
        Call {
            previous: at(self.frame_previous),
            // From 3.14 on, the low bits of the pointer are tags.
            code: at(self.frame_code) & !7,
            is_entry: at(self.frame_entry) as u8 >= self.entry_from as u8,
            instruction: at(self.frame_instruction),
            copy: if self.frame_copy == 0 { 0 } else { u64::from(at(self.frame_copy) as u32) },
        }
    }

    /// The line table is the last field that is needed.
    #[inline(always)]
    pub fn code_bytes(&self) -> u16 {
        self.code_lines + 8
    }

    #[inline(always)]
    pub fn code(&self, at: impl Fn(u16) -> u64) -> Code {
        let qualified = self.code_name + if self.code_instructions == 0 { 0 } else { 8 };
        let parts = [at(self.code_name), at(self.code_file), at(self.code_lines), at(qualified)];
        Code { parts, first_line: u64::from(at(self.code_first_line) as u32) }
    }

    /// The index of the frame's instruction. `word` reads the target's memory.
    #[inline(always)]
    pub fn position(&self, call: &Call, word: impl Fn(u64) -> u64) -> u64 {
        let start = match (self.code_instructions, call.copy) {
            (0, _) => return u64::from(call.instruction as u32),
            (offset, 0) => call.code.wrapping_add(offset.into()),
            // The table starts with its length.
            (_, copy) => word(word(call.code.wrapping_add(self.code_copies.into())).wrapping_add(8 + 8 * copy)),
        };
        call.instruction.wrapping_sub(start) / 2
    }
}
