//! Names as people type them.

/// The form in which names of metrics and keys are compared: `Peak-RSS` and `peak rss` are `peak_rss`.
pub fn canonical(text: &str) -> String {
    text.to_lowercase().replace('-', " ").split_whitespace().collect::<Vec<_>>().join("_")
}

/// The name that was probably meant: one that ends with the typed word, or else one within a few slips of it.
/// Of two that are as close, the first wins.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let (typed, most_slips) = (typed.to_lowercase(), typed.chars().count() / 3);
    let score = |name: &'a str| {
        let lower = name.to_lowercase();
        let is_last_word = lower.strip_suffix(&typed).is_some_and(|start| start.ends_with('_'));
        // The lengths alone rule out most names, which spares the comparison for a program's many long symbols.
        let may_be_close = lower.chars().count().abs_diff(typed.chars().count()) <= most_slips;
        let slips = may_be_close.then(|| strsim::damerau_levenshtein(&lower, &typed));
        Some((if is_last_word { 1 } else { slips.filter(|&slips| slips <= most_slips)? }, name))
    };
    known.into_iter().filter_map(score).min_by_key(|&(slips, _)| slips).map(|(_, name)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_close_name_is_suggested() {
        let meant = |typed| nearest(typed, ["peak_rss", "peak_heap", "cc"]);
        assert_eq!(["peak_haep", "rss", "CC"].map(meant), ["peak_heap", "peak_rss", "cc"].map(Some));
        assert_eq!(["memory", "", "ld"].map(meant), [None; 3]);
    }
}
