//! What a communicator keeps for its collectives. It gets that with the first of them.

use std::sync::OnceLock;

use rucx::raw::collective::{Kind, Party, Sequence};
use rucx_ompi::Comm;
use rucx_runtime::Group;

use crate::agreement::Agreements;
use crate::operation::LastKernel;
use crate::runtime::runtime;

pub struct Communicator {
    pub blocking: Sequence,
    nonblocking: OnceLock<Box<Sequence>>,
    pub last_kernel: LastKernel,
    library: OnceLock<Box<Library>>,
    neighbors: OnceLock<Box<Neighbors>>,
}

/// For the calls that Open MPI makes from its progress loop.
pub struct Library {
    pub agreements: Agreements,
    pub others: Sequence,
}

/// Each with the index of its block.
pub struct Neighbors {
    pub sources: Vec<(usize, usize)>,
    pub destinations: Vec<(usize, usize)>,
}

impl Communicator {
    #[inline(always)]
    pub fn of(comm: Comm<'_>) -> &Self {
        let group = Group::of(comm);
        // SAFETY: only this crate gives a group its collectives, and always of this type.
        unsafe { group.collectives(|| Self::new(group)) }
    }

    #[cold]
    fn new(group: &Group) -> Self {
        Self {
            // SAFETY: the group owns this, and a request that has a sequence of its own holds the communicator.
            blocking: Sequence::new(unsafe { group.party(runtime(), Kind::Blocking) }),
            nonblocking: OnceLock::new(),
            last_kernel: LastKernel::default(),
            library: OnceLock::new(),
            neighbors: OnceLock::new(),
        }
    }

    fn further_sequence(&self, kind: Kind) -> Sequence {
        let party = self.blocking.party().clone();
        let is_lasting = party.is_lasting && kind == Kind::Nonblocking;
        Sequence::new(Party {
            kind,
            is_lasting,
            ..party
        })
    }

    #[inline(always)]
    pub fn nonblocking(&self) -> &Sequence {
        (self.nonblocking).get_or_init(|| Box::new(self.further_sequence(Kind::Nonblocking)))
    }

    /// Members may start persistent calls in different orders, so each has a sequence of its own.
    pub fn persistent_sequence(&self, comm: Comm) -> Sequence {
        self.further_sequence(Kind::Persistent(Group::of(comm).count_sequence()))
    }

    pub fn library(&self) -> &Library {
        self.library.get_or_init(|| {
            let [agreements, others] =
                [false, true].map(|second| self.further_sequence(Kind::Library(second)));
            let agreements = Agreements::new(agreements);
            Box::new(Library { agreements, others })
        })
    }

    /// The topology is attached only after the component has been chosen.
    pub fn neighbors(&self, comm: Comm) -> &Neighbors {
        self.neighbors.get_or_init(|| {
            let listed = |are_sources| {
                let ranks = comm.neighbors(are_sources).into_iter().enumerate();
                Vec::from_iter(ranks.filter_map(|(index, rank)| Some((rank?, index))))
            };
            let (sources, mut destinations) = (listed(true), listed(false));
            // Where both neighbours in a dimension are one rank, it takes first what goes upwards from here.
            if comm.is_cartesian() {
                destinations.sort_by_key(|&(_, index)| index ^ 1);
            }
            Box::new(Neighbors {
                sources,
                destinations,
            })
        })
    }
}
