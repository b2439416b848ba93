//! The figures as text.

use super::client::Row;

/// Three digits, with the prefix that fits.
pub fn scaled(value: f64, unit: &str) -> String {
    const PREFIXES: [&str; 8] = ["n", "µ", "m", "", "k", "M", "G", "T"];
    let (mut value, mut step) = (value * 1e9, 0);
    while value >= 999.5 && step + 1 < PREFIXES.len() {
        (value, step) = (value / 1e3, step + 1);
    }
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$} {}{unit}", PREFIXES[step])
}

pub fn size(bytes: usize) -> String {
    let steps = (bytes.trailing_zeros() / 10).min(3);
    format!(
        "{} {}",
        bytes >> (10 * steps),
        ["B", "KiB", "MiB", "GiB"][steps as usize]
    )
}

pub fn aligned(rows: &[Row]) -> String {
    let line = |[test, link, size, latency, rate, bandwidth]: [String; 6]| {
        format!("{test:<7}{link:<6}{size:>10}{latency:>11}{rate:>11}{bandwidth:>12}\n")
    };
    let head = ["test", "link", "size", "latency", "rate", "bandwidth"].map(String::from);
    let cells = rows.iter().map(|row| {
        [
            row.case.test.to_string(),
            row.link.to_string(),
            size(row.case.size),
            scaled(row.latency, "s"),
            scaled(row.rate, "/s"),
            scaled(row.bandwidth(), "B/s"),
        ]
    });
    std::iter::once(head).chain(cells).map(line).collect()
}

pub fn csv(rows: &[Row]) -> String {
    let line = |row: &Row| {
        let (
            Row {
                case,
                link,
                latency,
                rate,
            },
            bandwidth,
        ) = (row, row.bandwidth());
        format!(
            "{},{link},{},{:.1},{rate:.1},{bandwidth:.0}\n",
            case.test,
            case.size,
            latency * 1e9
        )
    };
    let head = "test,link,bytes,latency_ns,operations_per_s,bytes_per_s\n".to_owned();
    std::iter::once(head).chain(rows.iter().map(line)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_keep_three_digits_across_a_prefix() {
        let shown = [9.4e-8, 9.996e-7, 1.234e-5, 2.5e10].map(|value| scaled(value, "s"));
        assert_eq!(shown, ["94.0 ns", "1.00 µs", "12.3 µs", "25.0 Gs"]);
        assert_eq!([8, 1536, 2 << 20].map(size), ["8 B", "1536 B", "2 MiB"]);
    }
}
