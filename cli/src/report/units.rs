//! Figures and names as people read them.

use std::time::{Duration, UNIX_EPOCH};

use crate::ranks::list;

fn three_digits(value: f64, unit: &str) -> String {
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$} {unit}")
}

/// In the first unit that needs no more than three digits. Figures in the first of all are whole.
fn scaled(mut value: f64, step: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < units.len() {
        (value, unit) = (value / step, unit + 1);
    }
    match unit {
        0 => format!("{value:.0} {}", units[0]),
        _ => three_digits(value, units[unit]),
    }
}

const BYTES: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];

pub fn bytes(bytes: u64) -> String {
    scaled(bytes as f64, 1024.0, &BYTES)
}

/// `2^exponent` bytes.
pub fn power_of_two(exponent: usize) -> String {
    format!("{} {}", 1 << (exponent % 10), BYTES[exponent / 10])
}

/// In bits, as networks are sold.
pub fn rate(bytes_per_second: f64) -> String {
    let units = ["b/s", "kb/s", "Mb/s", "Gb/s", "Tb/s", "Pb/s"];
    scaled(bytes_per_second * 8.0, 1000.0, &units)
}

pub fn count(count: u64) -> String {
    match count {
        ..100_000 => count.to_string(),
        _ => scaled(count as f64, 1000.0, &["", "k", "M", "G", "T", "P", "E"]),
    }
}

/// "1 rank", "2 ranks".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn time(seconds: f64) -> String {
    match seconds {
        ..=0.0 => "0 s".into(),
        ..999.5 => scaled(seconds * 1e9, 1000.0, &["ns", "µs", "ms", "s"]),
        ..7200.0 => three_digits(seconds / 60.0, "min"),
        _ => three_digits(seconds / 3600.0, "h"),
    }
}

/// 0 where there is no whole.
pub fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

/// Sampled times may add up to more than the whole.
pub fn percent(share: f64) -> String {
    match share.min(1.0) * 100.0 {
        small if small > 0.0 && small < 0.5 => "<1%".into(),
        percent => format!("{percent:.0}%"),
    }
}

pub fn date(nanoseconds: u64) -> String {
    let moment = UNIX_EPOCH + Duration::from_nanos(nanoseconds);
    humantime::format_rfc3339_seconds(moment).to_string()
}

/// At most `width` characters, the last of which say if some were left out.
pub fn clipped(text: &str, width: usize) -> String {
    match text.chars().nth(width) {
        Some(_) => (text.chars().take(width.saturating_sub(3))).collect::<String>() + "...",
        None => text.into(),
    }
}

/// "h1, h2, h3 and 61 more".
pub fn names(names: &[impl AsRef<str>]) -> String {
    const MOST: usize = 3;
    const LONGEST: usize = 64;
    let mut shown: Vec<_> = (names.iter().take(MOST))
        .map(|name| clipped(name.as_ref(), LONGEST))
        .collect();
    if names.len() > MOST {
        shown.push(format!("{} more", names.len() - MOST));
    }
    list(&shown)
}
