//! The kinds of link, and what each can do.

use std::fmt;

use rucx_params::LinkKind;

use crate::link::{self, SingleCopy};

/// A way to move bytes. It displays as its name in the `tls` parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Link {
    /// From a worker to itself, called `self`.
    Loopback,
    /// Shared memory, within one host.
    Shm,
    /// TCP sockets.
    Tcp,
    /// InfiniBand and RoCE, with the crate's feature `verbs`.
    Verbs,
}

/// What a kind of link can do, as far as the parameters and the system allow it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Capabilities {
    /// The kernel notices a lost peer by itself. On other links the worker sends probes while it
    /// makes progress. Either way the loss is reported.
    pub builtin_keepalive: bool,
    /// It reaches other hosts.
    pub between_hosts: bool,
    /// It stripes over several devices, and survives the loss of one.
    pub several_lanes: bool,
    /// It can copy a long message straight between the two buffers.
    pub single_copy: bool,
    /// Puts, gets and atomics are loads and stores, and need no progress at their target.
    pub direct_access: bool,
    /// Puts and gets are carried out by the network adapters.
    pub rdma: bool,
}

impl Link {
    /// Every kind, the preferred ones first.
    pub const ALL: &[Self] = &[Self::Loopback, Self::Shm, Self::Verbs, Self::Tcp];

    /// What links of this kind can do.
    pub fn capabilities(self) -> Capabilities {
        let attributes = link::attributes(self.kind());
        let between_hosts = attributes.reaches_other_hosts;
        Capabilities {
            builtin_keepalive: !attributes.has_own_keepalive,
            between_hosts,
            several_lanes: between_hosts,
            single_copy: attributes.single_copy != SingleCopy::None,
            direct_access: !between_hosts,
            rdma: attributes.single_copy == SingleCopy::Rdma,
        }
    }

    pub(crate) fn kind(self) -> LinkKind {
        match self {
            Self::Loopback => LinkKind::Loopback,
            Self::Shm => LinkKind::Shm,
            Self::Tcp => LinkKind::Tcp,
            Self::Verbs => LinkKind::Verbs,
        }
    }
}

#[doc(hidden)]
impl From<Link> for LinkKind {
    fn from(link: Link) -> Self {
        link.kind()
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kind().fmt(f)
    }
}
