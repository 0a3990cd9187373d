//! Short names that tell the runs of one program apart.

use rustc_hash::{FxHashMap, FxHashSet};

use super::process::{Process, StartedBy, title};

const SOURCE_ENDINGS: &[&str] = &[
    "c", "cc", "cpp", "cxx", "c++", "C", "m", "mm", "cu", "s", "S", "f", "f90", "rs", "go", "java", "kt", "scala",
    "swift", "hs", "ml", "zig", "d", "py", "js", "ts", "rb", "pl", "sh",
];
/// Compiler flags whose value looks like a source file and is not the input.
const NOT_INPUT: &[&str] =
    &["-dumpbase", "-dumpbase-ext", "-main-file-name", "-o", "-MF", "-MD", "-MMD", "-MT", "-include"];
const MAX_WORDS: usize = 3;
const MAX_LETTERS: usize = 80;

pub fn label_processes(processes: &mut [Process]) {
    // How many different command lines of each program there are, and in how many each argument stands.
    let commands: FxHashSet<(&str, &[String])> =
        processes.iter().map(|process| (process.name(), &*process.command)).collect();
    let mut runs = FxHashMap::<&str, usize>::default();
    let mut uses = FxHashMap::<(&str, &str), usize>::default();
    for &(name, command) in &commands {
        *runs.entry(name).or_default() += 1;
        for argument in command.iter().skip(1).collect::<FxHashSet<_>>() {
            *uses.entry((name, argument)).or_default() += 1;
        }
    }
    let labels: Vec<String> = processes
        .iter()
        .map(|process| {
            let (name, arguments) = (process.name(), process.command.get(1..).unwrap_or_default());
            let is_common = |argument: &str| runs[name] > 1 && uses[&(name, argument)] == runs[name];
            let words = telling_arguments(arguments, is_common);
            let is_fork = matches!(process.started_by, StartedBy::Fork | StartedBy::Vfork);
            // A fork has only its parent's title, which it is about to replace.
            let first = title(&process.command, &process.executable).filter(|_| !is_fork).unwrap_or(name);
            let mut label = [first].into_iter().chain(words).collect::<Vec<_>>().join(" ");
            if let Some((cut, _)) = label.char_indices().nth(MAX_LETTERS) {
                label.replace_range(cut.., "…");
            }
            label.extend(process.renamed_to.iter().map(|name| format!(" [{name}]")));
            if is_fork { label + " (fork)" } else { label }
        })
        .collect();
    for (process, label) in processes.iter_mut().zip(labels) {
        process.label = label;
    }
}

fn telling_arguments(arguments: &[String], is_common: impl Fn(&str) -> bool) -> Vec<&str> {
    let after = |index: usize, flags: &[&str]| index > 0 && flags.contains(&arguments[index - 1].as_str());
    let is_source = |argument: &str| {
        !argument.starts_with('-')
            && !argument.contains(char::is_whitespace)
            && argument.rsplit_once('.').is_some_and(|(_, ending)| SOURCE_ENDINGS.contains(&ending))
    };
    let pick = |wanted: &dyn Fn(usize, &str) -> bool| -> Vec<&str> {
        let found = arguments.iter().enumerate().filter(|(index, argument)| wanted(*index, argument));
        found.map(|(_, argument)| argument.as_str()).take(MAX_WORDS).collect()
    };
    // Every Rust crate's source is src/lib.rs, so its name says more.
    let choices = [
        pick(&|index, _| after(index, &["--crate-name"])),
        pick(&|index, argument| is_source(argument) && !after(index, NOT_INPUT) && !is_common(argument)),
        pick(&|_, argument| !is_common(argument)),
    ];
    choices.into_iter().find(|words| !words.is_empty()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::program_name;

    fn labels(commands: &[&str]) -> Vec<String> {
        let mut processes: Vec<Process> = commands
            .iter()
            .map(|command| Process {
                id: 0,
                parent_id: None,
                pid: 1,
                command: command.split(' ').map(|word| word.replace('_', " ")).collect(),
                executable: "/bin/program".into(),
                label: String::new(),
                renamed_to: None,
                started_by: StartedBy::Exec,
                start_ns: 0,
                end_ns: None,
                exit: None,
                metrics: Default::default(),
                inherited_bytes: 0,
                share_at_peak_bytes: None,
            })
            .collect();
        label_processes(&mut processes);
        processes.into_iter().map(|process| process.label).collect()
    }

    #[test]
    fn compiler_runs_are_named_by_their_source() {
        let found = labels(&[
            "/usr/lib/gcc/cc1plus -quiet -DNDEBUG src/a.cpp -dumpbase a.cpp -O2 -o /tmp/cc1.s",
            "/usr/lib/gcc/cc1plus -quiet -DNDEBUG src/b.cpp -dumpbase b.cpp -O2 -o /tmp/cc2.s",
            "rustc --crate-name serde src/lib.rs",
        ]);
        assert_eq!(found, ["cc1plus src/a.cpp", "cc1plus src/b.cpp", "rustc serde"]);
    }

    #[test]
    fn a_title_is_the_label_and_its_first_word_the_name() {
        let cases = [
            ("nginx: master process nginx -c /etc/n.conf", "/usr/sbin/nginx", "nginx"),
            ("/usr/bin/redis-server *:6379", "/usr/bin/redis-check-rdb", "redis-server"),
            ("puma 6.0 (unix:///run/app)", "/usr/bin/ruby", "puma"),
            ("/opt/my app/my program", "/opt/my app/my program", "my program"),
            ("any name", "/bin/sleep", "any name"),
        ];
        for (first, executable, name) in cases {
            assert_eq!(program_name(&[first.to_owned()], executable), name);
        }
        assert_eq!(labels(&["nginx:_worker_process"]), ["nginx: worker process"]);
    }

    #[test]
    fn common_arguments_are_dropped() {
        let found = labels(&["python3 work.py --shard 1", "python3 work.py --shard 2", "sleep 5", ""]);
        assert_eq!(found, ["python3 1", "python3 2", "sleep 5", "program"]);
    }
}
