//! A program marks its phases by asking about paths that cannot exist.

/// What such a path starts with. The rest is the mark's text.
pub const PREFIX: &str = "/dev/null/tracer/";
pub const MAX_NAME_BYTES: usize = 1024;
/// So much of a text is read. It has room for the words before a name, so a name that is cut here is too long anyway.
pub const MAX_TEXT_BYTES: usize = MAX_NAME_BYTES + 128;
