//! Sizes in bytes. Every unit is a power of 1024, as in UCX and Open MPI.

use std::ops::RangeInclusive;

use crate::syntax::Syntax;

pub(crate) const KIB: usize = 1 << 10;
pub(crate) const MIB: usize = 1 << 20;
pub(crate) const GIB: usize = 1 << 30;
const UNITS: [(&str, usize); 4] = [("T", 1024 * GIB), ("G", GIB), ("M", MIB), ("K", KIB)];

/// A size within a range.
pub(crate) struct Size(pub RangeInclusive<usize>);

impl Syntax for Size {
    type Value = usize;

    fn parse(&self, text: &str) -> Option<usize> {
        parse_bytes(text).filter(|bytes| self.0.contains(bytes))
    }

    fn valid(&self) -> String {
        let (least, most) = (show(*self.0.start()), show(*self.0.end()));
        format!("a size from {least} to {most}, such as 64k or 1.5MiB")
    }
}

/// A size, or `inf` for one that no message reaches.
pub(crate) struct Threshold;

impl Syntax for Threshold {
    type Value = usize;

    fn parse(&self, text: &str) -> Option<usize> {
        if text.eq_ignore_ascii_case("inf") {
            return Some(usize::MAX);
        }
        parse_bytes(text)
    }

    fn valid(&self) -> String {
        "inf, or a size such as 8192, 64k or 1.5MiB".into()
    }
}

/// Reads a size such as `64k` or `1.5GiB`. It works in integers, since a float would round large
/// sizes and hide overflow.
pub fn parse_bytes(text: &str) -> Option<usize> {
    let unit_start = text.find(|c: char| !c.is_ascii_digit() && c != '.');
    let (number, unit) = text.split_at(unit_start.unwrap_or(text.len()));
    let unit = parse_unit(unit.trim_start())?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let scale = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
    // "1.5" is a forgotten unit, not a byte and a half.
    if unit == 1 && !digits.is_multiple_of(scale) {
        return None;
    }
    (digits.checked_mul(unit as u128)? / scale).try_into().ok()
}

fn parse_unit(text: &str) -> Option<usize> {
    let text = text.to_ascii_uppercase();
    if matches!(text.as_str(), "" | "B") {
        return Some(1);
    }
    UNITS.iter().find_map(|&(letter, bytes)| {
        matches!(text.strip_prefix(letter)?, "" | "B" | "IB").then_some(bytes)
    })
}

fn show(bytes: usize) -> String {
    UNITS
        .iter()
        .find(|&&(_, unit)| bytes >= unit && bytes.is_multiple_of(unit))
        .map_or_else(
            || bytes.to_string(),
            |(letter, unit)| format!("{}{letter}iB", bytes / unit),
        )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn sizes_are_read_as_typed() {
        for text in [
            "65536", "65536b", "64k", "64K", "64KiB", "64 KB", "64.0kb", ".0625M",
        ] {
            assert_eq!(parse_bytes(text), Some(64 * KIB), "{text}");
        }
        assert_eq!(parse_bytes("1.5M"), Some(3 * MIB / 2));
        assert_eq!(Threshold.parse("INF"), Some(usize::MAX));
    }

    #[test]
    fn malformed_and_overflowing_sizes_are_refused() {
        let long = "9".repeat(50);
        let malformed = [
            "", "k", ".", "-1", "1.5", "1.2.3k", "64q", "64kk", "1e3", "6 4k",
        ];
        for text in malformed
            .into_iter()
            .chain(["18446744073709551616", "16777216T", &long])
        {
            assert_eq!(parse_bytes(text), None, "{text}");
        }
    }

    #[test]
    fn a_range_includes_both_ends() {
        let read = |text| Size(16 * KIB..=16 * MIB).parse(text);
        assert_eq!([read("16k"), read("16m")], [Some(16 * KIB), Some(16 * MIB)]);
        assert_eq!([read("16383"), read("16777217"), read("inf")], [None; 3]);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_size_is_exact_or_overflows(
            bits: usize, shift in 0..64u32, unit in 0..UNITS.len(), suffix in "(i?[bB])?",
        ) {
            let (count, (letter, bytes)) = (bits >> shift, UNITS[unit]);
            let expected = count.checked_mul(bytes);
            prop_assert_eq!(parse_bytes(&format!("{count}{letter}{suffix}")), expected);
            if let Some(size) = expected {
                prop_assert_eq!(parse_bytes(&show(size)), expected);
            }
        }
    }
}
