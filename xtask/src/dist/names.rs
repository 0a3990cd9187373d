//! What the packages call tracer and the processor.

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
pub const SUMMARY: &str = "find how much memory a job really needs, and which code holds it";

pub struct Architecture {
    /// As `uname -m` prints it, and as wheels and the files' names have it.
    pub kernel: &'static str,
    pub rust: &'static str,
    pub debian: &'static str,
    pub oci: &'static str,
    pub elf: object::Architecture,
}

pub const ARCHITECTURE: Architecture = Architecture {
    kernel: "x86_64",
    rust: "x86_64-unknown-linux-gnu",
    debian: "amd64",
    oci: "amd64",
    elf: object::Architecture::X86_64,
};
