//! Reading the Python frames of a stopped thread.

use tracer_ebpf::python::{Code, Interpreter, MAX_ENTRIES, MAX_THREADS};

use crate::arch::PAGE;
use crate::capture::python::{Entry, Running};
use crate::event::Address;
use crate::launch::tracee::Tracee;

/// Innermost first. `thread_pointer` is `pthread_self()`, by which CPython knows the thread.
pub fn entries(tracee: Tracee, thread_pointer: Address, running: &mut Running) -> Vec<Entry> {
    let Interpreter { runtime, layout } = running.interpreter;
    let word = |address| tracee.word(address).unwrap_or(0);
    let follow =
        |pointer: Address, offset: u16| if pointer == 0 { 0 } else { word(pointer.wrapping_add(offset.into())) };
    let first = follow(follow(runtime, layout.runtime_main), layout.interpreter_threads);
    let states = std::iter::successors(Some(first), |&state| Some(follow(state, layout.thread_next)));
    let mut states = states.take_while(|&state| state != 0).take(MAX_THREADS as usize);
    let state = states.find(|&state| follow(state, layout.thread_id) == thread_pointer).unwrap_or(0);
    let mut c_frame = if layout.thread_c_frame == 0 { 0 } else { follow(state, layout.thread_c_frame) };
    let mut frame = follow(if layout.frame_is_in_c_frame == 0 { state } else { c_frame }, layout.innermost_frame);

    let mut entries = Vec::new();
    while frame != 0 && entries.len() < MAX_ENTRIES - 1 {
        let Some(call) = fields(tracee, frame, layout.frame_bytes).map(|at| layout.call(at)) else { break };
        if call.is_entry && layout.entry_is_shim != 0 {
            entries.push(Entry::Anchor(frame));
        } else {
            let Some(code) = fields(tracee, call.code, layout.code_bytes()).map(|at| layout.code(at)) else { break };
            let key = code.key(0, call.code);
            if !running.knows(key) {
                let parts = [0, 1, 2, 3].map(|part| {
                    let object = code.parts[part as usize];
                    readable(tracee, object, Code::part_bytes(part, follow(object, layout.object_length)))
                });
                running.define(key, parts.each_ref().map(Vec::as_slice), code.first_line);
            }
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

/// Copies the start of an object. The result gives the word at an offset in it.
fn fields(tracee: Tracee, address: Address, length: u16) -> Option<impl Fn(u16) -> u64> {
    let mut bytes = [0; 256];
    tracee.read(address, &mut bytes[..length.into()])?;
    Some(move |offset: u16| bytes[offset.into()..].first_chunk().map_or(0, |&word| u64::from_le_bytes(word)))
}

/// Up to `length` bytes. An object can be the last in its mapping.
fn readable(tracee: Tracee, address: Address, length: u64) -> Vec<u8> {
    let (mut bytes, mut done) = (vec![0; length as usize], 0);
    while done < length {
        let start = address.wrapping_add(done);
        let end = length.min(done + PAGE - start % PAGE);
        if tracee.read(start, &mut bytes[done as usize..end as usize]).is_none() {
            break;
        }
        done = end;
    }
    bytes.truncate(done as usize);
    bytes
}
