//! Listing the tests, and skipping those that this machine cannot run, visibly.

use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};

use super::Bench;

/// With this set, as CI sets it, a test that lacks root or a package fails instead of being skipped.
const STRICT: &str = "TRACER_TESTS_STRICT";

#[derive(Clone, Copy)]
pub enum Need {
    Root,
    /// The test holds on both backends.
    AnyBackend,
    /// A program on PATH, or a file by its absolute path.
    Installed(&'static str),
    /// Something that only the machine's administrator can provide, and how to tell that it is there.
    Machine(&'static str, fn() -> bool),
}

impl Need {
    fn lacking(self) -> Option<&'static str> {
        let on_path = |name| {
            std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
                .any(|folder| folder.join(name).exists())
        };
        match self {
            Self::Root | Self::AnyBackend => (!nix::unistd::geteuid().is_root()).then_some("root"),
            Self::Installed(name) => (!on_path(name)).then_some(name),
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

pub fn run_all(groups: impl IntoIterator<Item = Vec<Test>>) -> ExitCode {
    let strict = std::env::var_os(STRICT).is_some();
    let trial = |Test { name, needs, body }| {
        let lacking = needs.iter().find_map(|need| Some((need.lacking()?, matches!(need, Need::Machine(..)))));
        let trial = Trial::test(name, move || match lacking {
            Some((what, _)) => Err(format!("this test needs {what}").into()),
            None => {
                body(&Bench::new());
                Ok(())
            }
        });
        match lacking {
            Some((what, optional)) => trial.with_kind(format!("needs {what}")).with_ignored_flag(optional || !strict),
            None => trial,
        }
    };
    libtest_mimic::run(&Arguments::from_args(), groups.into_iter().flatten().map(trial).collect()).exit_code()
}
