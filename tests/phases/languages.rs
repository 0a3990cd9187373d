//! The manual's line for each language, in the smallest program around it.

use super::names;
use crate::support::*;

pub fn tests() -> Vec<Test> {
    tests![
        [Need::AnyBackend] shell;
        [Need::AnyBackend, Need::Installed("gcc")] c;
        [Need::AnyBackend, Need::Installed("python3")] python;
        [Need::Root, Need::Installed("rustc")] rust;
        [Need::Root, Need::Installed("go")] go;
        [Need::Root, Need::Installed("java")] java;
        [Need::Root, Need::Installed("node")] node;
    ]
}

fn write(bench: &Bench, language: &str, file: &str, program: &str) {
    let mut rows = include_str!("../../docs/phases.md").lines();
    let line = rows.find_map(|row| row.strip_prefix(&format!("| {language} | `"))?.strip_suffix("` |")).unwrap();
    bench.write(file, program.replace("LINE", &line.replace(r"\|", "|")));
}

#[track_caller]
fn marks(bench: &Bench, command: &[&str]) {
    assert_eq!(bench.tool(command[0], &command[1..]), "");
    assert_eq!(names(&bench.run(&["--no-heap"], command)), ["load"]);
}

fn shell(bench: &Bench) {
    for (language, shell) in ["Shell", "Shell, without tracer"].into_iter().flat_map(|it| [(it, "sh"), (it, "bash")]) {
        write(bench, language, "job.sh", "set -e\nPATH=.:$PATH\nLINE\ntrue\n");
        marks(bench, &[shell, "job.sh"]);
    }
}

fn python(bench: &Bench) {
    write(bench, "Python", "job.py", "import os\nLINE\n");
    marks(bench, &["python3", "job.py"]);
}

fn c(bench: &Bench) {
    write(bench, "C", "job.c", "#include <unistd.h>\nint main(void) { LINE }\n");
    bench.tool("gcc", &["job.c", "-o", "job"]);
    marks(bench, &["env", "./job"]);
}

fn rust(bench: &Bench) {
    let libc = r#"mod libc { unsafe extern "C" { pub fn access(path: *const std::ffi::c_char, mode: i32) -> i32; } }"#;
    write(bench, "Rust", "job.rs", &format!("{libc} fn main() {{ LINE }}"));
    bench.tool("rustc", &["--edition", "2024", "job.rs"]);
    marks(bench, &["env", "./job"]);
}

fn go(bench: &Bench) {
    write(bench, "Go", "job.go", "package main\nimport \"syscall\"\nfunc main() { LINE }\n");
    bench.tool("go", &["build", "job.go"]);
    marks(bench, &["env", "./job"]);
}

fn java(bench: &Bench) {
    write(bench, "Java", "Job.java", "class Job { public static void main(String[] words) { LINE } }");
    bench.tool("javac", &["Job.java"]);
    marks(bench, &["java", "Job"]);
}

fn node(bench: &Bench) {
    write(bench, "node", "job.js", "const fs = require('fs');\nLINE\n");
    marks(bench, &["node", "job.js"]);
}
