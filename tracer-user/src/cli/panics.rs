//! What a fault in tracer itself comes to.

use super::TRACER_FAILED;
use crate::output::console::say;

/// A panic on any thread ends tracer at once. The kernel then lets go of the target, and the helpers tidy up as after a kill.
pub fn end_tracer() {
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        crate::live::view::give_terminal_back();
        crate::live::view::give_stderr_back();
        usual(panic);
        say(&format!(
            "tracer: this is a bug in tracer {}. Unless --seccomp was given, what it was tracing runs on. Please \
             report it in the issues of the repository that tracer came from, with the lines above \
             and the output of `tracer doctor`.\n",
            env!("CARGO_PKG_VERSION")
        ));
        // SAFETY: it ends the process without running code that the other threads may be in.
        unsafe { libc::_exit(TRACER_FAILED) }
    }));
}
