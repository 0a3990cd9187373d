//! A guest with a whole Debian, for the recipes that need systemd, Docker, Podman and LDAP.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use super::disk;
use super::kernel::Kernel;
use crate::{apt, shell};

pub const KERNEL_ARGUMENTS: &str = "init=/sbin/init systemd.show_status=error systemd.default_timeout_start_sec=600";

const SUITE: &str = "trixie";
const PACKAGES: &str = "systemd-sysv,dbus-user-session,libpam-systemd,kmod,procps,podman,crun,uidmap,catatonit,docker.io,\
    docker-cli,runc,sudo,sudo-rs,slapd,nslcd,libnss-ldapd";
/// For the image in which jobs run.
const JOB_PACKAGES: &str = "base-files,coreutils,dash,python3-minimal,util-linux";
/// Those of these that the host has go into the guest. conda-forge has all but the first.
const CLUSTER: [&str; 5] = ["busybox", "etcd", "kube-apiserver", "kubectl", "kubelet"];
const START: &str = include_str!("system.sh");
const UNIT: &str = "[Unit]
After=docker.service
[Service]
Type=oneshot
TimeoutStartSec=infinity
ExecStart=/bin/sh /etc/tests.sh
ExecStopPost=/usr/bin/systemctl --force --force poweroff
StandardOutput=tty
TTYPath=/dev/ttyS0
";

/// Makes an ext4 image in `scratch`. `releases` are installed there, and `tracer` is where the tests look for it.
pub fn make(
    scratch: &Path,
    [tests, tracer]: [PathBuf; 2],
    releases: &Path,
    kernels: &[Kernel],
    only: &str,
) -> Result<PathBuf> {
    let root = scratch.join("root");
    shell::run(Command::new("cp").arg("--archive").arg("--link").args([&bootstrapped()?, &root]))?;
    shell::run(Command::new("cp").arg("--recursive").args([releases, &root.join("root/dist")]))?;
    fs::write(root.join("etc/tests"), format!("{}\n{}\n{only}\n", tests.display(), tracer.display()))?;
    fs::write(root.join("etc/tests.sh"), START)?;
    for program in CLUSTER.into_iter().filter_map(shell::find) {
        shell::run(Command::new("cp").arg(program).arg(root.join("usr/local/bin")))?;
    }
    let units = root.join("etc/systemd/system");
    fs::write(units.join("tests.service"), UNIT)?;
    std::os::unix::fs::symlink("../tests.service", units.join("multi-user.target.wants/tests.service"))?;
    // The guest has no network, and its kernel no modules for one.
    fs::write(root.join("etc/docker/daemon.json"), r#"{"bridge": "none", "iptables": false, "ip6tables": false}"#)?;
    fs::write(root.join("etc/containers/containers.conf"), "[containers]\nnetns = \"none\"\n")?;
    disk::format(&root, [tests].into(), kernels)
}

/// The packages, installed once into a folder that is kept.
fn bootstrapped() -> Result<PathBuf> {
    let (folder, draft) = ["system", "system.draft"].map(|name| shell::target_folder().join("vm").join(name)).into();
    if folder.exists() {
        return Ok(folder);
    }
    ensure!(shell::is_root(), "installing Debian into a folder needs root");
    apt::install(["mmdebstrap"])?;
    let install = |variant: &str, packages: &str, target: &Path| {
        let mut command = Command::new("unshare");
        command.args(["--mount", "mmdebstrap", "--quiet", "--variant", variant, "--include", packages, SUITE]);
        shell::run(command.arg(target).arg("http://deb.debian.org/debian"))
    };
    let _ = fs::remove_dir_all(&draft);
    install("essential", PACKAGES, &draft)?;
    install("extract", JOB_PACKAGES, &draft.join("root/job.tar"))?;
    fs::rename(&draft, &folder)?;
    Ok(folder)
}
