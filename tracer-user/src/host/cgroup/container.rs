//! Finding a container's cgroup. Its engine knows its id, and every engine has that id in the cgroup's name.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use super::hierarchy::all_pids;
use super::members::{Members, POLL_PERIOD, is_name};
use super::place;
use crate::host::caller::Caller;
use crate::host::pace::Pace;
use crate::host::priority::spawn_background;
use crate::host::tool::ask;

const ENGINES: [&str; 2] = ["docker", "podman"];
const ID_LETTERS: usize = 64;
/// As the engines print an id.
const SHORT_ID_LETTERS: usize = 12;
/// An engine that was restarting may not have answered, and a container can be renamed.
const ASKING_PERIOD: Duration = Duration::from_secs(5);

/// By id.
type Cgroups = BTreeMap<String, PathBuf>;

/// `given` is a name, or the start of an id. With `follows`, the name may later pass to a new container.
pub fn members(given: &str, follows: bool, caller: &Caller) -> Result<Members> {
    // Kubernetes writes the engine before an id, and Docker a slash before a name.
    let name = given.trim().rsplit('/').next().unwrap_or_default().to_owned();
    ensure!(is_name(&name), "--container needs a name or an id; `docker ps` lists them");
    let (container, label) = (Container { name: name.clone(), caller: caller.clone() }, ("container", name));
    let members = match container.find(&cgroups()) {
        Ok(path) => Members::open(&path, Some(label), follows)?,
        Err(cause) if follows => {
            log::info!("{cause}");
            Members::awaited(label)
        }
        Err(cause) => bail!("{cause}; check the name, or attach with --follow to wait for it"),
    };
    if follows {
        let members = members.clone();
        spawn_background("container", move || container.follow(&members))?;
    }
    Ok(members)
}

struct Container {
    name: String,
    caller: Caller,
}

impl Container {
    fn find(&self, cgroups: &Cgroups) -> Result<PathBuf> {
        let (name, id) = (&self.name, self.name.to_ascii_lowercase());
        if let Some((_, path)) =
            cgroups.iter().find(|(known, _)| id.len() >= SHORT_ID_LETTERS && known.starts_with(&id))
        {
            return Ok(path.clone());
        }
        // A rootless engine has only the containers of the user who asks.
        let callers = ENGINES.into_iter().filter_map(|engine| Some((engine, self.caller.in_session(engine)?)));
        let mut answers = Vec::new();
        for (engine, mut command) in
            ENGINES.map(|engine| (engine, self.caller.as_tracer(engine))).into_iter().chain(callers)
        {
            command.args(["container", "inspect", "--format", "{{.ID}} {{.State.Status}}", "--", name]);
            let said = match ask(&mut command) {
                Err(cause) if cause.kind() == ErrorKind::NotFound => continue,
                Err(cause) => format!("{engine} cannot be asked, but an id works without it: {cause}"),
                Ok(answer) => match answer.text.split_once(' ').map(|(id, state)| (cgroups.get(id), state)) {
                    Some((Some(path), _)) => return Ok(path.clone()),
                    Some((None, "running")) => {
                        format!("{engine} runs it, but not in a cgroup of its own that shows here")
                    }
                    Some((None, state)) => format!("{engine} lists it as {state}"),
                    None => format!("{engine} says: {}", answer.complaint.lines().last().unwrap_or_default()),
                },
            };
            let said = said.replace(char::is_control, " ");
            answers.extend((!answers.contains(&said)).then_some(said));
        }
        if answers.is_empty() {
            answers.push(format!("a name needs docker or podman, and an id at least {SHORT_ID_LETTERS} letters"));
        }
        bail!("no container {name} was found running ({})", answers.join("; "))
    }

    /// Looks for a successor while the cgroup is empty. Asking an engine is slow, so that waits for a new cgroup.
    fn follow(&self, members: &Members) -> ! {
        let (mut pace, mut asked) = (Pace::one_part_in(50), None::<(Cgroups, Instant)>);
        loop {
            let is_empty = members.path().is_none_or(|path| all_pids(&path).is_empty());
            if is_empty && pace.allows() {
                let (started, now) = (Instant::now(), cgroups());
                pace.spent(started);
                let is_news = |(then, at): &(Cgroups, Instant)| {
                    now.keys().any(|id| !then.contains_key(id)) || at.elapsed() >= ASKING_PERIOD
                };
                if !now.is_empty() && asked.as_ref().is_none_or(is_news) {
                    let moved = self.find(&now).and_then(|path| members.move_to(&path));
                    moved.err().iter().for_each(|error| log::debug!("{error:#}"));
                    asked = Some((now, Instant::now()));
                }
            }
            std::thread::sleep(if is_empty { POLL_PERIOD / 10 } else { POLL_PERIOD });
        }
    }
}

fn cgroups() -> Cgroups {
    // Of those with one id, the outermost comes last, and stays.
    place::all().into_iter().rev().filter_map(|path| Some((id_of(&path)?.to_owned(), path))).collect()
}

/// Podman and CRI-O give the same id to the cgroup of a container's monitor.
pub(super) fn id_of(cgroup: &Path) -> Option<&str> {
    let name = cgroup.file_name()?.to_str().filter(|name| !name.contains("conmon"))?;
    name.split(['-', '.', ':']).find(|word| word.len() == ID_LETTERS && word.bytes().all(|it| it.is_ascii_hexdigit()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_engines_cgroup_has_the_id_and_a_monitors_does_not_count() {
        let id = "0a".repeat(32);
        let has_id = |path: &str| id_of(path.replace("ID", &id).as_ref()) == Some(&id);
        let paths = ["/docker/ID", "docker-ID.scope", "libpod-payload-ID", "kubepods-pod1.slice:cri-containerd:ID"];
        assert_eq!(paths.map(has_id), [true; 4]);
        assert_eq!(["libpod-conmon-ID.scope", "crio-ID.scope/container", "ID0"].map(has_id), [false; 3]);
    }
}
