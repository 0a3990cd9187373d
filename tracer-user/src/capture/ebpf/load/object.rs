//! The programs in the BPF object, and loading one.
//!
//! aya makes the maps and relocates the code. Its own loading of programs cannot serve in 0.14: it has no multi links and
//! no calls of kernel functions, and it needs the kernel's types in a form that takes a tenth of tracer's start to build.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

use anyhow::{Context, Result, anyhow};
use aya_obj::generated::bpf_attach_type::{BPF_TRACE_ITER, BPF_TRACE_RAW_TP, BPF_TRACE_UPROBE_MULTI};
use aya_obj::generated::bpf_prog_type::*;
use aya_obj::generated::{BPF_PSEUDO_KFUNC_CALL, bpf_cmd, bpf_insn};
use tracer_ebpf::state::placeholder;

use crate::arch::BPF_OBJECT;
use crate::capture::ebpf::sys;

/// aya loads this one, for its logger.
pub const LOGGING_PROGRAM: &str = "log_failures";

const CALL: u8 = 0x85;
const JUMP: u8 = 0x05;
const LOG_BYTES: usize = 16 << 20;

/// What a program is loaded for. A number is an id among the kernel's types.
#[derive(Clone, Copy)]
pub enum Use {
    Typed(u32),
    Untyped,
    Perf,
    Counter,
    Iterator(u32),
    Probe,
    MultiProbe,
}

pub struct Object {
    parsed: aya_obj::Object,
    types: OwnedFd,
}

impl Object {
    pub fn parse() -> Result<Self> {
        let mut parsed = aya_obj::Object::parse(BPF_OBJECT)?;
        parsed.programs.remove(LOGGING_PROGRAM).and_then(|program| parsed.functions.remove(&program.function_key()));
        let features = aya::features().btf().context("this kernel cannot load BTF")?;
        let types = parsed.fixup_and_sanitize_btf(features)?.context("the object has no BTF")?.to_bytes();
        let types = sys::create(bpf_cmd::BPF_BTF_LOAD, |attributes| {
            attributes.__bindgen_anon_7.btf = types.as_ptr() as u64;
            attributes.__bindgen_anon_7.btf_size = types.len() as u32;
        });
        Ok(Self { parsed, types: types.context("the kernel refused the types of tracer's BPF programs")? })
    }

    /// `preemption` has the ids of `bpf_preempt_disable` and `bpf_preempt_enable`, where the kernel has them.
    pub fn link(&mut self, descriptors: &HashMap<String, RawFd>, preemption: Option<[u32; 2]>) -> Result<()> {
        let object = &mut self.parsed;
        let (maps, sections) = (std::mem::take(&mut object.maps), object.functions.keys().map(|key| key.0).collect());
        object.relocate_maps(maps.iter().map(|(name, map)| (name.as_str(), descriptors[name], map)), &sections)?;
        object.relocate_calls(&sections)?;
        for instruction in object.functions.values_mut().flat_map(|function| &mut function.instructions) {
            fill_in(instruction, preemption);
        }
        Ok(())
    }

    pub fn load(&self, name: &str, purpose: Use) -> Result<OwnedFd> {
        self.try_load(name, purpose, &mut []).or_else(|error| {
            let mut log = vec![0; LOG_BYTES];
            self.try_load(name, purpose, &mut log).map_err(|_| refusal(name, &error, &log))
        })
    }

    fn try_load(&self, name: &str, purpose: Use, log: &mut [u8]) -> io::Result<OwnedFd> {
        let (kind, attachment, id) = match purpose {
            Use::Typed(id) => (BPF_PROG_TYPE_TRACING, BPF_TRACE_RAW_TP as u32, id),
            Use::Untyped => (BPF_PROG_TYPE_RAW_TRACEPOINT, 0, 0),
            Use::Perf => (BPF_PROG_TYPE_TRACEPOINT, 0, 0),
            Use::Counter => (BPF_PROG_TYPE_PERF_EVENT, 0, 0),
            Use::Iterator(id) => (BPF_PROG_TYPE_TRACING, BPF_TRACE_ITER as u32, id),
            Use::Probe => (BPF_PROG_TYPE_KPROBE, 0, 0),
            Use::MultiProbe => (BPF_PROG_TYPE_KPROBE, BPF_TRACE_UPROBE_MULTI as u32, 0),
        };
        let program = &self.parsed.programs[name];
        let function = &self.parsed.functions[&program.function_key()];
        let parts = function.func_info.func_info_bytes();
        sys::create(bpf_cmd::BPF_PROG_LOAD, |attributes| {
            // SAFETY: every member of the union is plain integers.
            let load = unsafe { &mut attributes.__bindgen_anon_3 };
            (load.prog_type, load.expected_attach_type, load.attach_btf_id) = (kind as u32, attachment, id);
            load.prog_name[..15].iter_mut().zip(name.bytes()).for_each(|(place, letter)| *place = letter as _);
            (load.license, load.prog_btf_fd) = (program.license.as_ptr() as u64, self.types.as_raw_fd() as u32);
            (load.insns, load.insn_cnt) = (function.instructions.as_ptr() as u64, function.instructions.len() as u32);
            (load.func_info, load.func_info_cnt) = (parts.as_ptr() as u64, function.func_info.len() as u32);
            load.func_info_rec_size = function.func_info_rec_size as u32;
            if !log.is_empty() {
                (load.log_level, load.log_buf, load.log_size) = (1, log.as_mut_ptr() as u64, log.len() as u32);
            }
        })
    }
}

/// Makes a placeholder a call of the kernel's function, or else a jump to the next instruction.
fn fill_in(instruction: &mut bpf_insn, preemption: Option<[u32; 2]>) {
    let placeholders = [placeholder::PREEMPT_DISABLE, placeholder::PREEMPT_ENABLE];
    match (placeholders.iter().position(|&number| (instruction.code, instruction.imm) == (CALL, number)), preemption) {
        (None, _) => {}
        (Some(_), None) => (instruction.code, instruction.imm) = (JUMP, 0),
        (Some(index), Some(ids)) => {
            instruction.set_src_reg(BPF_PSEUDO_KFUNC_CALL as u8);
            instruction.imm = ids[index] as i32;
        }
    }
}

/// The verifier's log runs to megabytes, so it is shown only on request.
fn refusal(name: &str, error: &io::Error, log: &[u8]) -> anyhow::Error {
    let log = String::from_utf8_lossy(log.split(|&letter| letter == 0).next().unwrap_or_default());
    log::debug!("{log}");
    let fix = match error.kind() {
        ErrorKind::PermissionDenied if log.is_empty() => {
            "run tracer with sudo, on a kernel that is not locked down for confidentiality"
        }
        _ => "run again with --verbose, and report the output with the kernel's version",
    };
    anyhow!("the kernel refused the BPF program {name} ({error}); {fix}")
}
