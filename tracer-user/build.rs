//! Refuses a target that tracer cannot run on, before the compiler has a chance to complain about details.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let variable = |name: &str| std::env::var(name).unwrap_or_default();
    let [system, processor, bits, order] =
        ["OS", "ARCH", "POINTER_WIDTH", "ENDIAN"].map(|part| variable(&format!("CARGO_CFG_TARGET_{part}")));
    if !matches!([&*system, &processor, &bits, &order], ["linux", "x86_64" | "aarch64", "64", "little"]) {
        let target = variable("TARGET");
        println!("cargo::error=tracer runs only on Linux on x86-64 or arm64, and this build is for {target}");
    }
}
