//! Sets of ranks, and other lists, in words of bounded length.

/// More than this would not leave a line room for what is said about the ranks.
const MOST_RANGES: usize = 4;

/// "a", "a and b", "a, b and c".
pub fn list(items: &[impl AsRef<str>]) -> String {
    let items: Vec<&str> = items.iter().map(AsRef::as_ref).collect();
    match items.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

/// "rank 2", "ranks 0-1 and 3-63", "ranks 0, 2, ..., 62", or the first ranges and "and 40 more".
/// The ranks may come in any order, and more than once.
pub fn describe(ranks: impl IntoIterator<Item = u32>) -> String {
    let mut ranks: Vec<u32> = ranks.into_iter().collect();
    ranks.sort_unstable();
    ranks.dedup();
    let ranges: Vec<_> = (ranks.chunk_by(|a, b| b - a == 1))
        .map(|run| (run[0], run[run.len() - 1]))
        .collect();
    // Placement by host or socket makes such sets.
    if let [first, second, .., last] = ranks[..]
        && ranges.len() > MOST_RANGES
        && ranks.is_sorted_by(|a, b| b - a == second - first)
    {
        return format!("ranks {first}, {second}, ..., {last}");
    }
    describe_ranges(&ranges)
}

/// The same for ranges, each its first and last rank, which are in order and do not overlap.
pub fn describe_ranges(ranges: &[(u32, u32)]) -> String {
    let shown = match ranges {
        [] => return "no ranks".into(),
        [(first, last)] if first == last => return format!("rank {first}"),
        _ if ranges.len() > MOST_RANGES => MOST_RANGES - 1,
        _ => ranges.len(),
    };
    let (shown, rest) = ranges.split_at(shown);
    let mut parts: Vec<_> = (shown.iter())
        .map(|(first, last)| match first == last {
            true => first.to_string(),
            false => format!("{first}-{last}"),
        })
        .collect();
    if !rest.is_empty() {
        let lengths = rest.iter().map(|(first, last)| u64::from(last - first) + 1);
        parts.push(format!("{} more", lengths.sum::<u64>()));
    }
    format!("ranks {}", list(&parts))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_merge_into_ranges() {
        assert_eq!(describe([]), "no ranks");
        assert_eq!(describe([2, 2]), "rank 2");
        assert_eq!(describe((3..64).chain([1, 0])), "ranks 0-1 and 3-63");
        assert_eq!(describe([0, 2, u32::MAX]), "ranks 0, 2 and 4294967295");
    }

    #[test]
    fn many_ranges_stay_short() {
        assert_eq!(describe((0..4096).step_by(2)), "ranks 0, 2, ..., 4094");
        let scattered = (0..4096).filter(|rank| rank % 4 != 3);
        assert_eq!(describe(scattered), "ranks 0-2, 4-6, 8-10 and 3063 more");
    }
}
