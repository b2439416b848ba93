//! The kinds of link, and sets of them.

use std::fmt;

use crate::syntax::{List, Syntax};

/// A way to move bytes between two ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LinkKind {
    /// From a rank to itself; users call it `self`.
    Loopback,
    /// Shared memory, within one host.
    Shm,
    /// TCP sockets.
    Tcp,
    /// InfiniBand and RoCE.
    Verbs,
}

impl LinkKind {
    /// In the order of their discriminants.
    pub const ALL: [Self; 4] = [Self::Loopback, Self::Shm, Self::Tcp, Self::Verbs];

    /// The name in parameters and reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Loopback => "self",
            Self::Shm => "shm",
            Self::Tcp => "tcp",
            Self::Verbs => "verbs",
        }
    }
}

impl fmt::Display for LinkKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The links that a job allows; never empty. It displays as a comma-separated list.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct LinkSet(u8);

impl LinkSet {
    /// Whether links of this kind may be used.
    pub fn contains(self, kind: LinkKind) -> bool {
        self.0 & (1 << kind as u8) != 0
    }

    /// The kinds that pass `keep`, unless none does.
    pub(crate) fn filtered(keep: impl Fn(LinkKind) -> bool) -> Option<Self> {
        let kept = LinkKind::ALL.into_iter().filter(|&kind| keep(kind));
        let bits = kept.fold(0, |bits, kind| bits | (1 << kind as u8));
        (bits != 0).then_some(Self(bits))
    }
}

impl fmt::Display for LinkSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kinds = LinkKind::ALL
            .into_iter()
            .filter(|&kind| self.contains(kind));
        f.pad(&kinds.map(LinkKind::name).collect::<Vec<_>>().join(","))
    }
}

impl fmt::Debug for LinkSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "LinkSet({self})")
    }
}

pub(crate) struct LinkList;

impl Syntax for LinkList {
    type Value = LinkSet;

    fn parse(&self, text: &str) -> Option<LinkSet> {
        let text = text.to_ascii_lowercase();
        let List { excludes, items } = List::parse(&text)?;
        let names = |item: &str, kind: LinkKind| item == "all" || item == kind.name();
        if !items
            .iter()
            .all(|item| LinkKind::ALL.iter().any(|&kind| names(item, kind)))
        {
            return None;
        }
        LinkSet::filtered(|kind| items.iter().any(|item| names(item, kind)) != excludes)
    }

    fn valid(&self) -> String {
        let names = LinkKind::ALL.map(LinkKind::name).join(", ");
        format!("all, or a comma-separated list of {names}; a leading ^ excludes the list")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_include_or_exclude() {
        for (text, expected) in [
            ("all", "self,shm,tcp,verbs"),
            ("SHM, Self,", "self,shm"),
            ("tcp", "tcp"),
            ("^tcp,verbs", "self,shm"),
            ("^ tcp, ^verbs", "self,shm"),
        ] {
            assert_eq!(
                LinkList.parse(text).unwrap().to_string(),
                expected,
                "{text}"
            );
        }
    }

    #[test]
    fn misspelt_mixed_and_empty_lists_are_refused() {
        for text in [
            "smh", "self,smh", "^smh", "shm,^tcp", "^all", "^", ",", "self shm",
        ] {
            assert_eq!(LinkList.parse(text), None, "{text}");
        }
    }
}
