//! The backend on a real shell, as any user.

use std::sync::Arc;

use super::Ptrace;
use crate::binary::Library;
use crate::capture::{Backend, Options};
use crate::event::*;
use crate::launch::testing;

#[derive(Default)]
struct Events(Vec<Event>);

impl Sink for Events {
    fn accept(&mut self, _time_ns: u64, event: Event) {
        self.0.push(event);
    }
}

fn trace(script: &str, options: &Options) -> Vec<Event> {
    let backend: &mut dyn Backend<Events> = &mut Ptrace::new(&["sh".to_owned()], options, Arc::new(Library::new(64)));
    testing::run(&["sh", "-c", script], |child| backend.follow(child, options).unwrap());
    let mut events = Events::default();
    backend.stop(options, &mut events).unwrap();
    events.0
}

#[test]
fn each_process_starts_and_ends_and_each_space_is_gone() {
    let (mut programs, mut statuses, mut spaces) = (Vec::new(), Vec::new(), rustc_hash::FxHashSet::default());
    for event in trace("env false; exit 3", &Options::TOTALS) {
        match event {
            Event::Process(ProcessEvent::Start { space, birth, .. }) => {
                spaces.insert(space);
                programs.extend(if let Birth::Exec(program) = birth { Some(program.command[0].clone()) } else { None });
            }
            Event::Process(ProcessEvent::End { death, .. }) => statuses.push(libc::WEXITSTATUS(death.status)),
            Event::Process(ProcessEvent::SpaceGone { space, .. }) => assert!(spaces.remove(&space)),
            _ => {}
        }
    }
    assert_eq!((programs, statuses), (["sh", "env", "false"].map(String::from).into(), vec![1, 3]));
    assert!(spaces.is_empty());
}

#[test]
fn the_command_runs_on_while_a_profile_is_made() {
    let (options, mut events) = (Options::TOTALS, Events::default());
    let backend: &mut dyn Backend<Events> = &mut Ptrace::new(&["sh".to_owned()], &options, Arc::new(Library::new(64)));
    let mut run = Some(testing::prepare(&["sh", "-c", "exit 3"], |child| backend.follow(child, &options).unwrap()));
    backend.stacks_after(&mut || run.take().unwrap()());
    backend.stop(&options, &mut events).unwrap();
    let has_ended =
        |event: &Event| matches!(event, Event::Process(ProcessEvent::End { death, .. }) if death.status == 3 << 8);
    assert!(events.0.iter().any(has_ended));
}

#[test]
fn a_peak_is_read_before_the_exit_and_its_mapping_has_a_stack() {
    let events = trace(
        "exec dd if=/dev/zero of=/dev/null bs=32M count=1 status=none",
        &Options { stacks: true, ..Options::TOTALS },
    );
    let anon = |event: &Event| match *event {
        Event::Level { counter: Counter::Anon, bytes, .. } => bytes >> 20,
        _ => 0,
    };
    assert_eq!(events.iter().map(anon).max(), Some(32));
    let large = events.iter().filter_map(|event| match event {
        Event::Map(_, MapEvent::Map { mapping, .. }) => {
            (mapping.span.end - mapping.span.start >= 32 << 20).then_some(mapping)
        }
        _ => None,
    });
    assert_eq!(
        Vec::from_iter(large.map(|mapping| (mapping.backing, mapping.stack.is_some()))),
        [(Backing::Private, true)]
    );
}

#[test]
fn without_the_hold_every_figure_is_in_doubt() {
    let events = trace("true", &Options { hold: false, ..Options::TOTALS });
    assert!(events.iter().any(|event| matches!(event, Event::Doubt { doubt: Doubt::Polled(Untraced::NoHold), .. })));
}
