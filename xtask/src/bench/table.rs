//! Markdown tables, printed a row at a time.

use std::borrow::Borrow;

pub const MIB: f64 = (1 << 20) as f64;

pub fn print_header(columns: &[&str]) {
    println!("\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

pub fn print_row(cells: &[impl Borrow<str>]) {
    println!("| {} |", cells.join(" | "));
}

pub fn mebibytes(bytes: f64) -> String {
    format!("{:.1}", bytes / MIB)
}
