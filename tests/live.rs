//! Watching a service: leaks, reports during the trace, `--listen` and `--live`.

mod leaks;
mod listen;
pub mod saving;
mod tmux;
mod view;

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::support::*;

pub fn tests() -> Vec<Test> {
    [leaks::tests(), saving::tests(), listen::tests(), view::tests()].into_iter().flatten().collect()
}

fn ready(bench: &Bench, command: &[&str]) -> Started {
    let mut target = Started::new(bench.command(command[0]).args(&command[1..]));
    target.hear("ready");
    target
}

fn service(bench: &Bench) -> Started {
    ready(bench, &[&bench.build("service")])
}

/// Makes the service add its 32 MiB.
fn grow(service: &mut Started) {
    service.say("\n");
    service.hear("grown");
}

fn start_attach(bench: &Bench, pid: impl ToString, flags: &[&str]) -> Started {
    Started::new(&mut bench.tracer(&[&["attach", "--pid", &pid.to_string()], flags].concat()))
}

fn attach(bench: &Bench, pid: impl ToString, flags: &[&str]) -> Started {
    let mut tracer = start_attach(bench, pid, flags);
    tracer.hear_on_stderr("tracer: attached to");
    tracer
}

/// The whole response to one request.
fn fetch(address: &str, path: &str) -> String {
    let (mut stream, mut response) = (TcpStream::connect(address).unwrap(), String::new());
    write!(stream, "GET {path} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\r\n").unwrap();
    stream.read_to_string(&mut response).unwrap();
    response
}

/// The value of the first series that starts like this.
#[track_caller]
fn series(metrics: &str, start: &str) -> u64 {
    let line =
        metrics.lines().find(|line| line.starts_with(start)).unwrap_or_else(|| panic!("no {start} in {metrics}"));
    line.rsplit(' ').next().unwrap().parse().unwrap()
}
