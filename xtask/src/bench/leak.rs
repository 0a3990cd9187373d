//! Whether the default `attach` names a planted leak first, within 15 seconds.

use anyhow::Result;

use super::process::Running;
use super::table::{MIB, print_header, print_row};
use super::{Lab, Targets};
use crate::shell;

pub fn run(lab: &Lab, targets: &mut Targets) -> Result<()> {
    let mut compile = lab.command(r#"gcc -O2 -g "$0" -o leak"#);
    shell::run(compile.arg(shell::root().join("tests/programs/leak.c")))?;
    print_header(&["1 MiB/s is lost in", "Named first after 15 s", "Rate, MiB/s"]);
    for kind in ["heap", "mapping"] {
        let service = Running::start(&mut lab.command(&format!("exec ./leak {kind} > /dev/null")))?;
        lab.output(&format!("./tracer attach --pid {} --duration 15s --json report.json", service.pid()))?;
        let first = &lab.json("report.json")?["leaks"][0];
        let site = first["frames"][0].as_str().unwrap_or("nothing");
        print_row(&[kind, site, &format!("{:.2}", first["bytes_per_second"].as_f64().unwrap_or(0.0) / MIB)]);
        let is_planted = first["frames"].to_string().contains("lose (leak.c:");
        let found = if is_planted { "named first" } else { "not named first" };
        targets.add(&format!("A leak among churn, in a {kind}"), "named first in 15 s", found, is_planted);
    }
    Ok(())
}
