//! Which frames are the user's own code.

use rustc_hash::FxHashSet;

use crate::analysis::Pattern;
use crate::profile::{Frame, FrameKind, VDSO, base_name};

/// What a system's packages install lies under these. `/usr/src` is where many containers keep their application.
const SYSTEM: [&str; 7] = ["/usr/", "/lib/", "/lib64/", "/bin/", "/sbin/", "/nix/store/", "/snap/"];
/// What a language's package manager or toolchain installs lies under these.
const PACKAGES: [&str; 17] = [
    "/site-packages/",
    "/dist-packages/",
    "/lib/python3",
    "/lib64/python3",
    "/node_modules/",
    "/registry/src/",
    "/.cargo/git/",
    "/.rustup/",
    "/rustc/",
    "/rust/deps/",
    "/pkg/mod/",
    "/go/src/runtime/",
    "/include/c++/",
    "/.conan2/",
    "/vcpkg_installed/",
    "/.pyenv/",
    "/conda-bld/",
];
/// The starts of the names of interpreters and system libraries, wherever they are installed.
const RUNTIMES: [&str; 14] = [
    "python",
    "libpython",
    "pypy",
    "libpypy",
    "libnode",
    "libjvm",
    "libjava",
    "libruby",
    "libperl",
    "libc.",
    "ld-",
    "libstdc++",
    "libc++",
    "libgcc",
];
/// The starts of the names of standard libraries' functions.
const STANDARD: [&str; 4] = ["std::", "<std::", "__", "runtime."];
/// In another language, these are namespaces like any other.
const RUST_STANDARD: [&str; 4] = ["core::", "<core::", "alloc::", "<alloc::"];
/// A function with such a name only passes a request on. It would make one row of all its callers.
const WRAPPERS: [&str; 6] = ["malloc", "calloc", "realloc", "palloc", "memalign", "strdup"];

fn is_packaged(path: &str) -> bool {
    PACKAGES.iter().any(|folder| path.contains(folder))
}

fn is_library(path: &str) -> bool {
    let is_system = SYSTEM.iter().any(|folder| path.starts_with(folder)) && !path.starts_with("/usr/src/");
    is_system || is_packaged(path)
}

fn is_runtime(module: &str) -> bool {
    let name = base_name(module);
    matches!(name, "node" | "java" | "ruby" | "perl" | VDSO) || RUNTIMES.iter().any(|start| name.starts_with(start))
}

fn is_standard(name: &str, source: Option<&str>) -> bool {
    let starts = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    starts(&STANDARD) || (starts(&RUST_STANDARD) && source.is_none_or(|path| path.ends_with(".rs")))
}

fn is_wrapper(name: &str) -> bool {
    let mut words = name.split(|letter: char| !letter.is_ascii_alphabetic());
    words.any(|word| word != "prealloc" && WRAPPERS.iter().any(|end| word.ends_with(end)))
}

/// Python calls its built-in modules `<frozen NAME>`, and pip puts launchers without an ending into `bin`.
fn is_own_script(path: &str) -> bool {
    let is_launcher = !base_name(path).contains('.') && path.rsplit('/').nth(1) == Some("bin");
    !is_library(path) && !path.starts_with("<frozen") && !is_launcher
}

/// `has_sources` says whether other frames of its module have source files. Without one, it was then linked in.
fn looks_own(frame: &Frame, has_sources: bool) -> bool {
    let name = &*frame.name;
    let source = frame.source.as_ref().map(|(path, _)| &**path);
    let Some(module) = frame.module.as_deref() else {
        // A JIT's name for a function can end with its file.
        let script = source.or(name.find(" /").map(|at| &name[at + 1..]));
        return script.is_some_and(is_own_script);
    };
    if is_packaged(module) || is_runtime(module) || is_standard(name, source) || is_wrapper(name) {
        return false;
    }
    match source {
        Some(path) if path.starts_with('/') => !is_library(path),
        Some(path) => !is_library(module) && !is_packaged(path),
        None => !is_library(module) && !has_sources && name != "_start",
    }
}

/// A pattern names a file or a folder, by its whole path or by the end of that.
fn patterns(glob: &str) -> impl Iterator<Item = Pattern> {
    let glob = glob.trim().trim_start_matches("./").trim_end_matches('/');
    let forms = [glob.to_owned(), format!("*/{glob}"), format!("{glob}/*"), format!("*/{glob}/*")];
    forms.into_iter().filter_map(|form| form.parse().ok())
}

/// One answer for each frame. With `globs`, own code is what they name, and nothing else.
pub fn are_own(frames: &[Frame], globs: &[String]) -> Vec<bool> {
    let patterns = Vec::from_iter(globs.iter().flat_map(|glob| patterns(glob)));
    let with_sources: FxHashSet<_> = frames.iter().filter(|it| it.source.is_some()).map(|it| &it.module).collect();
    let is_named = |frame: &Frame| {
        let mut paths = frame.source.iter().map(|(path, _)| path).chain(&frame.module);
        paths.any(|path| patterns.iter().any(|pattern| pattern.matches(path)))
    };
    let is_own = |frame: &Frame| match frame.kind {
        FrameKind::Label | FrameKind::Cut | FrameKind::File => false,
        _ if globs.is_empty() => looks_own(frame, with_sources.contains(&frame.module)),
        _ => is_named(frame),
    };
    frames.iter().map(is_own).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(name: &str, source: &str, module: &str) -> Frame {
        let given = |text: &str| (!text.is_empty()).then(|| text.into());
        Frame {
            kind: FrameKind::Function,
            name: name.into(),
            scope: None,
            source: given(source).zip(Some(1)),
            module: given(module),
        }
    }

    #[test]
    fn libraries_are_told_by_their_place() {
        let cases = [
            ("load", "/home/me/job.py", "", true),
            ("load", "job.py", "", true),
            ("load", "/usr/src/app/job.py", "", true),
            ("read_csv", "/srv/venv/lib/python3.12/site-packages/pandas/io.py", "", false),
            ("_find_and_load", "<frozen importlib._bootstrap>", "", false),
            ("<module>", "/srv/venv/bin/gunicorn", "", false),
            ("PyObject_Call", "/tmp/build/Objects/call.c", "/opt/python/bin/python3.12", false),
            ("main", "/home/me/main.cpp", "/usr/local/bin/app", true),
            ("push", "/usr/include/c++/12/bits/stl_vector.h", "/usr/local/bin/app", false),
            ("serde::de", "/root/.cargo/registry/src/index/serde-1.0/src/de.rs", "/srv/app", false),
            ("zmalloc", "/srv/redis/zmalloc.c", "/srv/app", false),
            ("preallocate_cache", "/srv/main.c", "/srv/app", true),
            ("core::build", "/srv/main.cpp", "/srv/app", true),
            ("core::iter::fold", "library/core/src/iter.rs", "/srv/app", false),
            ("getline", "", "/srv/app", false),
            ("main", "", "/srv/other", true),
            ("deflate", "./deflate.c", "/usr/lib/libz.so.1", false),
            ("[vdso]+0x9d0", "", VDSO, false),
            ("JS:*grow /srv/app.js:3:1", "", "", true),
            ("JS:*parse /srv/node_modules/yaml/parse.js:3:1", "", "", false),
        ];
        let frames = cases.map(|(name, source, module, _)| frame(name, source, module));
        for (is_own, (name, source, _, expected)) in are_own(&frames, &[]).into_iter().zip(cases) {
            assert_eq!(is_own, expected, "{name} in {source}");
        }
    }

    #[test]
    fn a_glob_names_files_folders_and_programs() {
        let frames =
            [frame("a", "/srv/job.py", ""), frame("b", "/usr/lib/pandas/io.py", ""), frame("c", "", "/usr/bin/psql")];
        let cases =
            [("pandas", [false, true, false]), ("./job.py", [true, false, false]), ("/usr/*", [false, true, true])];
        for (glob, expected) in cases {
            assert_eq!(are_own(&frames, &[glob.to_owned()]), expected, "{glob}");
        }
    }
}
