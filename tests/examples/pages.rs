//! Reading the README and the manual.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::REPOSITORY;

pub struct Page {
    /// From the repository's root.
    pub path: PathBuf,
    /// What is outside the fenced blocks.
    pub prose: String,
    /// Each fenced block's language and text.
    blocks: Vec<(String, String)>,
}

impl Page {
    pub fn all() -> Vec<Self> {
        let names = fs::read_dir(Path::new(REPOSITORY).join("docs")).unwrap().map(|entry| entry.unwrap().file_name());
        let manual =
            names.map(|name| Path::new("docs").join(name)).filter(|path| path.extension() == Some("md".as_ref()));
        manual.chain(["README.md".into()]).map(Self::read).collect()
    }

    pub fn read(path: impl Into<PathBuf>) -> Self {
        let mut page = Self { path: path.into(), prose: String::new(), blocks: Vec::new() };
        let text = fs::read_to_string(Path::new(REPOSITORY).join(&page.path)).unwrap();
        for (index, part) in text.split("\n```").enumerate() {
            match part.split_once('\n').filter(|_| index % 2 == 1) {
                Some((language, block)) => page.blocks.push((language.to_owned(), format!("{block}\n"))),
                None => page.prose += part,
            }
        }
        page
    }

    pub fn blocks<'a>(&'a self, wanted: &'a str) -> impl Iterator<Item = &'a str> {
        self.blocks.iter().filter(move |(language, _)| language == wanted).map(|(_, block)| block.as_str())
    }

    /// The commands in blocks of these languages, each on one line.
    pub fn commands(&self, languages: &[&str]) -> Vec<String> {
        let text: String = languages.iter().flat_map(|language| self.blocks(language)).collect();
        text.replace("\\\n", " ")
            .lines()
            .flat_map(|line| line.split(" && "))
            .map(|line| line.trim().to_owned())
            .collect()
    }

    /// What stands between backticks.
    pub fn spans(&self) -> impl Iterator<Item = &str> {
        self.prose.split('`').skip(1).step_by(2)
    }

    pub fn links(&self) -> impl Iterator<Item = &str> {
        self.prose.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0))
    }

    /// The anchors that GitHub gives its headings.
    pub fn anchors(&self) -> impl Iterator<Item = String> {
        self.prose.lines().filter(|line| line.starts_with('#')).map(|line| {
            let title = line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
            title.replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "")
        })
    }
}

/// What a command line gives tracer, up to any `--`, comment or redirection, if it calls tracer.
pub fn tracer_arguments(line: &str) -> Option<&str> {
    let starts_word = |at: usize| at == 0 || line[..at].ends_with([' ', '/']);
    // As in `--name tracer` or `--path tracer-user`, it may also be another program's argument.
    let is_value = |at: usize| line[..at].ends_with(' ') && line[..at].split_whitespace().last().is_some_and(is_flag);
    let (at, name) = line.match_indices("tracer ").find(|&(at, _)| starts_word(at) && !is_value(at))?;
    let rest = &line[at + name.len()..];
    let end = [" -- ", " #", " >", " |", " &", ";"].iter().filter_map(|mark| rest.find(mark)).min();
    Some(rest[..end.unwrap_or(rest.len())].trim()).filter(|rest| rest.starts_with(|letter: char| letter.is_lowercase()))
}

/// Splits at the spaces outside quotes. What a shell would fill in, and all after it, becomes `1`.
pub fn words(line: &str) -> Vec<String> {
    let known = line.split_once('$').map_or(line.to_owned(), |(known, _)| format!("{known}1"));
    let mut quoted = false;
    let split = known.split(|letter| {
        quoted ^= letter == '\'' || letter == '"';
        letter == ' ' && !quoted
    });
    split.filter(|word| !word.is_empty()).map(|word| word.replace(['\'', '"'], "")).collect()
}

pub fn is_flag(word: &str) -> bool {
    word.strip_prefix("--").is_some_and(|name| name.starts_with(char::is_alphabetic))
}

/// The long flags in a text, without their values.
pub fn flags(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '-').filter(|word| is_flag(word))
}
