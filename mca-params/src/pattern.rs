//! One entry of a list of network devices.

use std::net::IpAddr;

use ipnet::IpNet;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Pattern {
    All,
    /// An interface (`eth0`) or a verbs port (`mlx5_0:1`), which may hold `*`, `?` and `[...]`.
    Name(String),
    Subnet(IpNet),
}

impl Pattern {
    pub(crate) fn matches(&self, names: &[&str], ip: IpAddr) -> bool {
        match self {
            Self::All => true,
            Self::Name(text) => glob::Pattern::new(text)
                .is_ok_and(|pattern| names.iter().any(|name| pattern.matches(name))),
            Self::Subnet(subnet) => subnet.contains(&ip),
        }
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        if text.eq_ignore_ascii_case("all") {
            return Some(Self::All);
        }
        let (address, prefix) = match text.split_once('/') {
            Some((address, prefix)) => (address, Some(prefix.parse().ok()?)),
            None => (text, None),
        };
        match (address.parse::<IpAddr>(), prefix) {
            (Ok(address), Some(prefix)) => IpNet::new(address, prefix).ok().map(Self::Subnet),
            (Ok(address), None) => Some(Self::Subnet(address.into())),
            (Err(_), _) => is_name(text).then(|| Self::Name(text.to_owned())),
        }
    }
}

fn is_name(text: &str) -> bool {
    let plain = |part: &str| {
        part.chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-.:@*?!".contains(c))
    };
    let closed_class = |part: &str| {
        part.split_once(']')
            .is_some_and(|(class, rest)| !class.is_empty() && plain(class) && plain(rest))
    };
    // Digits and dots alone are a mistyped address.
    let numeric = text.chars().all(|c| c.is_ascii_digit() || c == '.');
    let mut parts = text.split('[');
    !numeric
        && parts.next().is_some_and(plain)
        && parts.all(closed_class)
        && glob::Pattern::new(text).is_ok()
}
