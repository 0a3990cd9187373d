//! Refuses a target that tracer cannot run on, before the compiler has a chance to complain about details.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let variable = |name: &str| std::env::var(name).unwrap_or_default();
    let target = ["OS", "ARCH", "POINTER_WIDTH"].map(|part| variable(&format!("CARGO_CFG_TARGET_{part}")));
    if target != ["linux", "x86_64", "64"] {
        println!("cargo::error=tracer runs only on Linux on x86-64, and this build is for {}", variable("TARGET"));
    }
}
