//! Looking up users and hosts without loading the machine's name service modules.
//!
//! Those, such as LDAP's and SSSD's, are built for the machine's own C library, and can crash a program that has another
//! linked in. So the machine's own programs are asked.

use anyhow::{Context, Result};

use super::tool::{ask, of_system};

pub struct User {
    pub name: String,
    pub gid: u32,
    pub home: String,
    pub groups: Vec<u32>,
}

impl User {
    pub fn find(uid: u32) -> Result<Option<Self>> {
        let entry = ask_system("getent", &["passwd", &uid.to_string()])?;
        let [name, _, _, gid, .., home, _] = Vec::from_iter(entry.lines().next().unwrap_or_default().split(':'))[..]
        else {
            return Ok(None);
        };
        let groups = ask_system("id", &["-G", "--", name])?;
        let groups = groups.split(' ').map(str::parse).collect::<Result<_, _>>().ok();
        let groups = groups.with_context(|| format!("`id -G {name}` lists no groups; mend that, or pass --as-root"))?;
        Ok(Some(Self { name: name.to_owned(), gid: gid.parse()?, home: home.to_owned(), groups }))
    }
}

fn ask_system(program: &str, arguments: &[&str]) -> Result<String> {
    let fix = || {
        format!(
            "cannot look up the user behind sudo with {program}; check that it is installed and answers, or pass --as-root"
        )
    };
    Ok(ask(of_system(program).args(arguments)).with_context(fix)?.text)
}

/// Keeps the lookup of hosts to the two sources that glibc has built in. To be called before any thread is started.
pub fn pin_host_lookup() {
    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const libc::c_char, sources: *const libc::c_char) -> libc::c_int;
    }
    // SAFETY: both are C strings, which it only reads.
    unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
}
