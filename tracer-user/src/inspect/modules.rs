//! The program and its libraries: where they lie, and what their names and symbols give away.

use std::collections::BTreeMap;

use object::LittleEndian;
use object::elf::{FileHeader64, PT_LOAD};
use object::read::elf::{FileHeader, ProgramHeader, Sym};
use zerocopy::IntoBytes;

use super::memory::Source;
use super::pages::PAGE;
use super::target::Target;
use crate::arch::{ADDRESS_SPACE_BYTES, page_size};
use crate::binary::elf::{self, with_elf};
use crate::event::{Address, Span};
use crate::host::file::open_regular;
use crate::host::snapshot::Region;
use crate::profile::base_name;

/// What manages memory that tracer cannot look into: its name, and the starts of its files' names and of its symbols.
const OTHERS: [(&str, &[&str], &[&str]); 14] = [
    ("JVM", &["libjvm."], &[]),
    (".NET", &["libcoreclr."], &[]),
    ("V8", &["libnode.", "libv8"], &["_ZN2v87Isolate"]),
    ("Go", &[], &["runtime.mallocgc", "_cgo_topofstack", ".gopclntab", ".go.buildinfo"]),
    ("Ruby", &["libruby"], &["ruby_xmalloc"]),
    ("PyPy", &["libpypy"], &[]),
    ("PHP", &["libphp"], &["zend_mm_startup"]),
    ("Erlang", &["beam."], &[]),
    ("AddressSanitizer", &["libasan."], &["__asan_init"]),
    ("tcmalloc", &["libtcmalloc"], &["tc_malloc", "TCMallocInternalMalloc"]),
    // CPython has a copy that only its free-threaded build uses, so its own symbols do not count.
    ("mimalloc", &["libmimalloc"], &["mi_malloc"]),
    ("snmalloc", &["libsnmalloc"], &["sn_rust_alloc"]),
    ("scudo", &["libclang_rt.scudo"], &["__scudo_"]),
    ("musl", &["ld-musl-", "libc.musl-"], &["__libc_malloc_impl"]),
];

pub struct Module {
    /// With the variables that its file has no bytes for.
    span: Span,
    /// The parts of that which are its own. The kernel leaves holes between them, and fills those with other mappings.
    pub segments: Vec<Span>,
    /// What is added to an address in its file's tables.
    bias: u64,
}

/// A file that is mapped as data has no code, and so is none.
pub fn find(target: &Target) -> Vec<Module> {
    let mut modules = Vec::<Module>::new();
    for (index, region) in target.regions.iter().enumerate().filter(|(_, region)| region.offset == 0) {
        let inode = |region: &Region| region.file.as_ref().map(|file| file.inode);
        let has_code =
            target.regions[index..].iter().take(4).any(|other| other.is_code && inode(other) == inode(region));
        let start = region.mapping.span.start;
        if region.file.is_some() && has_code && modules.last().is_none_or(|last| last.span.end <= start) {
            modules.extend(module_at(target, start));
        }
    }
    modules
}

fn module_at(target: &Target, start: Address) -> Option<Module> {
    let mut page = vec![0u64; PAGE as usize / 8];
    if target.read_resident(start, page.as_mut_bytes()) == 0 {
        target.read_file(start, page.as_mut_bytes())?;
    }
    let headers = FileHeader64::<LittleEndian>::parse(page.as_bytes())
        .ok()?
        .program_headers(LittleEndian, page.as_bytes())
        .ok()?;
    let loads = || headers.iter().filter(|header| header.p_type(LittleEndian) == PT_LOAD);
    let low = loads().map(|header| header.p_vaddr(LittleEndian)).min()? / page_size() * page_size();
    let high = loads().map(|header| header.p_vaddr(LittleEndian).saturating_add(header.p_memsz(LittleEndian))).max()?;
    let bytes = Some(high - low).filter(|&bytes| bytes < ADDRESS_SPACE_BYTES)?;
    let segments = loads().map(|header| {
        let from = header.p_vaddr(LittleEndian) - low;
        let to = from.saturating_add(header.p_memsz(LittleEndian)).min(bytes);
        start + from / page_size() * page_size()..start + to.next_multiple_of(page_size())
    });
    Some(Module {
        span: start..start + bytes.next_multiple_of(page_size()),
        segments: segments.collect(),
        bias: start.wrapping_sub(low),
    })
}

pub struct Runtimes {
    pub has_python: bool,
    pub other: Option<&'static str>,
}

pub fn runtimes(target: &Target, thread: u32) -> Runtimes {
    let (mut has_python, mut found) = (false, [false; OTHERS.len()]);
    let mut is_free_threaded = false;
    let mut note = |name: &[u8]| {
        has_python |= name == b"Py_InitializeEx";
        is_free_threaded |= name == b"_Py_DecRefShared";
        for ((_, _, symbols), found) in OTHERS.iter().zip(&mut found) {
            *found |=
                symbols.iter().any(|start| name.starts_with(start.as_bytes())) && !name.starts_with(b"mi_malloc_");
        }
    };
    let _ = open_regular(format!("/proc/{thread}/exe")).and_then(|file| {
        with_elf(&file, |file| {
            elf::symbols(file)
                .filter(|(_, symbol)| !symbol.is_undefined(LittleEndian))
                .for_each(|(name, _)| note(name));
            [".gopclntab", ".go.buildinfo"]
                .into_iter()
                .filter(|name| elf::section_address(file, name).is_some())
                .for_each(|name| note(name.as_bytes()));
        })
    });
    let mimalloc = OTHERS.iter().position(|other| other.0 == "mimalloc").expect("it is listed");
    found[mimalloc] &= !has_python;
    for path in
        target.regions.iter().filter(|region| region.is_code).filter_map(|region| region.file.as_ref()?.path.to_str())
    {
        // Debian's musl is known only by its folder.
        let name = if path.ends_with("-musl/libc.so") { "ld-musl-" } else { base_name(path) };
        has_python |= name.starts_with("libpython3");
        is_free_threaded |= name.starts_with("libpython3") && name.contains("t.so");
        OTHERS
            .iter()
            .zip(&mut found)
            .for_each(|((_, files, _), found)| *found |= files.iter().any(|start| name.starts_with(start)));
    }
    let environment = || std::fs::read(format!("/proc/{thread}/environ")).unwrap_or_default();
    found[mimalloc] |=
        is_free_threaded || (has_python && memchr::memmem::find(&environment(), b"PYTHONMALLOC=mimalloc").is_some());
    let other = OTHERS.iter().zip(found).find(|(_, found)| *found).map(|(other, _)| other.0);
    Runtimes { has_python: has_python && !is_free_threaded, other }
}

/// The mangled class of each of these vtables that has a symbol. They are in order.
pub fn name_vtables(target: &Target, modules: &[Module], vtables: &[Address]) -> BTreeMap<Address, String> {
    let within = |span: Span| {
        vtables[vtables.partition_point(|&at| at < span.start)..].iter().take_while(move |&&at| at < span.end)
    };
    let mut names = BTreeMap::new();
    let wanted = modules.iter().filter(|module| within(module.span.clone()).next().is_some());
    for (module, file) in
        wanted.filter_map(|module| Some((module, target.open_file(target.region_at(module.span.start)?)?)))
    {
        let _ = with_elf(&file, |file| {
            for (class, symbol) in elf::symbols(file)
                .filter_map(|(name, symbol)| Some((str::from_utf8(name.strip_prefix(b"_ZTV")?).ok()?, symbol)))
            {
                let start = module.bias.wrapping_add(symbol.st_value(LittleEndian));
                let first = within(start.saturating_add(16)..start.saturating_add(symbol.st_size(LittleEndian))).next();
                names.extend(first.map(|&at| (at, crate::binary::limits::clipped(class))));
            }
        });
    }
    names
}
