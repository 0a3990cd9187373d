//! What tracer aims for, beside what was measured.

use super::table::{print_header, print_row};

#[derive(Default)]
pub struct Targets(Vec<[String; 4]>);

impl Targets {
    pub fn at_most(&mut self, what: &str, goal: f64, unit: &str, measured: f64) {
        self.add(what, &format!("at most {goal} {unit}"), &format!("{measured:.2} {unit}"), measured <= goal);
    }

    pub fn at_least(&mut self, what: &str, goal: f64, unit: &str, measured: f64) {
        self.add(what, &format!("at least {goal} {unit}"), &format!("{measured:.2} {unit}"), measured >= goal);
    }

    pub fn add(&mut self, what: &str, goal: &str, measured: &str, met: bool) {
        self.0.push([what, goal, measured, if met { "met" } else { "**missed**" }].map(String::from));
    }

    pub fn print(&self) {
        if !self.0.is_empty() {
            print_header(&["Target", "Goal", "Measured", "Result"]);
            self.0.iter().for_each(|row| print_row(row));
        }
    }
}
