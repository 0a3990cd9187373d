//! What follows a trace while it runs: the terminal view, the HTTP server, checkpoints and saved reports.

pub mod outputs;
pub mod saver;
pub mod server;
pub mod view;
