//! The line to type instead, for mistakes that the parser can only call unexpected.

use clap::error::{ContextKind, ContextValue, Error, ErrorKind};

use crate::host::caller::Caller;
use crate::launch::Command;
use crate::output::text::{command_line, printable};

/// `words` are tracer's arguments.
pub fn add(error: &mut Error, words: &[String]) {
    if let Some(tip) = tip(error, words) {
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![printable(&tip).into()]));
    }
}

fn tip(error: &Error, words: &[String]) -> Option<String> {
    let stray = error.get(ContextKind::InvalidSubcommand).or(error.get(ContextKind::InvalidArg))?.to_string();
    let first = words.iter().position(|word| !word.starts_with('-'))?;
    let is_number = stray.parse::<u32>().is_ok();
    let targets = ["-p", "--pid", "--container", "--unit", "--cgroup"];
    let has_target = words.iter().any(|word| targets.iter().any(|flag| word.starts_with(flag)));
    let (goal, verb) = if words[first] == "inspect" { ("inspect", "inspect") } else { ("trace", "attach") };
    let by_pid = || format!("to {goal} that process, use: tracer {verb} --pid {stray}");
    match error.kind() {
        ErrorKind::InvalidSubcommand if words[first] == stray && is_number => Some(by_pid()),
        ErrorKind::InvalidSubcommand if words[first] == stray => {
            let command = Command { arguments: vec![stray.into()], caller: Caller::default() };
            let is_typo = error.get(ContextKind::SuggestedSubcommand).is_some() && command.programs().next().is_none();
            (!is_typo).then(|| format!("to trace a command, use: tracer run -- {}", command_line(&words[first..])))
        }
        ErrorKind::UnknownArgument if words[first] == verb && !has_target && !stray.starts_with('-') => {
            Some(if is_number {
                by_pid()
            } else {
                "name it with --pid PID, --container NAME, --unit NAME or --cgroup PATH; `tracer run` starts a command"
                    .to_owned()
            })
        }
        _ => None,
    }
}
