//! What is remembered about the traced threads and address spaces, and the records about them.

pub mod cgroup;
pub mod charge;
pub mod counter;
pub mod keeper;
pub mod level;
pub mod regions;
pub mod returns;
pub mod run;
pub mod space;
pub mod task;
pub mod thread;
