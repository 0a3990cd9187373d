//! Files that are malformed, huge or changing. They cost names, and never the totals.

use std::fs::File;
use std::os::unix::fs::FileExt;

use object::elf::{FileHeader64, SectionHeader64};
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection};

use super::{largest_site, split_debug_file};
use crate::support::*;

pub fn tests() -> Vec<Test> {
    tests![
        [Need::AnyBackend] huge_sparse_sections_are_left_out, a_debug_file_may_shrink_once_it_is_in_use,
            sections_full_of_noise_cost_only_names, compressed_sections_give_names,
            endless_inlining_costs_only_the_lines, names_are_found_without_rights;
        [Need::AnyBackend, Need::Installed("xz")] mini_debug_info_is_unpacked_only_up_to_its_limit;
        [Need::Root] a_program_that_cannot_be_read_has_no_exact_heap, a_service_that_cannot_be_read_has_no_exact_heap;
        [Need::Root, Need::Installed("python3")] odd_python_code_objects_keep_their_frames;
    ]
}

/// 1.5 TiB, in whole symbols.
const HUGE: u64 = 24 << 36;

fn open_hold(bench: &Bench) -> File {
    File::options().write(true).open(bench.path("hold")).unwrap()
}

/// Where a section's header is in `hold`, and the offset and size of its contents.
fn locate(bench: &Bench, name: &str) -> (u64, (u64, u64)) {
    let bytes = std::fs::read(bench.path("hold")).unwrap();
    let elf = ElfFile64::<LittleEndian>::parse(bytes.as_slice()).unwrap();
    let section = elf.section_by_name(name).unwrap();
    let within = section.index().0 * size_of::<SectionHeader64<LittleEndian>>();
    (elf.elf_header().e_shoff.get(LittleEndian) + within as u64, section.file_range().unwrap())
}

fn build_with_huge(bench: &Bench, section: &str) {
    bench.build("hold");
    let (file, (header, _)) = (open_hold(bench), locate(bench, section));
    let size = std::mem::offset_of!(SectionHeader64<LittleEndian>, sh_size) as u64;
    file.write_all_at(&HUGE.to_le_bytes(), header + size).unwrap();
    file.set_len(HUGE + MIB).unwrap();
}

/// Traces `hold`, and returns the frame that holds its memory.
fn trace(bench: &Bench) -> (String, Run) {
    let (flame, run) = bench.flame("peak_anon", &[], &["./hold", "8"]);
    run.mib("peak_anon", 8.0..=8.5);
    (largest_site(&flame).to_owned(), run)
}

fn huge_sparse_sections_are_left_out(bench: &Bench) {
    build_with_huge(bench, ".debug_info");
    let (site, run) = trace(bench);
    assert_eq!(site, "hold");
    assert!(run.stderr.contains(".debug_info is larger than 512.0 MiB"), "{}", run.stderr);
    for (section, expected) in [(".eh_frame", "hold (hold.c:4)"), (".symtab", "hold+0x"), (".strtab", "hold+0x")] {
        build_with_huge(bench, section);
        let (site, _) = trace(bench);
        assert!(site.starts_with(expected), "{section}: {site}");
        std::fs::remove_file(bench.path("hold")).unwrap();
    }
}

/// The kernel runs a program without them.
fn lose_sections(program: &File) {
    let table = std::mem::offset_of!(FileHeader64<LittleEndian>, e_shoff) as u64;
    program.write_all_at(&HUGE.to_le_bytes(), table).unwrap();
}

fn a_service_that_cannot_be_read_has_no_exact_heap(bench: &Bench) {
    let program = bench.path(&bench.build("service"));
    lose_sections(&File::options().write(true).open(&program).unwrap());
    let mut service = Started::new(&mut bench.command(program));
    service.hear("ready");
    let flags = ["attach", "--pid", &service.pid().to_string(), "--duration", "10ms", "--json", "report.json"];
    let run = bench.report(Started::new(&mut bench.tracer(&flags)), 0);
    run.mib("peak_anon", 63.7..=65.0);
    assert_eq!(run.quality("peak_heap"), "incomplete");
    assert!(run.report["metrics"]["peak_heap"]["reason"].to_string().contains("not searched for an allocator"));
}

fn a_program_that_cannot_be_read_has_no_exact_heap(bench: &Bench) {
    let reason = |run: Run| run.report["metrics"]["peak_heap"]["reason"].to_string();
    bench.build("hold");
    lose_sections(&open_hold(bench));
    let malformed = reason(trace(bench).1);
    assert!(malformed.contains("a binary is malformed"), "{malformed}");
    build_with_huge(bench, ".symtab");
    let huge = reason(trace(bench).1);
    assert!(huge.contains("more than 1.0 GiB of headers and symbols"), "{huge}");
}

fn sections_full_of_noise_cost_only_names(bench: &Bench) {
    bench.build("hold");
    for section in [".debug_line", ".debug_abbrev", ".debug_info", ".eh_frame_hdr", ".eh_frame"] {
        let (_, (offset, size)) = locate(bench, section);
        // The start stays, so that the parser gets past the header.
        let noise: Vec<u8> = (12..size).map(|index| (index * index * 167 / 3) as u8).collect();
        open_hold(bench).write_all_at(&noise, offset + 12).unwrap();
        let (site, _) = trace(bench);
        assert_eq!(site.split(' ').next(), Some("hold"), "{section}");
    }
}

fn compressed_sections_give_names(bench: &Bench) {
    for format in ["zlib", "zlib-gnu"] {
        bench.build("hold");
        bench.tool("objcopy", &[&format!("--compress-debug-sections={format}"), "hold"]);
        assert_eq!(trace(bench).0, "hold (hold.c:4)", "{format}");
    }
}

fn mini_debug_info_is_unpacked_only_up_to_its_limit(bench: &Bench) {
    bench.build("hold");
    File::create(bench.path("zeros")).unwrap().set_len(65 * MIB).unwrap();
    bench.tool("xz", &["-0", "zeros"]);
    bench.tool("objcopy", &["--add-section", ".gnu_debugdata=zeros.xz", "hold"]);
    let (site, run) = trace(bench);
    assert_eq!(site, "hold (hold.c:4)");
    assert!(run.stderr.contains(".gnu_debugdata holds more than 64.0 MiB"), "{}", run.stderr);
}

fn a_debug_file_may_shrink_once_it_is_in_use(bench: &Bench) {
    let program = bench.build("outlast");
    split_debug_file(bench, "outlast");
    let (flame, _) = bench.flame("peak_anon", &["--record", "job.tracer"], &[&program, ": > outlast.debug"]);
    assert_eq!(bench.read("outlast.debug"), "");
    flame.mib(&["late (outlast.c:8)"], 3.5..=4.1);
}

fn odd_python_code_objects_keep_their_frames(bench: &Bench) {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/programs/odd_code.py");
    let (flame, _) = bench.flame("peak_heap", &[], &["python3", "-I", script]);
    let frames = || flame.0.iter().flat_map(|(frames, _)| frames);
    for name in ["no_lines (odd_code.py:6)", "endless_number (", "lone_\u{fffd} (", "longlong"] {
        assert!(frames().any(|frame| frame.starts_with(name)), "{name}");
    }
    assert!(frames().all(|frame| frame.len() < 5000));
}

/// Gives `hold` debug information in which `depth` functions are inlined at every address, each in the one before.
fn nest_inlined(bench: &Bench, depth: usize) {
    // A unit, a function and an inlined function. Each has children, a name, a start and a length.
    let abbreviation = |(code, tag)| [code, tag, 1, 0x03, 0x08, 0x11, 0x01, 0x12, 0x06, 0, 0];
    let entry = |code, name| [&[code, name, 0][..], &1u64.to_le_bytes(), &u32::MAX.to_le_bytes()].concat();
    let (header, inlined) = ([4, 0, 0, 0, 0, 0, 8], entry(3, b'i').repeat(depth));
    let unit = [&header[..], &entry(1, b'u'), &entry(2, b'f'), &inlined, &vec![0; depth + 2]].concat();
    std::fs::write(bench.path("abbrev"), [(1, 0x11), (2, 0x2e), (3, 0x1d)].map(abbreviation).concat()).unwrap();
    std::fs::write(bench.path("info"), [&(unit.len() as u32).to_le_bytes()[..], &unit].concat()).unwrap();
    bench.tool("objcopy", &["--strip-debug", "hold"]);
    bench.tool("objcopy", &["--add-section", ".debug_abbrev=abbrev", "--add-section", ".debug_info=info", "hold"]);
}

fn endless_inlining_costs_only_the_lines(bench: &Bench) {
    bench.build("hold");
    nest_inlined(bench, 300);
    assert_eq!(trace(bench).0, "i");
    nest_inlined(bench, 200_000);
    let (site, run) = trace(bench);
    assert_eq!(site, "hold");
    assert!(run.stderr.contains("it is nested too deeply"), "{}", run.stderr);
}

fn names_are_found_without_rights(bench: &Bench) {
    let script = format!("{} 8; read line; true", bench.build("hold"));
    let mut tracer = Started::new(&mut bench.runner(&["--report-above", "6MiB"], &["sh", "-c", &script]));
    tracer.hear_on_stderr("saved");
    let is_namer = |process: &procfs::process::Process| {
        process.stat().is_ok_and(|stat| stat.ppid == tracer.pid().as_raw() && stat.comm == "namer")
    };
    let namer = procfs::process::all_processes().unwrap().flatten().find(is_namer).unwrap();
    let status = namer.status().unwrap();
    assert_eq!((status.capprm, status.nonewprivs, status.seccomp), (0, Some(1), Some(2)));
    assert!(status.ruid != 0 && status.suid != 0);
    let most_memory = namer.limits().unwrap().max_address_space.hard_limit;
    assert!(matches!(most_memory, procfs::process::LimitValue::Value(bytes) if bytes == 2048 * MIB));
    bench.report(tracer, 0);
    assert!(!namer.is_alive());
}
