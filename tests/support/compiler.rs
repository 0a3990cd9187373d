//! In a virtual machine, the host compiles the test programs. `xtask/src/vm/compiler.rs` is the other end.

use std::fs::{self, File, Permissions};
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::sync::{LazyLock, Mutex};

use super::Bench;

static HOST: LazyLock<Option<Mutex<File>>> = LazyLock::new(|| {
    let port = std::env::var_os("TRACER_TESTS_COMPILER")?;
    Some(Mutex::new(File::options().read(true).write(true).open(port).unwrap()))
});

pub fn in_guest() -> bool {
    HOST.is_some()
}

/// How often to repeat a step that takes a hundred times as long in emulation.
pub fn rounds(usual: u64) -> u64 {
    if in_guest() { usual.div_ceil(25) } else { usual }
}

/// Runs a compiler in the test's folder. It must make one file, which the last `-o` names.
pub fn compile(bench: &Bench, compiler: &str, arguments: &[&str]) {
    let Some(host) = &*HOST else { return drop(bench.tool(compiler, arguments)) };
    let product = arguments[arguments.iter().rposition(|&argument| argument == "-o").unwrap() + 1];
    let folder = bench.path("").file_name().unwrap().to_str().unwrap().to_owned();
    let bytes = {
        let (mut host, mut length) = (host.lock().unwrap(), [0; 8]);
        host.write_all(format!("{}\n", serde_json::json!([folder, product, compiler, arguments])).as_bytes()).unwrap();
        host.read_exact(&mut length).unwrap();
        let mut bytes = vec![0; u64::from_le_bytes(length) as usize];
        host.read_exact(&mut bytes).unwrap();
        bytes
    };
    assert!(!bytes.is_empty(), "the host could not build {product}");
    // A file that this process has written could fail to run with ETXTBSY, so another process makes the program.
    bench.write("built", bytes);
    fs::set_permissions(bench.path("built"), Permissions::from_mode(0o755)).unwrap();
    bench.tool("cp", &["--remove-destination", "built", product]);
    fs::remove_file(bench.path("built")).unwrap();
}
