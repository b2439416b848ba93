//! Ranges of TCP ports.

use std::ops::RangeInclusive;

use crate::syntax::Syntax;

/// `0..=0` leaves the choice to the kernel.
pub(crate) struct PortRange;

impl Syntax for PortRange {
    type Value = RangeInclusive<u16>;

    fn parse(&self, text: &str) -> Option<Self::Value> {
        if text.eq_ignore_ascii_case("any") {
            return Some(0..=0);
        }
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let (first, last): (u16, u16) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
        (first <= last && (first > 0 || last == 0)).then_some(first..=last)
    }

    fn valid(&self) -> String {
        "any, a port from 1 to 65535, or a range such as 20000-20999".into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_a_port_or_two_in_order() {
        for (text, range) in [
            ("Any", 0..=0),
            ("0", 0..=0),
            ("7000", 7000..=7000),
            ("7000 - 7009", 7000..=7009),
        ] {
            assert_eq!(PortRange.parse(text), Some(range), "{text}");
        }
        for text in [
            "",
            "9-8",
            "0-9",
            "1-65536",
            "-5",
            "5-",
            "1-2-3",
            "7000,7001",
        ] {
            assert_eq!(PortRange.parse(text), None, "{text}");
        }
    }
}
