//! `tracer report`

use std::path::PathBuf;

use anyhow::Result;

use super::moment::{self, MomentFlags};
use super::names::DebugDirFlag;
use super::output_flags::OutputFlags;
use super::own::OwnFlag;
use super::{bad_usage, read_stored};
use crate::host::caller::Caller;
use crate::profile::Blame;

#[derive(clap::Args)]
pub struct Arguments {
    /// A recording, or a JSON report for the outputs that need no stacks
    recording: PathBuf,
    #[command(flatten)]
    moment: MomentFlags,
    /// Whose stack resident memory is shown under [default: as recorded]
    #[arg(long, value_enum, ignore_case = true)]
    blame: Option<Blame>,
    #[command(flatten)]
    own: OwnFlag,
    #[command(flatten)]
    names: DebugDirFlag,
    /// Under sudo, stay root instead of acting as the caller
    #[arg(long)]
    as_root: bool,
    #[command(flatten)]
    outputs: OutputFlags,
}

pub fn execute(Arguments { recording, moment, blame, own, names, as_root, outputs }: Arguments) -> Result<i32> {
    let caller = Caller::detect(as_root)?;
    let (recording, typed) = moment::split(&recording)?;
    let mut stored = read_stored(&recording, &caller)?;
    names.apply([&mut stored], &caller)?;
    if let Some(blame) = blame {
        stored.set_blame(blame).map_err(bad_usage)?;
    }
    // A phase takes its rows along, so they are listed before it is chosen, too.
    own.apply(&mut stored)?;
    if let Some(choice) = moment.choice().or(typed) {
        moment::apply(Some(&choice), &mut stored, &recording)?;
        own.apply(&mut stored)?;
    }
    let outputs = outputs.open_for(&caller, &stored)?;
    outputs.spare(&recording)?;
    outputs.summary_to_stdout().write(&stored).map(|()| 0)
}
