//! Reading the Python frames of a stopped thread.

use rustc_hash::FxHashMap;
use tracer_ebpf::arch::is_same_thread;
use tracer_ebpf::python::{Code, Interpreter, MAX_ENTRIES, MAX_THREADS};
use tracer_ebpf::unwind::Memory;

use super::window::Window;
use crate::capture::python::{Entry, Running};
use crate::event::Address;
use crate::launch::tracee::Tracee;

/// Innermost first. `thread_pointer` leads to `pthread_self()`, by which CPython knows the thread.
pub fn entries(tracee: Tracee, thread_pointer: Address, running: &mut Running) -> Vec<Entry> {
    let Interpreter { runtime, layout } = running.interpreter;
    let word = |address| tracee.word(address).unwrap_or(0);
    let follow =
        |pointer: Address, offset: u16| if pointer == 0 { 0 } else { word(pointer.wrapping_add(offset.into())) };
    let first = follow(follow(runtime, layout.runtime_main), layout.interpreter_threads);
    let states = std::iter::successors(Some(first), |&state| Some(follow(state, layout.thread_next)));
    let mut states = states.take_while(|&state| state != 0).take(MAX_THREADS as usize);
    let state = states.find(|&state| is_same_thread(thread_pointer, follow(state, layout.thread_id))).unwrap_or(0);
    let mut c_frame = if layout.thread_c_frame == 0 { 0 } else { follow(state, layout.thread_c_frame) };
    let mut frame = follow(if layout.frame_is_in_c_frame == 0 { state } else { c_frame }, layout.innermost_frame);

    // Frames lie side by side, and an import runs the same few functions at every level.
    let (mut entries, mut window, mut keys) = (Vec::new(), Window::new(tracee), FxHashMap::default());
    while frame != 0 && entries.len() < MAX_ENTRIES - 1 {
        let Some(call) = fields(&mut window, frame, layout.frame_bytes).map(|at| layout.call(at)) else { break };
        if call.is_entry && layout.entry_is_shim != 0 {
            entries.push(Entry::Anchor(frame));
        } else {
            let Some(key) = *keys.entry(call.code).or_insert_with(|| key_of(tracee, call.code, running)) else { break };
            entries.push(Entry::Frame(key, layout.position(&call, word)));
            if call.is_entry {
                entries.push(Entry::Anchor(c_frame));
                c_frame = follow(c_frame, layout.c_frame_previous);
            }
        }
        frame = call.previous;
    }
    entries
}

/// The key of a code object, whose names and lines `running` then has.
fn key_of(tracee: Tracee, address: Address, running: &mut Running) -> Option<u64> {
    let layout = running.interpreter.layout;
    let code = layout.code(fields(&mut Window::new(tracee), address, layout.code_bytes())?);
    let key = code.key(0, address);
    if !running.knows(key) {
        let parts = [0, 1, 2, 3].map(|part| {
            let object = code.parts[part as usize];
            let length = tracee.word(object.wrapping_add(layout.object_length.into())).unwrap_or(0);
            tracee.readable(object, Code::part_bytes(part, length))
        });
        running.define(key, parts.each_ref().map(Vec::as_slice), code.first_line);
    }
    Some(key)
}

/// Copies the start of an object. The result gives what starts at an offset in it, up to the end of that word.
fn fields(window: &mut Window, address: Address, length: u16) -> Option<impl Fn(u16) -> u64 + use<>> {
    let mut words = [0; 32];
    for (word, offset) in words.iter_mut().zip((0..length).step_by(8)) {
        *word = window.word(address.wrapping_add(offset.into()))?;
    }
    Some(move |offset: u16| words[usize::from(offset / 8)] >> (offset % 8 * 8))
}
