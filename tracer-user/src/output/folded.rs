//! Folded stacks, as FlameGraph and speedscope read them: `program;root;…;leaf value`.

use std::collections::BTreeMap;
use std::io::{Result, Write};

use super::text::printable;
use crate::profile::{Profile, View};

/// The format has no escape for its separator.
fn field(text: &str) -> String {
    printable(text).replace(';', ",")
}

pub fn write(profile: &Profile, view: View, out: &mut dyn Write) -> Result<()> {
    let mut stacks = BTreeMap::<_, u64>::new();
    for (site, value) in profile.parts(view) {
        *stacks.entry((profile.program(site), site.stack)).or_default() += value;
    }
    let frames: Vec<String> = profile.calls.frames.iter().map(|frame| field(&frame.to_string())).collect();
    for ((program, stack), value) in stacks {
        out.write_all(field(program).as_bytes())?;
        for index in profile.calls.frame_indices(stack).collect::<Vec<_>>().into_iter().rev() {
            write!(out, ";{}", frames[index])?;
        }
        writeln!(out, " {value}")?;
    }
    Ok(())
}
