//! Debian packages: installing them, and reading suites that the machine does not list.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Result, bail};

use crate::architecture::Architecture;
use crate::shell;

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";
/// Packages that start and enable a service when they are installed. Tests start servers of their own.
const SERVICES: [(&str, &str); 3] =
    [("postgresql-common", "postgresql"), ("prometheus", "prometheus"), ("redis-server", "redis-server")];

/// A list of packages that is up to date.
pub struct Apt {
    /// With none, the machine's own sources are used.
    configuration: Option<PathBuf>,
}

/// Those of the packages that are not installed. Without dpkg there is no telling, and the list is empty.
pub fn missing<'a>(packages: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let is_missing = |name: &str| {
        let status = Command::new("dpkg-query")
            .args(["--show", "--showformat=${db:Status-Status}", name])
            .stderr(Stdio::null())
            .output();
        status.is_ok_and(|status| !status.stdout.starts_with(b"installed"))
    };
    packages.into_iter().filter(|package| names(package).all(is_missing)).collect()
}

/// A package can have another name in each release, as in `libmimalloc3 | libmimalloc2.0`.
fn names(package: &str) -> impl Iterator<Item = &str> {
    package.split('|').map(str::trim)
}

/// The name by which the machine's sources have it. `known` has a line for each of their packages, with no architecture.
fn offered<'a>(package: &'a str, known: &str) -> Option<&'a str> {
    names(package).find(|name| known.lines().any(|known| name.split(':').next() == Some(known)))
}

/// Installs what is missing from the machine's own sources, through sudo unless this is root.
pub fn install<'a>(packages: impl IntoIterator<Item = &'a str>) -> Result<()> {
    install_or(packages, |package| bail!("this system's sources lack the package {package}; use Debian 12 or 13"))
}

/// The same, with a say on each package that the sources lack. A service that this brings in is switched off, and one that
/// was there before is left alone.
pub fn install_or<'a>(packages: impl IntoIterator<Item = &'a str>, lacking: impl Fn(&str) -> Result<()>) -> Result<()> {
    let missing = missing(packages);
    if missing.is_empty() {
        return Ok(());
    }
    let absent_services = || SERVICES.into_iter().filter(|&(package, _)| !self::missing([package]).is_empty());
    let absent_before: Vec<_> = absent_services().collect();
    shell::run(apt_as_root()?.arg("update"))?;
    let (known, mut chosen) = (shell::output(Command::new("apt-cache").arg("pkgnames"))?, Vec::new());
    for package in missing {
        match offered(package, &known) {
            Some(name) => chosen.push(name),
            None => lacking(package)?,
        }
    }
    let installed = Apt { configuration: None }.install(&chosen);
    let still_absent: Vec<_> = absent_services().collect();
    for (_, service) in absent_before.into_iter().filter(|service| !still_absent.contains(service)) {
        // Both work with systemd and without. Where nothing has started the service, stopping it can fail.
        let _ = as_root(&["service", service, "stop"])?.status();
        shell::run(&mut as_root(&["update-rc.d", service, "disable"])?)?;
    }
    installed
}

fn as_root(words: &[&str]) -> Result<Command> {
    let mut command = Command::new(if shell::is_root() { "env" } else { "sudo" });
    command.args(words);
    Ok(command)
}

fn apt_as_root() -> Result<Command> {
    as_root(&["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"])
}

impl Apt {
    /// Debian's `suites`, with every list kept in `folder`. The machine's configuration stays as it is.
    pub fn private(folder: &Path, architecture: Architecture, suites: &[&str]) -> Result<Self> {
        fs::create_dir_all(folder.join("lists/partial"))?;
        let name = architecture.debian();
        let source = |suite: &&str| {
            let archive = if suite.ends_with("-security") { "debian-security" } else { "debian" };
            format!("deb [arch={name} signed-by={KEYRING}] http://deb.debian.org/{archive} {suite} main\n")
        };
        fs::write(folder.join("sources.list"), suites.iter().map(source).collect::<String>())?;
        let (configuration, folder) = (folder.join("apt.conf"), folder.display());
        let settings = format!(
            r#"Dir::Etc::sourcelist "{folder}/sources.list"; Dir::Etc::sourceparts "-";
            Dir::State::lists "{folder}/lists"; Dir::Cache "{folder}";
            #clear APT::Architectures;
            APT::Architecture "{name}"; APT::Architectures {{ "{name}"; }};
            #clear APT::Update::Post-Invoke;
            #clear APT::Update::Post-Invoke-Success;
            "#
        );
        fs::write(&configuration, settings)?;
        let apt = Self { configuration: Some(configuration) };
        shell::run(apt.configured(&mut Command::new("apt-get")).args(["-qq", "update"]))?;
        Ok(apt)
    }

    fn configured<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.args(self.configuration.iter().flat_map(|file| [Path::new("-c"), file]))
    }

    /// It fails rather than remove a package.
    pub fn install(&self, arguments: &[&str]) -> Result<()> {
        let flags = ["install", "--yes", "--no-install-recommends", "--no-remove"];
        shell::run(self.configured(&mut apt_as_root()?).args(flags).args(arguments))
    }

    /// The names that match a regular expression.
    pub fn search(&self, pattern: &str) -> Result<Vec<String>> {
        let found =
            shell::output(self.configured(&mut Command::new("apt-cache")).args(["search", "--names-only", pattern]))?;
        Ok(found.lines().filter_map(|line| line.split(' ').next()).map(String::from).collect())
    }

    /// These packages and all that they depend on, as if nothing were installed.
    pub fn with_dependencies(&self, packages: &[&str]) -> Result<Vec<String>> {
        let flags = ["install", "--simulate", "--no-install-recommends", "-o", "Dir::State::status=/dev/null"];
        let steps = shell::output(self.configured(&mut Command::new("apt-get")).args(flags).args(packages))?;
        Ok(steps.lines().filter_map(|line| line.strip_prefix("Inst ")?.split(' ').next()).map(String::from).collect())
    }

    pub fn download(&self, packages: &[String], folder: &Path) -> Result<()> {
        let mut command = Command::new("apt-get");
        // apt's own user may not write to the folder, and apt would warn of that.
        let flags = ["-qq", "-o", "APT::Sandbox::User=root", "download"];
        shell::run(self.configured(&mut command).args(flags).args(packages).current_dir(folder))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_name_that_the_sources_have_is_taken_with_its_architecture() {
        let found = ["new | old", "libc6-dev:arm64", "ol"].map(|package| offered(package, "libc6-dev\nold\n"));
        assert_eq!(found, [Some("old"), Some("libc6-dev:arm64"), None]);
    }
}
