//! Which of the shared flags were typed. The gate picks its own defaults for the others.

use std::ffi::OsStr;

use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, Error, FromArgMatches, Id};

use crate::metric::Metric;

/// It adds no flags of its own.
pub struct Given(ArgMatches);

impl Given {
    pub fn has(&self, flag: &str) -> bool {
        self.0.value_source(flag) == Some(ValueSource::CommandLine)
    }

    pub fn values(&self, flag: &str) -> impl Iterator<Item = &OsStr> {
        self.0.get_raw(flag).into_iter().flatten()
    }

    /// Whose stacks the outputs show.
    pub fn metric(&self) -> Option<Metric> {
        self.0.get_one("metric").copied()
    }

    /// The typed flags of `OutputFlags` that name a file.
    pub fn outputs(&self) -> impl Iterator<Item = &str> {
        let flags = self.0.get_many::<Id>("OutputFlags").into_iter().flatten().map(Id::as_str);
        flags.filter(|flag| self.0.try_get_one::<std::path::PathBuf>(flag).is_ok_and(|path| path.is_some()))
    }
}

impl FromArgMatches for Given {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, Error> {
        Ok(Self(matches.clone()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
        self.0 = matches.clone();
        Ok(())
    }
}

impl Args for Given {
    fn augment_args(command: Command) -> Command {
        command
    }

    fn augment_args_for_update(command: Command) -> Command {
        command
    }
}
