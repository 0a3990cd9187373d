//! The user behind sudo, as whom the command runs and files are opened.

use std::ffi::{CString, OsString};

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::unistd::{Gid, Uid, User, getegid, geteuid, getgrouplist, getgroups};

/// In place of an id that is not to change.
const KEEP: u32 = u32::MAX;

#[derive(Clone, Debug, Default)]
pub struct Caller(Option<Identity>);

#[derive(Clone, Debug)]
struct Identity {
    uid: Uid,
    gid: Gid,
    groups: Vec<libc::gid_t>,
    variables: Vec<(OsString, OsString)>,
}

impl Caller {
    /// The user who ran sudo, unless `as_root`. Without sudo, tracer acts as itself.
    pub fn detect(as_root: bool) -> Result<Self> {
        let id = |name: &str| {
            let parse = |text: String| {
                text.trim()
                    .parse::<u32>()
                    .with_context(|| format!("{name} is {text:?} and not a number; unset it, or pass --as-root"))
            };
            std::env::var(name).ok().map(parse).transpose()
        };
        if as_root || !geteuid().is_root() {
            return Ok(Self(None));
        }
        let Some(uid) = id("SUDO_UID")?.map(Uid::from_raw) else { return Ok(Self(None)) };
        let user = User::from_uid(uid).ok().flatten();
        let gid = id("SUDO_GID")?.map(Gid::from_raw).or(user.as_ref().map(|user| user.gid));
        let gid =
            gid.with_context(|| format!("user {uid} is unknown and SUDO_GID is not set; set it, or pass --as-root"))?;
        let groups = match &user {
            Some(user) => {
                getgrouplist(&CString::new(user.name.as_str())?, gid).context("cannot list the caller's groups")?
            }
            None => vec![gid],
        };
        let name = user.as_ref().map(|user| user.name.clone().into()).or_else(|| std::env::var_os("SUDO_USER"));
        let variables = [("HOME", user.map(|user| user.dir.into())), ("USER", name.clone()), ("LOGNAME", name)];
        let variables = variables.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect();
        Ok(Self(Some(Identity { uid, gid, groups: groups.into_iter().map(Gid::as_raw).collect(), variables })))
    }

    /// The command's environment.
    pub fn environment(&self) -> Vec<(OsString, OsString)> {
        let Some(identity) = &self.0 else { return std::env::vars_os().collect() };
        let is_sudos = |name: &OsString| {
            name.as_encoded_bytes().starts_with(b"SUDO_") || ["HOME", "USER", "LOGNAME"].iter().any(|set| name == set)
        };
        std::env::vars_os().filter(|(name, _)| !is_sudos(name)).chain(identity.variables.iter().cloned()).collect()
    }

    /// Runs `work` with the caller's rights. Other threads keep theirs.
    ///
    /// The file-system ids alone would not do: `/proc/sys` asks for the effective user, and root's capabilities open
    /// every process's files through `/proc`.
    pub fn with_file_rights<T>(&self, work: impl FnOnce() -> std::io::Result<T>) -> std::io::Result<T> {
        let Some(identity) = &self.0 else { return work() };
        let own_groups: Vec<_> = getgroups()?.into_iter().map(Gid::as_raw).collect();
        let (own_uid, own_gid) = (geteuid().as_raw(), getegid().as_raw());
        let lowered = set_thread_groups(&identity.groups)
            .and_then(|()| set_thread_ids(libc::SYS_setresgid, [KEEP, identity.gid.as_raw(), KEEP]))
            .and_then(|()| set_thread_ids(libc::SYS_setresuid, [KEEP, identity.uid.as_raw(), KEEP]));
        let result = lowered.map_err(std::io::Error::from).and_then(|()| work());
        set_thread_ids(libc::SYS_setresuid, [KEEP, own_uid, KEEP])?;
        set_thread_ids(libc::SYS_setresgid, [KEEP, own_gid, KEEP])?;
        set_thread_groups(&own_groups)?;
        result
    }

    /// For the child between `fork` and `exec`: it makes only raw system calls.
    pub(super) fn become_for_good(&self) -> nix::Result<()> {
        let Some(identity) = &self.0 else { return Ok(()) };
        set_thread_groups(&identity.groups)?;
        set_thread_ids(libc::SYS_setresgid, [identity.gid.as_raw(); 3])?;
        set_thread_ids(libc::SYS_setresuid, [identity.uid.as_raw(); 3])
    }
}

/// Sets the real, effective and saved id. libc's wrappers would change every thread.
fn set_thread_ids(call: libc::c_long, [real, effective, saved]: [u32; 3]) -> nix::Result<()> {
    // SAFETY: `setresuid` and `setresgid` take only integers.
    Errno::result(unsafe { libc::syscall(call, real, effective, saved) }).map(drop)
}

/// libc's `setgroups` would change every thread.
fn set_thread_groups(groups: &[libc::gid_t]) -> nix::Result<()> {
    // SAFETY: the pointer and the length describe the slice.
    Errno::result(unsafe { libc::syscall(libc::SYS_setgroups, groups.len(), groups.as_ptr()) }).map(drop)
}
