//! Spans of time.

use std::time::Duration;

use crate::syntax::Syntax;

const UNITS: [(&[&str], f64); 4] = [
    (&["ms"], 0.001),
    (&["", "s", "sec"], 1.0),
    (&["m", "min"], 60.0),
    (&["h"], 3600.0),
];
const LONGEST: f64 = 24.0 * 3600.0;

/// From a second to a day, or zero for never.
pub(crate) struct Timeout;

impl Syntax for Timeout {
    type Value = Duration;

    fn parse(&self, text: &str) -> Option<Duration> {
        let text = text.to_ascii_lowercase();
        if text == "off" || text == "inf" {
            return Some(Duration::ZERO);
        }
        let (number, unit) = text.split_at(
            text.find(|c: char| !c.is_ascii_digit() && c != '.')
                .unwrap_or(text.len()),
        );
        let (_, factor) = UNITS
            .iter()
            .find(|(names, _)| names.contains(&unit.trim_start()))?;
        let seconds = number.parse::<f64>().ok()? * factor;
        (seconds == 0.0 || (1.0..=LONGEST).contains(&seconds))
            .then(|| Duration::from_secs_f64(seconds))
    }

    fn valid(&self) -> String {
        "0 for never, or a time from 1s to 24h, such as 30, 30s or 2m".into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_as_typed() {
        for text in ["90", "90s", "90 S", "1.5m", "1.5min", "90000ms", ".025h"] {
            assert_eq!(Timeout.parse(text), Some(Duration::from_secs(90)), "{text}");
        }
        for text in ["0", "0s", "OFF", "inf"] {
            assert_eq!(Timeout.parse(text), Some(Duration::ZERO), "{text}");
        }
        for text in ["", "s", "-1", "0.5", "25h", "3x", "1e3", "nan", "1.2.3"] {
            assert_eq!(Timeout.parse(text), None, "{text}");
        }
    }
}
