//! What the packages call tracer.

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
pub const SUMMARY: &str = "find how much memory a job really needs, and which code holds it";
