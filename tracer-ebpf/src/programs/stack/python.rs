//! Reading CPython's frames from outside.
//!
//! Code objects can be freed and the process can exit before the collector looks, so each one's name, file and line
//! table are sent when it is first seen.

use aya_ebpf::bindings::BPF_F_NO_PREALLOC;
use aya_ebpf::macros::map;
use aya_ebpf::maps::HashMap;
use tracer_ebpf::arch::{THREAD_POINTER_LAGS, is_same_thread};
use tracer_ebpf::hash::mix;
use tracer_ebpf::python::{Code, Interpreter, MAX_ENTRIES, MAX_THREADS};
use tracer_ebpf::record::{PythonCode, PythonFrames, kind};

use super::sent;
use crate::base::failure::{self, Failure};
use crate::base::kernel::{load, read_user, read_user_word, repeat};
use crate::base::ring;
use crate::base::scratch::{PythonWalk, Scratch};
use crate::base::shared::{Word, find};
use crate::base::totals::PYTHON_SEEN;
use crate::tree::thread::Thread;

/// An [`Interpreter`].
pub type Words = [u64; 7];

/// The collector fills it, by address space.
#[map]
static INTERPRETERS: HashMap<u32, [Word; 7]> = HashMap::with_max_entries(32768, BPF_F_NO_PREALLOC);

#[inline(always)]
fn interpreter(space: u32) -> Option<Words> {
    find(&INTERPRETERS, space).map(|words| words.each_ref().map(Word::get))
}

/// A forked child runs Python code at once, before the collector has heard of it.
#[inline(always)]
pub fn inherit(parent: u32, child: u32) {
    if let Some(interpreter) = find(&INTERPRETERS, parent) {
        failure::unless(INTERPRETERS.insert(child, interpreter, 0).is_ok(), Failure::InterpretersFull);
    }
}

#[inline(always)]
pub fn add_interpreter(space: u32, interpreter: Words) -> bool {
    PYTHON_SEEN.set(1);
    failure::unless(INTERPRETERS.insert(space, interpreter.map(Word::new), 0).is_ok(), Failure::InterpretersFull)
}

#[inline(always)]
pub fn remove_interpreter(space: u32) -> bool {
    INTERPRETERS.remove(space).is_ok()
}

/// Reads the thread's Python frames, if it has any, and hashes them.
#[inline(always)]
pub fn read_frames(thread: &Thread, scratch: &mut Scratch) {
    let (walk, space) = (&mut scratch.python, thread.space.get());
    (walk.count, walk.hash) = (0, 0);
    let Some(words) = interpreter(space) else { return };
    // SAFETY: an interpreter is integers.
    walk.interpreter = unsafe { core::mem::transmute::<Words, Interpreter>(words) };
    walk.thread_pointer = thread.pointer();
    walk.frames.head = PythonFrames { header: ring::header(kind::PYTHON_FRAMES, 0, space), thread: thread.id.get() };
    // A thread that C code started gets a new state each time that it calls into Python.
    walk.state = thread.python_state.get();
    let is_own = walk.state != 0 && walk.is_own();
    if !is_own || walk.innermost() == 0 {
        let Interpreter { runtime, layout } = &walk.interpreter;
        walk.state = follow(follow(*runtime, layout.runtime_main), layout.interpreter_threads);
        repeat(MAX_THREADS, find_thread, &mut &mut *walk);
        thread.python_state.set(walk.state);
    }
    walk.frame = walk.innermost();
    repeat(MAX_ENTRIES as u32, visit_frame, &mut &mut *scratch);
}

/// Sends the frames that [`read_frames`] has found, ahead of their stack.
#[inline(always)]
pub fn send(walk: &PythonWalk) -> bool {
    let count = load(&walk.count);
    count == 0 || walk.frames.send((((count - 1) & (MAX_ENTRIES as u64 - 1)) + 1) * 16, false)
}

#[inline(always)]
fn follow(pointer: u64, offset: u16) -> u64 {
    if pointer == 0 { 0 } else { read_user_word(pointer + u64::from(offset)) }
}

extern "C" fn find_thread(_: u64, walk: &mut &mut PythonWalk) -> u64 {
    if walk.state == 0 || walk.is_own() {
        return 1;
    }
    let next = follow(walk.state, walk.interpreter.layout.thread_next);
    // The list ends with the state of the thread that started Python, and a first thread that has never waited is that one.
    if THREAD_POINTER_LAGS && walk.thread_pointer | next == 0 {
        return 1;
    }
    walk.state = next;
    0
}

impl PythonWalk {
    #[inline(always)]
    fn is_own(&self) -> bool {
        is_same_thread(self.thread_pointer, follow(self.state, self.interpreter.layout.thread_id))
    }

    #[inline(always)]
    fn innermost(&mut self) -> u64 {
        let layout = &self.interpreter.layout;
        self.c_frame = if layout.thread_c_frame == 0 { 0 } else { follow(self.state, layout.thread_c_frame) };
        follow(if layout.frame_is_in_c_frame == 0 { self.state } else { self.c_frame }, layout.innermost_frame)
    }

    #[inline(always)]
    fn load_object(&mut self, address: u64, length: usize) -> bool {
        // SAFETY: integers are valid as bytes, and the mask keeps the length inside the array.
        let object = unsafe { core::slice::from_raw_parts_mut(self.object.as_mut_ptr().cast(), length & 0xff) };
        failure::unless(read_user(object, address), Failure::PythonUnreadable)
    }

    /// What starts at `offset` in the loaded object, up to the end of that word.
    #[inline(always)]
    fn at(&self, offset: u16) -> u64 {
        self.object[usize::from(offset) / 8 % 32] >> (offset % 8 * 8)
    }

    #[inline(always)]
    fn push(&mut self, entry: [u64; 2]) {
        self.frames.tail[load(&self.count) as usize % MAX_ENTRIES] = entry;
        self.count += 1;
    }
}

extern "C" fn visit_frame(_: u64, scratch: &mut &mut Scratch) -> u64 {
    let walk = &mut scratch.python;
    let frame = walk.frame;
    if frame == 0
        || !failure::unless(walk.count < MAX_ENTRIES as u64 - 1, Failure::PythonTooDeep)
        || !walk.load_object(frame, walk.interpreter.layout.frame_bytes.into())
    {
        return 1;
    }
    let layout = &walk.interpreter.layout;
    let call = layout.call(|offset| walk.at(offset));
    walk.frame = call.previous;
    if call.is_entry && layout.entry_is_shim != 0 {
        walk.push([0, frame]);
        return 0;
    }
    let position = layout.position(&call, read_user_word);
    if !walk.load_object(call.code, layout.code_bytes().into()) {
        return 1;
    }
    let (code, space) = (walk.interpreter.layout.code(|offset| walk.at(offset)), walk.frames.head.header.space);
    let key = code.key(space, call.code);
    walk.code.head = PythonCode {
        header: ring::header(kind::PYTHON_CODE, 0, space),
        thread: walk.frames.head.thread,
        key,
        parts: code.parts,
        first_line: code.first_line,
    };
    walk.push([key, position]);
    if call.is_entry {
        walk.push([0, walk.c_frame]);
        walk.c_frame = follow(walk.c_frame, walk.interpreter.layout.c_frame_previous);
    }
    walk.hash = mix(mix(walk.hash, key), position);
    if let Some(sent) = sent::slot(key).filter(|sent| sent.get() != key) {
        let is_sent = !ring::filled(6) && {
            repeat(4, send_part_of_code, scratch);
            scratch.python.code.send(0, false)
        };
        if failure::unless(is_sent, Failure::PythonCodeNotSent) {
            sent.set(key);
        }
    }
    0
}

extern "C" fn send_part_of_code(part: u64, scratch: &mut &mut Scratch) -> u64 {
    let code = &scratch.python.code.head;
    let object = load(&code.parts[part as usize % 4]);
    let length = follow(object, scratch.python.interpreter.layout.object_length);
    scratch.window.send(code.thread, object, object + Code::part_bytes(part, length));
    0
}
