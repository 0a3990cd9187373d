use crate::support::*;

pub fn tests() -> Vec<Test> {
    Vec::new()
}
