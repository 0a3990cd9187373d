//! A shell in a real terminal: a tmux server of the test's own, on a socket in its folder.

use std::time::Instant;

use crate::support::*;

const SERVER: [&str; 5] = ["-u", "-S", "tmux.socket", "-f", "/dev/null"];

pub struct Tmux<'a> {
    bench: &'a Bench,
    /// A client in control mode, which is told of all output.
    watcher: Started,
}

impl<'a> Tmux<'a> {
    pub fn start(bench: &'a Bench) -> Self {
        let shell = "env PS1='prompt> ' HISTFILE= bash --norc --noediting";
        let session = ["-C", "new-session", "-x", "110", "-y", "36", shell, ";", "set", "destroy-unattached", "on"];
        // The output itself is left out, since tmux may split it inside a character.
        let client = ["-c", r#"tmux "$@" | LC_ALL=C grep --line-buffered -ao '^%[a-z-]*'"#, "sh"];
        let mut watcher = Started::new(bench.command("sh").env_remove("TMUX").args(client).args(SERVER).args(session));
        watcher.hear("%session-changed");
        let mut tmux = Self { bench, watcher };
        tmux.shows("prompt>");
        tmux
    }

    pub fn call(&self, arguments: &[&str]) -> String {
        self.bench.tool("tmux", &[&SERVER, arguments].concat())
    }

    /// One of tmux's variables.
    pub fn ask(&self, variable: &str) -> String {
        self.call(&["display-message", "-p", &format!("#{{{variable}}}")]).trim().to_owned()
    }

    pub fn press(&self, keys: &[&str]) {
        self.call(&[&["send-keys"], keys].concat());
    }

    pub fn type_line(&self, line: &str) {
        self.call(&["send-keys", "-l", &format!("{line}\r")]);
    }

    /// Looks at the screen again after each output, until it is as `wanted`.
    #[track_caller]
    pub fn until(&mut self, wanted: impl Fn(&str) -> bool) -> String {
        let started = Instant::now();
        loop {
            let screen = self.call(&["capture-pane", "-p"]);
            if wanted(&screen) {
                return screen;
            }
            assert!(started.elapsed() < HANG, "the screen stays at:\n{screen}");
            self.watcher.hear("%output");
        }
    }

    #[track_caller]
    pub fn shows(&mut self, text: &str) -> String {
        self.until(|screen| screen.contains(text))
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        let _ = self.bench.command("tmux").args(SERVER).arg("kill-server").output();
    }
}
