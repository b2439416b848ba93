//! Lists of hosts, as people type them.

use std::collections::HashSet;
use std::str::FromStr;

#[derive(Clone, Debug)]
pub struct Names(Vec<String>);

impl Names {
    /// Each has been through [`name_in`].
    pub(super) fn new(names: Vec<String>) -> Result<Self, String> {
        match names.is_empty() {
            true => Err("it names no host".into()),
            false => Ok(Self(names)),
        }
    }
}

impl FromStr for Names {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let words = text.split(|c: char| c == ',' || c.is_whitespace());
        let names = words.filter(|word| !word.is_empty()).map(name_in);
        Self::new(names.collect::<Result<_, _>>()?)
    }
}

/// The name goes on to mpirun and to a remote shell, and must mean no more than a host to either.
pub(super) fn name_in(word: &str) -> Result<String, String> {
    let is_slots = |text: &str| text == "*" || text.parse::<u32>().is_ok();
    let name = match word.split_once(':') {
        Some((name, slots)) if is_slots(slots) => name,
        _ => word,
    };
    let is_plain = |c: char| c.is_ascii_alphanumeric() || ".-_".contains(c);
    if name.starts_with('-') {
        Err(format!(
            "{word:?} starts with `-`, which a remote shell would take for an option"
        ))
    } else if name.contains('[') {
        Err(format!(
            "{word:?} is a range; list its hosts, as `scontrol show hostnames` does"
        ))
    } else if name.is_empty() || !name.chars().all(is_plain) {
        Err(format!(
            "{word:?} is not a host's name or IPv4 address, with or without `:SLOTS`"
        ))
    } else {
        Ok(name.into())
    }
}

/// Each host once, in the order given.
pub fn distinct(lists: &[Names]) -> Vec<&str> {
    let mut seen = HashSet::new();
    let all = lists.iter().flat_map(|list| &list.0).map(String::as_str);
    all.filter(|name| seen.insert(name.to_lowercase()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spaces_slots_and_repeats_are_dropped() {
        let lists = ["h1:4, h2,,H1", "n-3.site\n10.0.0.4:* h2,"].map(|text| text.parse().unwrap());
        assert_eq!(distinct(&lists), ["h1", "h2", "n-3.site", "10.0.0.4"]);
    }

    #[test]
    fn what_is_no_host_is_refused() {
        for (text, cause) in [
            ("h1,-oOption", "starts with `-`"),
            ("n[1-4]", "is a range"),
            ("h1;h2", "not a host's name"),
            ("h1:x", "not a host's name"),
            (":4", "not a host's name"),
            (" , ", "names no host"),
        ] {
            assert!(text.parse::<Names>().unwrap_err().contains(cause), "{text}");
        }
    }
}
