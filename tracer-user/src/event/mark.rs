//! What a program says about its phases.

use std::sync::Arc;

use tracer_ebpf::mark::MAX_NAME_BYTES;

use crate::metric::{Declared, Metric, parse_size};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Begin,
    End,
    /// For a phase that is open.
    Limit(Declared),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Mark {
    pub verb: Verb,
    pub name: Arc<str>,
    /// It comes from a helper such as `tracer mark`, and is about that one's parent.
    pub is_for_parent: bool,
    pub is_valid_text: bool,
}

/// What can be wrong with a mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Oddity {
    Unknown,
    EmptyName,
    LongName,
    InvalidText,
    NotBegun,
    TooManyLimits,
}

/// How many limits one phase can declare.
pub const MOST_LIMITS: usize = 16;

impl Mark {
    /// `[parent/]begin/NAME`, `[parent/]end/NAME`, or `[parent/][site-]limit/METRIC/SIZE/NAME`.
    pub fn parse(text: &[u8]) -> Result<Self, Oddity> {
        let (is_for_parent, mut rest) = text.strip_prefix(b"parent/").map_or((false, text), |rest| (true, rest));
        let mut word = || {
            let mut parts = rest.splitn(2, |&letter| letter == b'/');
            let first = parts.next().unwrap_or_default();
            rest = parts.next().unwrap_or_default();
            String::from_utf8_lossy(first)
        };
        let verb = match &*word() {
            "begin" => Verb::Begin,
            "end" => Verb::End,
            kind @ ("limit" | "site-limit") => {
                let metric = word().parse().ok().filter(|metric| Metric::OF_PHASES.contains(metric));
                let (metric, bytes) = metric.zip(parse_size(&word()).ok()).ok_or(Oddity::Unknown)?;
                match kind == "site-limit" {
                    true if metric.is_heap() => return Err(Oddity::Unknown),
                    per_site => Verb::Limit(Declared { metric, bytes, per_site }),
                }
            }
            _ => return Err(Oddity::Unknown),
        };
        match rest.len() {
            0 => Err(Oddity::EmptyName),
            1..=MAX_NAME_BYTES => {
                let (name, is_valid_text) = (String::from_utf8_lossy(rest).into(), str::from_utf8(rest).is_ok());
                Ok(Self { verb, name, is_for_parent, is_valid_text })
            }
            _ => Err(Oddity::LongName),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_is_the_rest_of_the_path() {
        let read = |text: &str| Mark::parse(text.as_bytes()).map(|it| (it.verb, it.name.to_string(), it.is_for_parent));
        assert_eq!(read("begin/a/b::c[1]/"), Ok((Verb::Begin, "a/b::c[1]/".into(), false)));
        assert_eq!(read("parent/end/parent/x"), Ok((Verb::End, "parent/x".into(), true)));
        let declared = Declared { metric: Metric::RetainedFootprint, bytes: 2048, per_site: true };
        assert_eq!(read("site-limit/retained_footprint/2KiB/x"), Ok((Verb::Limit(declared), "x".into(), false)));
        let odd =
            ["start/x", "limit/peak_rss/1/x", "limit/growth_heap/x", "begin", "end/"].map(|text| read(text).err());
        assert_eq!(odd[..3], [Some(Oddity::Unknown); 3]);
        assert_eq!(odd[3..], [Some(Oddity::EmptyName); 2]);
        assert_eq!(read(&format!("begin/{}", "x".repeat(MAX_NAME_BYTES + 1))), Err(Oddity::LongName));
    }
}
