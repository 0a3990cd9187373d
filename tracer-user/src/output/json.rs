//! JSON documents, and the report's schema.

use std::io::{Result, Write};

use serde::Serialize;

use crate::profile::Report;

pub fn write(document: &impl Serialize, out: &mut dyn Write) -> Result<()> {
    serde_json::to_writer_pretty(&mut *out, document)?;
    writeln!(out)
}

pub fn write_schema(out: &mut dyn Write) -> Result<()> {
    write(&schemars::schema_for!(Report), out)
}
