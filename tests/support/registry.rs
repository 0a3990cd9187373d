//! Listing the tests, and skipping those that this machine cannot run, visibly.

use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};

use super::Bench;

/// With this set, as CI sets it, a test that lacks root or a package fails instead of being skipped.
const STRICT: &str = "TRACER_TESTS_STRICT";
/// Parts of names, with commas between them: only tests that have one are run. The command line takes a single filter.
const ONLY: &str = "TRACER_TESTS_ONLY";

#[derive(Clone, Copy)]
pub enum Need {
    Root,
    /// The test runs twice: as `NAME` with eBPF, which needs root, and as `NAME::ptrace`.
    AnyBackend,
    /// A program on PATH, or a file by its absolute path.
    Installed(&'static str),
    /// Likewise, but a guest has it from its host.
    Compiler(&'static str),
    /// Something that only the machine's administrator can provide, and how to tell that it is there.
    Machine(&'static str, fn() -> bool),
}

/// At 1, Yama still lets a program name its tracer, as the tests' programs do.
pub const ATTACH_ALLOWED: Need = Need::Machine("kernel.yama.ptrace_scope below 2", || super::yama_scope() < 2);

pub const CHARGES: Need = Need::Machine("Linux 6.13", super::has_charges);

impl Need {
    fn lacking(self) -> Option<&'static str> {
        let on_path = |name| {
            std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
                .any(|folder| folder.join(name).exists())
        };
        match self {
            Self::Root | Self::AnyBackend => (!nix::unistd::geteuid().is_root()).then_some("root"),
            Self::Installed(name) => (!on_path(name)).then_some(name),
            Self::Compiler(name) => (!on_path(name) && !super::in_guest()).then_some(name),
            Self::Machine(name, present) => (!present()).then_some(name),
        }
    }
}

pub struct Test {
    pub name: String,
    pub needs: Vec<Need>,
    pub body: fn(&Bench),
}

/// `tests![[Need::Root] first, second; [] third]`: groups of test functions, each with what it needs.
macro_rules! tests {
    ($($needs:tt $($body:ident),+);+ $(;)?) => {
        vec![$($($crate::support::Test {
            name: format!("{}::{}", module_path!().split_once("::").unwrap().1, stringify!($body)),
            needs: Vec::from($needs),
            body: $body,
        }),+),+]
    };
}

pub(crate) use tests;

fn with_backends(test: Test) -> Vec<(Test, Option<&'static str>)> {
    let needs: Vec<_> = test.needs.iter().copied().filter(|need| !matches!(need, Need::AnyBackend)).collect();
    if needs.len() == test.needs.len() {
        return vec![(test, None)];
    }
    let rootless = Test { name: format!("{}::ptrace", test.name), needs, body: test.body };
    vec![(test, Some("ebpf")), (rootless, Some("ptrace"))]
}

pub(super) fn is_strict() -> bool {
    std::env::var_os(STRICT).is_some()
}

pub fn run_all(groups: impl IntoIterator<Item = Vec<Test>>) -> ExitCode {
    let strict = is_strict();
    let trial = |(Test { name, needs, body }, backend)| {
        let lacking = needs.iter().find_map(|need| Some((need.lacking()?, matches!(need, Need::Machine(..)))));
        let trial = Trial::test(name, move || match lacking {
            Some((what, _)) => Err(format!("this test needs {what}").into()),
            None => {
                body(&Bench::new(backend));
                Ok(())
            }
        });
        match lacking {
            Some((what, optional)) => trial.with_kind(format!("needs {what}")).with_ignored_flag(optional || !strict),
            None => trial,
        }
    };
    let mut trials: Vec<_> = groups.into_iter().flatten().flat_map(with_backends).map(trial).collect();
    let only = std::env::var(ONLY).unwrap_or_default();
    for part in only.split(',') {
        assert!(trials.iter().any(|trial| trial.name().contains(part)), "no test has {part:?} in its name");
    }
    trials.retain(|trial| only.split(',').any(|part| trial.name().contains(part)));
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
