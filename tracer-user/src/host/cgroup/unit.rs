//! Finding the cgroup of a systemd unit.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::container;
use super::members::{Members, is_name};
use super::place;
use crate::host::caller::Caller;
use crate::host::tool::ask;

/// The kinds of unit that have a cgroup. A name with none of them is a service's, as for systemctl.
const KINDS: [&str; 6] = [".service", ".scope", ".slice", ".socket", ".mount", ".swap"];
/// systemd puts `_` before a cgroup's name that could be that of a controller's file.
const CONTROLLERS: [&str; 9] = ["cgroup", "cpu", "cpuacct", "cpuset", "io", "blkio", "memory", "devices", "pids"];

pub fn members(given: &str, follows: bool, caller: &Caller) -> Result<Members> {
    let given = given.trim();
    ensure!(is_name(given), "--unit needs a name that `systemctl list-units` shows; a path goes to --cgroup");
    let name =
        if KINDS.iter().any(|kind| given.ends_with(kind)) { given.to_owned() } else { format!("{given}.service") };
    let mut command = caller.as_tracer("systemctl");
    let answer = ask(command.args(["show", "--property=Id,LoadState,Slice,ControlGroup", "--", &name]));
    let text = answer.map(|answer| answer.text).unwrap_or_default();
    let property = |key: &str| {
        text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('=')).filter(|value| !value.is_empty())
    };
    let (id, slice) = (property("Id").unwrap_or(&name), property("Slice").unwrap_or("system.slice"));
    let path = match (property("ControlGroup"), property("LoadState")) {
        (Some(path), _) => path.into(),
        (None, Some("loaded")) if follows => future_path(slice, id),
        (None, Some("loaded")) => bail!("unit {id} is not running; start it, or attach with --follow to wait for it"),
        (None, state) => match &found_running(id, state.is_some())[..] {
            [path] => {
                log::info!("unit {id} is taken to be {path:?}");
                path.clone()
            }
            [] if follows => {
                log::info!("no unit {id} is known; it is expected in {slice}");
                future_path(slice, id)
            }
            [] => bail!("there is no unit {id}; `systemctl list-units` lists those that are running"),
            [first, second, ..] => {
                bail!("{} and {} are both {id}; name one with --cgroup", first.display(), second.display())
            }
        },
    };
    Members::open(&path, Some(("unit", id.to_owned())), follows)
}

/// A user's own manager can have a unit that the system's denies, and the system's can be out of reach. The units of a
/// systemd inside a container are not meant.
fn found_running(unit: &str, is_denied: bool) -> Vec<PathBuf> {
    let is_users = |path: &Path| path.iter().any(|name| name.as_encoded_bytes().starts_with(b"user@"));
    let is_meant = |path: &PathBuf| {
        path.ends_with(escaped(unit))
            && (!is_denied || is_users(path))
            && path.ancestors().skip(1).all(|above| container::id_of(above).is_none())
    };
    place::all().into_iter().filter(is_meant).collect()
}

/// The slice `a-b.slice` is inside `a.slice`, and `-.slice` is the root.
fn future_path(slice: &str, unit: &str) -> PathBuf {
    let stem = slice.trim_end_matches(".slice").trim_start_matches('-');
    let ends = stem.match_indices('-').map(|(end, _)| end).chain([stem.len()]).filter(|&end| end > 0);
    let slices = ends.map(|end| format!("{}.slice", &stem[..end]));
    ["/".to_owned()].into_iter().chain(slices.chain([unit.to_owned()]).map(|name| escaped(&name))).collect()
}

fn escaped(name: &str) -> String {
    let is_taken = name.rsplit_once('.').is_some_and(|(stem, _)| CONTROLLERS.contains(&stem));
    format!("{}{name}", if is_taken || name.starts_with(['_', '.']) { "_" } else { "" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_that_is_not_running_will_be_inside_its_slices() {
        for (slice, unit, path) in [
            ("system.slice", "a-b.service", "/system.slice/a-b.service"),
            ("system-web.slice", "web@1.service", "/system.slice/system-web.slice/web@1.service"),
            ("-.slice", "memory.slice", "/_memory.slice"),
        ] {
            assert_eq!(future_path(slice, unit).to_str(), Some(path));
        }
    }
}
