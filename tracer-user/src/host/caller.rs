//! The user behind sudo, as whom the command runs and files are opened.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};
use rustix::process::{Gid, Uid, getegid, geteuid, getgroups};
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};

use super::directory::User;
use super::tool;

#[derive(Clone, Debug, Default)]
pub struct Caller(Option<Account>);

#[derive(Clone, Debug)]
struct Account {
    uid: Uid,
    gid: Gid,
    groups: Vec<Gid>,
    variables: Vec<(OsString, OsString)>,
}

impl Caller {
    /// The user who ran sudo, unless `as_root`. Without sudo, tracer acts as itself.
    pub fn detect(as_root: bool) -> Result<Self> {
        let id = |name: &str| {
            let parse = |text: String| {
                // To the kernel, the highest number means "leave it as it is".
                text.trim()
                    .parse::<u32>()
                    .ok()
                    .filter(|&id| id != u32::MAX)
                    .with_context(|| format!("{name} is {text:?} and not a number; unset it, or pass --as-root"))
            };
            std::env::var(name).ok().map(parse).transpose()
        };
        if as_root || !geteuid().is_root() {
            return Ok(Self(None));
        }
        let Some(uid) = id("SUDO_UID")? else { return Ok(Self(None)) };
        let user = User::find(uid)?;
        let gid = id("SUDO_GID")?.or(user.as_ref().map(|user| user.gid));
        let gid =
            gid.with_context(|| format!("user {uid} is unknown and SUDO_GID is not set; set it, or pass --as-root"))?;
        let others = user.iter().flat_map(|user| &user.groups).copied().filter(|&group| group != gid);
        let groups = [gid].into_iter().chain(others).map(Gid::from_raw).collect();
        let name = user.as_ref().map(|user| user.name.clone().into()).or_else(|| std::env::var_os("SUDO_USER"));
        let variables = [("HOME", user.map(|user| user.home.into())), ("USER", name.clone()), ("LOGNAME", name)];
        let variables = variables.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect();
        Ok(Self(Some(Account { uid: Uid::from_raw(uid), gid: Gid::from_raw(gid), groups, variables })))
    }

    /// The command's environment.
    pub fn environment(&self) -> Vec<(OsString, OsString)> {
        let Some(account) = &self.0 else { return std::env::vars_os().collect() };
        let is_sudos = |name: &OsString| {
            name.as_encoded_bytes().starts_with(b"SUDO_") || ["HOME", "USER", "LOGNAME"].iter().any(|set| name == set)
        };
        std::env::vars_os().filter(|(name, _)| !is_sudos(name)).chain(account.variables.iter().cloned()).collect()
    }

    /// A program that is to run with tracer's own rights.
    pub fn as_tracer(&self, program: &str) -> Command {
        if self.0.is_some() { tool::of_system(program) } else { Command::new(program) }
    }

    /// A program that is to run as in the caller's own session. `None` without sudo.
    pub fn in_session(&self, program: &str) -> Option<Command> {
        let (uid, caller, mut command) = (self.0.as_ref()?.uid.as_raw(), self.clone(), Command::new(program));
        command
            .env_clear()
            .envs(self.environment())
            .env("XDG_RUNTIME_DIR", format!("/run/user/{uid}"))
            .current_dir("/");
        // SAFETY: it makes only raw system calls.
        unsafe { command.pre_exec(move || Ok(caller.become_for_good()?)) };
        Some(command)
    }

    /// Runs `work` with the caller's rights. Other threads keep theirs.
    ///
    /// The file-system ids alone would not do: `/proc/sys` asks for the effective user, and root's capabilities open
    /// every process's files through `/proc`.
    pub fn with_file_rights<T>(&self, work: impl FnOnce() -> std::io::Result<T>) -> std::io::Result<T> {
        // A thread that has those rights already could not take them again.
        let Some(account) = self.0.as_ref().filter(|account| account.uid != geteuid()) else { return work() };
        let (own_uid, own_gid, own_groups) = (geteuid(), getegid(), getgroups()?);
        let lowered = set_thread_groups(&account.groups)
            .and_then(|()| set_thread_res_gid(None, account.gid, None))
            .and_then(|()| set_thread_res_uid(None, account.uid, None));
        let result = lowered.map_err(std::io::Error::from).and_then(|()| work());
        set_thread_res_uid(None, own_uid, None)?;
        set_thread_res_gid(None, own_gid, None)?;
        set_thread_groups(&own_groups)?;
        result
    }

    /// For a process with one thread. It makes only raw system calls, so it may follow a `fork`.
    pub fn become_for_good(&self) -> rustix::io::Result<()> {
        let Some(Account { uid, gid, groups, .. }) = &self.0 else { return Ok(()) };
        set_thread_groups(groups)?;
        set_thread_res_gid(*gid, *gid, *gid)?;
        set_thread_res_uid(*uid, *uid, *uid)
    }
}
