//! `tracer doctor`

use anyhow::Result;

use crate::doctor::{self, Reach, Role};
use crate::output::console::print;

const TOTALS_ONLY: i32 = 1;
const POLLING_ONLY: i32 = 3;

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 if eBPF and heap probes work, 1 if only totals can be measured, 3 if tracer can only poll."
)]
pub struct Arguments {
    /// Be the child that features are tried on
    #[arg(long, hide = true)]
    test_child: Option<Role>,
}

pub fn execute(Arguments { test_child }: Arguments) -> Result<i32> {
    if let Some(role) = test_child {
        return role.play().map(|()| 0);
    }
    // The result says all that the attempts would warn of.
    if !log::log_enabled!(log::Level::Debug) {
        log::set_max_level(log::LevelFilter::Off);
    }
    let checkup = doctor::examine();
    print(&doctor::text::render(&nix::sys::utsname::uname()?.release().to_string_lossy(), &checkup))?;
    Ok(match checkup.reach() {
        Reach::Everything => 0,
        Reach::ExactTotals | Reach::ApproximateTotals => TOTALS_ONLY,
        Reach::Polling => POLLING_ONLY,
    })
}
