//! Real servers, each with a folder and a Unix socket of its own and no network port.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use nix::sys::signal::Signal;
use nix::unistd::Pid;

use crate::bench::Lab;
use crate::bench::process::Running;

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;
/// Debian keeps the server's programs off `PATH`.
const FIND_POSTGRES: &str = "PATH=$(ls -dv /usr/lib/postgresql/*/bin | tail -n 1):$PATH";

#[derive(Clone, Copy, ValueEnum)]
pub enum Service {
    Redis,
    Postgres,
}

impl Service {
    pub fn title(self) -> &'static str {
        match self {
            Self::Redis => "redis-server under redis-benchmark",
            Self::Postgres => "PostgreSQL under pgbench",
        }
    }

    /// Runs the load for a few seconds, and returns its requests a second. Any error of a client fails it.
    pub fn load(self, lab: &Lab) -> Result<f64> {
        let rate = match self {
            Self::Redis => {
                let line = "redis-benchmark -s redis/socket -t set,get,lpush,lpop -n 100000 -r 100000 -d 100 --csv";
                let table = lab.output(line)?;
                let rate = |row: &str| row.split(',').nth(1)?.trim_matches('"').parse::<f64>().ok();
                let rates: Vec<_> = table.lines().filter_map(rate).collect();
                (rates.len() == 4).then(|| 4.0 / rates.iter().map(|rate| rate.recip()).sum::<f64>())
            }
            Self::Postgres => {
                let summary = lab.output(&postgres_client("pgbench -n -c 4 -j 2 -T 5"))?;
                summary.lines().find_map(|line| line.strip_prefix("tps = ")?.split(' ').next()?.parse().ok())
            }
        };
        rate.with_context(|| format!("{} gave no rate", self.title()))
    }
}

fn postgres_client(line: &str) -> String {
    format!("{FIND_POSTGRES}; {line} -h \"$PWD/postgres\" -p 5432 -U bench postgres")
}

pub struct Server {
    pub service: Service,
    process: Running,
    log: PathBuf,
}

impl Server {
    /// Returns once it serves requests.
    pub fn start(lab: &Lab, service: Service) -> Result<Self> {
        let (name, line, ready) = match service {
            Service::Redis => (
                "redis",
                "exec redis-server --port 0 --unixsocket socket --save ''".to_owned(),
                "ready to accept connections",
            ),
            // Without waits for the disk, tracer's share of the time is at its largest.
            Service::Postgres => (
                "postgres",
                format!(
                    "{FIND_POSTGRES}; initdb -N -A trust -U bench --no-locale data && \
                     exec postgres -D data -k \"$PWD\" -p 5432 -c listen_addresses= -c fsync=off"
                ),
                "database system is ready to accept connections",
            ),
        };
        lab.output(&format!("install -d -m 700 -o {NOBODY} {name}"))?;
        let log = lab.path(&format!("{name}.log"));
        let (file, mut command) = (File::create(&log)?, lab.command(&line));
        command.current_dir(lab.path(name)).uid(NOBODY).gid(NOBODY).stdout(file.try_clone()?).stderr(file);
        let mut server = Self { service, process: Running::start(&mut command)?, log };
        while !server.log()?.to_lowercase().contains(ready) {
            let advice = "`apt-get install redis-server postgresql` installs the servers";
            ensure!(!server.process.has_ended()?, "{name} did not start ({advice}): {}", server.log()?);
            std::thread::sleep(Duration::from_millis(20));
        }
        if let Service::Postgres = service {
            lab.output(&postgres_client("pgbench -i -s 4"))?;
        }
        Ok(server)
    }

    pub fn pid(&self) -> Pid {
        self.process.pid()
    }

    fn log(&self) -> Result<String> {
        Ok(fs::read_to_string(&self.log)?)
    }

    /// Fails unless it has run all along, logged no error, and now shuts down cleanly.
    pub fn stop(mut self) -> Result<()> {
        let log = self.log()?;
        let is_error = |line: &&str| ["ERROR", "FATAL", "PANIC", "by signal"].iter().any(|word| line.contains(word));
        let errors: Vec<_> = log.lines().filter(is_error).collect();
        ensure!(errors.is_empty(), "the server logged {errors:?}");
        let status = self.process.end(Signal::SIGTERM).context("the server")?;
        ensure!(status.success(), "the server ended with {status}");
        Ok(())
    }
}
