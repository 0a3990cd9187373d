//! Where each version of CPython keeps its frames. A version lists what has changed since the one before.
//!
//! The offsets are `offsetof` on the interpreter's own headers, and the end-to-end tests run on each version.

use tracer_ebpf::python::Layout;

const V3_10: Layout = Layout {
    runtime_main: 40,
    interpreter_threads: 8,
    thread_next: 8,
    thread_id: 176,
    thread_c_frame: 48,
    c_frame_previous: 8,
    frame_is_in_c_frame: 0,
    innermost_frame: 24,
    frame_bytes: 104,
    frame_previous: 24,
    frame_code: 32,
    frame_instruction: 96,
    frame_entry: 0,
    entry_from: 0,
    entry_is_shim: 0,
    code_first_line: 40,
    code_file: 104,
    code_name: 112,
    code_lines: 120,
    code_instructions: 0,
    frame_copy: 0,
    code_copies: 0,
    object_length: 16,
    string_width_bit: 2,
};

const V3_11: Layout = Layout {
    runtime_main: 48,
    interpreter_threads: 16,
    thread_id: 152,
    thread_c_frame: 56,
    c_frame_previous: 16,
    frame_is_in_c_frame: 1,
    innermost_frame: 8,
    frame_bytes: 72,
    frame_previous: 48,
    frame_instruction: 56,
    frame_entry: 68,
    entry_from: 1,
    code_first_line: 72,
    code_file: 112,
    code_name: 120,
    code_lines: 136,
    code_instructions: 184,
    ..V3_10
};

const V3_12: Layout = Layout {
    interpreter_threads: 72,
    thread_id: 136,
    c_frame_previous: 8,
    innermost_frame: 0,
    frame_previous: 8,
    frame_code: 0,
    frame_entry: 70,
    entry_from: 3,
    entry_is_shim: 1,
    code_first_line: 68,
    code_instructions: 192,
    ..V3_11
};

const V3_13: Layout = Layout {
    runtime_main: 640,
    interpreter_threads: 7344,
    thread_id: 152,
    thread_c_frame: 0,
    frame_is_in_c_frame: 0,
    innermost_frame: 72,
    code_instructions: 200,
    ..V3_12
};

const V3_14: Layout = Layout { runtime_main: 816, frame_bytes: 80, frame_entry: 74, code_instructions: 208, ..V3_13 };

/// Without the GIL, every object's header is 16 bytes longer.
const FREE_3_13: Layout = Layout {
    code_first_line: 84,
    code_file: 128,
    code_name: 136,
    code_lines: 152,
    code_instructions: 216,
    object_length: 32,
    ..V3_13
};

const FREE_3_14: Layout = Layout {
    runtime_main: 816,
    frame_bytes: 80,
    frame_entry: 78,
    code_instructions: 232,
    frame_copy: 72,
    code_copies: 224,
    string_width_bit: 8,
    ..FREE_3_13
};

#[derive(Clone, Copy, Debug)]
pub struct Version {
    pub minor: u8,
    pub is_free_threaded: bool,
    pub layout: &'static Layout,
}

impl Version {
    pub fn find(minor: u8, is_free_threaded: bool) -> Option<Self> {
        let layout = match (minor, is_free_threaded) {
            (10, false) => &V3_10,
            (11, false) => &V3_11,
            (12, false) => &V3_12,
            (13, false) => &V3_13,
            (14, false) => &V3_14,
            (13, true) => &FREE_3_13,
            (14, true) => &FREE_3_14,
            _ => return None,
        };
        Some(Self { minor, is_free_threaded, layout })
    }
}
