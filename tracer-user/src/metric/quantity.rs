//! Sizes, counts and durations, as people type and read them.

use anyhow::{Context, Result, anyhow, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::spelling;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Bytes,
    Count,
    Nanoseconds,
}

impl Unit {
    pub fn format(self, value: u64) -> String {
        match self {
            Self::Bytes => size(value),
            Self::Count => count(value),
            Self::Nanoseconds => duration(value),
        }
    }

    pub fn parse(self, text: &str) -> Result<u64> {
        match self {
            Self::Bytes => parse_size(text),
            Self::Count => parse_count(text),
            Self::Nanoseconds => parse_duration(text),
        }
    }
}

/// `1.5 GiB`
pub fn size(bytes: u64) -> String {
    if bytes < 1024 {
        return format!("{bytes} B");
    }
    let (mut value, mut prefixes) = (bytes as f64 / 1024.0, "KMGTPE".chars());
    while value >= 1023.95 {
        value /= 1024.0;
        prefixes.next();
    }
    format!("{value:.1} {}iB", prefixes.next().expect("a u64 is under 16 EiB"))
}

/// `1,234,567`
pub fn count(number: u64) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", count(number / 1000), number % 1000) }
}

/// `4.2 ms`, `1.25 s`, `3m 20s`
pub fn duration(nanoseconds: u64) -> String {
    match nanoseconds / 1_000_000_000 {
        0 => format!("{:.1} ms", nanoseconds as f64 / 1e6),
        1..100 => format!("{:.2} s", nanoseconds as f64 / 1e9),
        seconds => humantime::format_duration(std::time::Duration::from_secs(seconds)).to_string(),
    }
}

/// `MiB`, `Mi` and a bare `M` are binary and `MB` is decimal, likewise for K, G and T.
pub fn parse_size(text: &str) -> Result<u64> {
    let parsed = scaled(text, &["B", "KiB", "MiB", "GiB", "TiB"], |suffix| {
        let mut letters = suffix.chars();
        let Some(prefix) = letters.next().filter(|_| !matches!(suffix, "b" | "byte" | "bytes")) else { return Some(1) };
        let power = "kmgt".find(prefix)? as u32 + 1;
        match letters.as_str() {
            "" | "i" | "ib" => Some(1024u64.pow(power)),
            "b" => Some(1000u64.pow(power)),
            _ => None,
        }
    });
    parsed.map_err(|cause| anyhow!("{text:?} is not a size: {cause}; write one like 512MiB, 1.5GiB or 100MB"))
}

fn parse_count(text: &str) -> Result<u64> {
    let parsed = scaled(text, &["k", "M", "G"], |suffix| {
        ["", "k", "m", "g"].iter().position(|&known| known == suffix).map(|power| 1000u64.pow(power as u32))
    });
    parsed.map_err(|cause| anyhow!("{text:?} is not a count: {cause}; write one like 5000, 20k or 1.5M"))
}

/// In parts per million.
pub fn parse_percentage(text: &str) -> Result<u64> {
    let parsed = scaled(text, &["%"], |suffix| (suffix == "%").then_some(10_000));
    parsed.map_err(|cause| anyhow!("{text:?} is not a percentage: {cause}; write one like 5% or 0.5%"))
}

fn parse_duration(text: &str) -> Result<u64> {
    let parsed = humantime::parse_duration(text.trim().to_lowercase().as_str());
    let parsed = parsed.map_err(|_| anyhow!("{text:?} is not a duration; write one like 500ms, 30s or 2m30s"))?;
    u64::try_from(parsed.as_nanos()).with_context(|| format!("{text:?} is too long a duration"))
}

/// A decimal number times the factor of its suffix, rounded down, without floating-point error.
/// For a suffix without a factor, the nearest of `units` is suggested.
fn scaled(text: &str, units: &[&str], factor: impl Fn(&str) -> Option<u64>) -> Result<u64> {
    let plain = text.trim().to_lowercase();
    ensure!(!plain.contains(','), "a comma can separate thousands or decimals, so leave it out or use a point");
    let is_gap = |letter: char| letter.is_whitespace() || letter == '_';
    let in_number = |letter: char| letter.is_ascii_digit() || letter == '.' || is_gap(letter);
    let (number, suffix) = plain.split_at(plain.find(|letter| !in_number(letter)).unwrap_or(plain.len()));
    let (whole, fraction) = number.trim_end().split_once('.').unwrap_or((number.trim_end(), ""));
    ensure!(whole.split(is_gap).skip(1).all(|group| group.len() == 3), "a gap can only separate thousands");
    let digits: u128 =
        (whole.replace(is_gap, "") + fraction).parse().ok().context("it does not start with a number")?;
    let factor = factor(&suffix.replace(is_gap, "")).with_context(|| {
        let same_start = units.iter().copied().find(|unit| suffix.starts_with(&unit[..1].to_lowercase()));
        let meant = same_start.or_else(|| spelling::nearest(suffix, units.iter().copied()));
        let hint = meant.map_or(String::new(), |unit| format!(" (did you mean {unit}?)"));
        format!("the unit {suffix:?} is unknown{hint}")
    })?;
    // Some write fifty thousand as 50.000.
    ensure!(factor > 1 || matches!(fraction, "" | "0"), "a point marks decimals, which need a larger unit");
    let value = digits.checked_mul(factor.into()).zip(10u128.checked_pow(fraction.len() as u32));
    value.and_then(|(value, divisor)| u64::try_from(value / divisor).ok()).context("it is too large")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_type_them() {
        for text in ["65MiB", "65Mi", " 65 mib ", "65m", "65M", "66560 KiB", "68_157_440", "68157440B", "65.0\u{a0}MiB"]
        {
            assert_eq!(parse_size(text).unwrap(), 65 << 20, "{text}");
        }
        assert_eq!(parse_size("1 024 KiB").unwrap(), 1 << 20);
        assert_eq!(parse_size("65MB").unwrap(), 65_000_000);
        assert_eq!(parse_size(".5GiB").unwrap(), 1 << 29);
        assert_eq!(parse_size("4.35kB").unwrap(), 4350);
    }

    #[test]
    fn a_bad_size_names_its_cause() {
        let cases = [
            ("", "number"),
            ("-1M", "number"),
            ("1.2.3", "number"),
            ("5 MiBs", "did you mean MiB?"),
            ("2 gigs", "did you mean GiB?"),
            ("1,5G", "comma"),
            ("1 5G", "gap"),
            ("50.000", "point"),
            ("0.5", "larger unit"),
            ("99999999T", "large"),
        ];
        for (text, cause) in cases {
            assert!(parse_size(text).unwrap_err().to_string().contains(cause), "{text}");
        }
    }

    #[test]
    fn counts_and_durations_are_read() {
        assert_eq!(Unit::Count.parse("1.5M").unwrap(), 1_500_000);
        assert_eq!(Unit::Nanoseconds.parse("1.5 S").unwrap(), 1_500_000_000);
        assert!(Unit::Nanoseconds.parse("15").is_err());
        assert!(Unit::Count.parse("1MiB").is_err());
    }

    #[test]
    fn quantities_are_written_for_people() {
        assert_eq!([size(1023), size((1 << 20) - 1), size(u64::MAX)], ["1023 B", "1.0 MiB", "16.0 EiB"]);
        assert_eq!(count(1_002_003), "1,002,003");
        assert_eq!([duration(4_200_000), duration(200_500_000_000)], ["4.2 ms", "3m 20s"]);
    }
}
