//! Sets of parameters that steer the same program onto different paths.

use crate::{Link, Protocol, Traffic, machine};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tuning {
    Default,
    AllEager,
    AllRendezvous,
    AlwaysSingleCopy,
    NeverSingleCopy,
    /// Long messages squeeze through a ring that is always full.
    SmallestRing,
    /// Eager messages come in many fragments, and are matched before the last one.
    SmallestRingEager,
    /// Open MPI's convertor packs derived datatypes, into fragments that cut their elements.
    Convertor,
    /// The program has one thread but asks for `MPI_THREAD_MULTIPLE`.
    ThreadMultiple,
}

impl Tuning {
    /// Between them, these take a message of a given size through each protocol.
    pub const PROTOCOLS: &[Self] = &[Self::Default, Self::AllRendezvous, Self::SmallestRingEager];

    pub(crate) fn params(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Default | Self::ThreadMultiple => &[],
            Self::AllEager => &[("rndv_thresh", "inf")],
            Self::AllRendezvous => &[("rndv_thresh", "0")],
            Self::AlwaysSingleCopy => &[("rndv_thresh", "0"), ("single_copy_thresh", "0")],
            Self::NeverSingleCopy => &[("single_copy", "0")],
            Self::SmallestRing => &[("shm_ring_size", "16k"), ("single_copy", "0")],
            Self::SmallestRingEager => &[("shm_ring_size", "16k"), ("rndv_thresh", "inf")],
            Self::Convertor => &[("shm_ring_size", "16k"), ("datatype_plans", "0")],
        }
    }

    pub(crate) fn is_possible_on(self, link: Link) -> bool {
        (self, link) != (Self::AlwaysSingleCopy, Link::Shm) || machine::has_cross_memory_attach()
    }

    /// Checks the traffic of a program that sent both short and long messages.
    #[track_caller]
    pub(crate) fn check(self, link: Link, traffic: &Traffic) {
        use Protocol::{Eager, Rendezvous, SingleCopy};
        match (self, link) {
            (Self::AllEager | Self::SmallestRingEager, _) => traffic.used(link, &[Eager]),
            (Self::AlwaysSingleCopy, Link::Shm | Link::Verbs) => {
                traffic.used(link, &[SingleCopy]).avoided(link, &[Eager])
            }
            (Self::AllRendezvous | Self::AlwaysSingleCopy, _) => traffic
                .used(link, Protocol::ANY_RENDEZVOUS)
                .avoided(link, &[Eager]),
            (Self::NeverSingleCopy | Self::SmallestRing, Link::Shm | Link::Verbs) => traffic
                .used(link, &[Rendezvous])
                .avoided(link, &[SingleCopy]),
            // A message to oneself that finds its receive is one copy, whatever that is called.
            (_, Link::Loopback) => traffic.used(link, Protocol::ALL),
            _ => traffic.used(link, Protocol::ANY_RENDEZVOUS),
        };
    }
}
