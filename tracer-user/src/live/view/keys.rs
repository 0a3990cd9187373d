//! What each key does. The terminal library's reader spins for ever once a terminal hangs up, so the bytes are read here.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Key {
    Quit,
    Suspend,
    Save,
    Redraw,
    View(Action),
}

/// What changes only the view.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// By this many lines down.
    Move(isize),
    NextPane,
    Open,
    Back,
    Files,
    Blame,
    Warnings,
    Help,
}

pub const HELP: [[&str; 2]; 11] = [
    ["↑ ↓ j k", "Choose a row, or scroll; PgUp and PgDn go further"],
    ["Tab", "Go to the next table"],
    ["Enter →", "Open the row: a site's whole stack, or a process's command"],
    ["Esc ←", "Go back"],
    ["f", "Show or hide file-backed memory, which the kernel can reclaim"],
    ["b", "Show the stacks that allocated the memory, or those that first touched it"],
    ["s", "Save a report, and go on"],
    ["w", "Show all warnings and messages"],
    ["?", "Show this help"],
    ["Ctrl-Z", "Suspend; events are lost unless bg or fg follows soon"],
    ["q Ctrl-C", "Detach, and print the summary"],
];

const ESCAPE: u8 = 0x1b;
const PAGE_LINES: isize = 10;

/// A terminal sends each sequence whole, so an escape that nothing follows is the key itself.
pub fn parse(mut input: &[u8]) -> Vec<Key> {
    let mut keys = Vec::new();
    while !input.is_empty() {
        let length = match input {
            [ESCAPE, b'[' | b'O', rest @ ..] => {
                rest.iter().position(|&byte| byte >= b'@').map_or(input.len(), |at| at + 3)
            }
            _ => 1,
        };
        keys.extend(input.split_off(..length).and_then(meaning));
    }
    keys
}

fn meaning(sequence: &[u8]) -> Option<Key> {
    Some(Key::View(match sequence {
        b"q" | b"\x03" | b"\x1c" => return Some(Key::Quit),
        b"\x1a" => return Some(Key::Suspend),
        b"s" => return Some(Key::Save),
        b"\x0c" => return Some(Key::Redraw),
        b"k" | [ESCAPE, _, b'A'] => Action::Move(-1),
        b"j" | [ESCAPE, _, b'B'] => Action::Move(1),
        b"\x1b[5~" => Action::Move(-PAGE_LINES),
        b"\x1b[6~" => Action::Move(PAGE_LINES),
        b"\t" => Action::NextPane,
        b"\r" | b"\n" | [ESCAPE, _, b'C'] => Action::Open,
        [ESCAPE] | b"\x7f" | [ESCAPE, _, b'D'] => Action::Back,
        b"f" => Action::Files,
        b"b" => Action::Blame,
        b"w" => Action::Warnings,
        b"?" | b"h" => Action::Help,
        _ => return None,
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_letters_of_an_unknown_sequence_are_not_keys() {
        let expected = [Action::Move(1), Action::Move(-1), Action::Files, Action::Back].map(Key::View);
        assert_eq!(parse(b"\x1b[B\x1b[1;2q\x1bOAf\x1b"), expected);
        assert_eq!(parse(b"\x1b[1"), []);
    }
}
