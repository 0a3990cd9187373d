//! JSON documents.

use std::io::{Result, Write};

use serde::Serialize;

pub fn write(document: &impl Serialize, out: &mut dyn Write) -> Result<()> {
    serde_json::to_writer_pretty(&mut *out, document)?;
    writeln!(out)
}
