//! The shape of tracer's own source.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;

pub fn tests() -> Vec<Test> {
    tests![[] a_folder_imports_only_from_those_before_it, no_files_form_a_circle, only_arch_knows_the_processor]
}

const CRATES: [&str; 3] = ["tracer-user/src", "tracer-ebpf/src", "tracer-ebpf/src/programs"];

/// A module's names from the crate's root down.
type Route = Vec<String>;

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let own = paths.filter(|path| !path.join("main.rs").exists());
    let all = own.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] });
    all.filter(|path| path.extension().is_some_and(|ending| ending == "rs")).collect()
}

/// The code of each module, without its comments.
fn modules(root: &str) -> BTreeMap<Route, String> {
    let root = Path::new(REPOSITORY).join(root);
    let module = |path: PathBuf| {
        let mut route = Route::from_iter(
            path.strip_prefix(&root).unwrap().with_extension("").iter().map(|name| name.display().to_string()),
        );
        route.pop_if(|name| ["mod", "lib", "main"].contains(&name.as_str()));
        let text = fs::read_to_string(path).unwrap();
        (route, Vec::from_iter(text.lines().filter(|line| !line.trim_start().starts_with("//"))).join("\n"))
    };
    sources(&root).into_iter().map(module).collect()
}

/// Reads `a::{b, c::d}` from the start of the text.
fn expand(text: &mut &str, mut route: Route, found: &mut Vec<Route>) {
    *text = text.trim_start();
    if let Some(inner) = text.strip_prefix('{') {
        *text = inner;
        loop {
            expand(text, route.clone(), found);
            let (_, rest) = text.split_at(text.find([',', '}']).unwrap());
            *text = &rest[1..];
            if rest.starts_with('}') {
                return;
            }
        }
    }
    let (name, rest) = text.split_at(text.find(|letter: char| !letter.is_alphanumeric() && letter != '_').unwrap_or(0));
    match name {
        "crate" => route.clear(),
        "super" => drop(route.pop()),
        "self" | "" => {}
        _ => route.push(name.to_owned()),
    }
    *text = rest.strip_prefix("::").unwrap_or(rest);
    if rest.starts_with("::") { expand(text, route, found) } else { found.extend((!name.is_empty()).then_some(route)) }
}

/// The routes that follow any of these words in a module's code, from the crate's root.
fn routes_after(module: &Route, code: &str, lead: &str, starts: &[&str]) -> Vec<Route> {
    let mut found = Vec::new();
    for start in starts {
        let places = code.match_indices(&format!("{lead}{start}")).map(|(at, _)| at).collect::<Vec<_>>();
        for at in places.into_iter().filter(|&at| !code[..at].ends_with("::")) {
            // Tests at the end of a file are a module of their own.
            let in_tests = code[..at].contains("mod tests {").then(|| "tests".to_owned());
            expand(&mut &code[at + lead.len()..], module.iter().cloned().chain(in_tests).collect(), &mut found);
        }
    }
    found
}

/// Each module with one that it imports from. An item that a folder passes on counts for the file that has it.
fn imports(root: &str) -> BTreeSet<(Route, Route)> {
    let modules = modules(root);
    let source_of = |mut route: Route| loop {
        let known = (0..=route.len()).rfind(|&length| modules.contains_key(&route[..length])).unwrap();
        let module = route[..known].to_vec();
        let mut passed_on = routes_after(&module, &modules[&module], "pub use ", &[""]).into_iter();
        match passed_on.find(|item| item.last() == route.get(known) && item.len() > known + 1 && *item != route) {
            Some(item) if modules.contains_key(&item[..=known]) => route = item,
            _ => return module,
        }
    };
    let of_module = |(module, code): (&Route, &String)| {
        let routes = routes_after(module, code, "", &["crate::", "super::"]);
        Vec::from_iter(routes.into_iter().map(|route| (module.clone(), source_of(route))))
    };
    modules.iter().flat_map(of_module).collect()
}

/// The order is that of the table in docs/architecture.md.
fn a_folder_imports_only_from_those_before_it(_: &Bench) {
    let manual = fs::read_to_string(format!("{REPOSITORY}/docs/architecture.md")).unwrap();
    let order: Vec<_> =
        manual.lines().filter_map(|line| Some(line.strip_prefix("| `")?.split_once("/` |")?.0)).collect();
    let rank = |module: &Route| {
        let folder = module.first()?;
        let rank = order.iter().position(|listed| listed == folder);
        assert!(rank.is_some() || folder == "fuzzing", "docs/architecture.md lacks the folder {folder}");
        rank
    };
    for (user, used) in imports(CRATES[0]) {
        assert!(rank(&user).zip(rank(&used)).is_none_or(|(user, used)| used <= user), "{user:?} may not use {used:?}");
    }
}

/// In each folder, a folder below it counts as one file. Any file may use the `mod.rs` of the folders around it.
fn no_files_form_a_circle(_: &Bench) {
    for root in CRATES {
        let between_siblings = |(user, used): (Route, Route)| {
            let parting = user.iter().zip(&used).position(|(first, second)| first != second)?;
            Some((user[..=parting].join("/"), used[..=parting].join("/")))
        };
        let mut left = BTreeSet::from_iter(imports(root).into_iter().filter_map(between_siblings));
        assert!(!left.is_empty(), "{root} has no imports");
        // A file that uses nothing, or that nothing uses, is in no circle.
        loop {
            let before = left.clone();
            left.retain(|(user, used)| before.iter().any(|it| it.0 == *used) && before.iter().any(|it| it.1 == *user));
            if left == before {
                break;
            }
        }
        assert!(left.is_empty(), "in {root}, these imports form a circle: {left:?}");
    }
}

fn only_arch_knows_the_processor(_: &Bench) {
    const MARKS: [&str; 13] = [
        "x86_64",
        "X86_64",
        "aarch64",
        "AArch64",
        "tp_value",
        "iced_x86",
        "user_regs_struct",
        "naked_asm",
        "fsbase",
        "page_fault_user",
        "rip",
        "rsp",
        "orig_rax",
    ];
    for (module, code) in CRATES.into_iter().flat_map(modules).filter(|(module, _)| !module.contains(&"arch".into())) {
        let words = BTreeSet::from_iter(code.split(|letter: char| !letter.is_alphanumeric() && letter != '_'));
        assert_eq!(MARKS.into_iter().find(|mark| words.contains(mark)), None, "in {module:?}");
    }
}
