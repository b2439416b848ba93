//! The engine's 64-bit contexts, and how MPI and OpenSHMEM divide them.
//!
//! | Top two bits | The other 62 |
//! |---|---|
//! | `00` | A communicator's generation, and below it 32 bits of index |
//! | `01` | The id of a communicator that was made from groups |
//! | `10` | A team's id, or 0 for Open MPI's own OpenSHMEM collectives |
//! | `11` | The segment of an active set's `pSync`, and below it 56 bits of offset |
//!
//! MPI's collectives need none of their own: they use their communicator's, with negative tags.

use std::fmt;

use rucx_ompi::CommId;

const KIND_SHIFT: u32 = 62;
const INDEX_BITS: u32 = 32;
const OFFSET_BITS: u32 = 56;

/// What keeps one group's messages from all others'.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Context {
    /// Open MPI gives a freed communicator's index to the next, and the generation tells them apart.
    /// Only its low 30 bits count.
    Communicator { index: u32, generation: u32 },
    /// A communicator that was made from groups, whose members share only this id.
    FromGroups(u64),
    /// The collectives that Open MPI's own scoll components run on the SPML's send and receive.
    Scoll,
    /// By its id, which is never 0.
    Team(u64),
    /// The place of its `pSync` tells apart collectives that threads run at the same time.
    ActiveSet { segment: usize, offset: usize },
}

impl Context {
    /// The id of `SHMEM_TEAM_WORLD`.
    pub const WORLD_TEAM: u64 = 1;
    /// The id of `SHMEM_TEAM_SHARED`.
    pub const SHARED_TEAM: u64 = 2;

    /// A communicator's, with Open MPI's epoch as its generation. `None` if the id does not fit.
    /// The launcher or rucx has numbered one half of a 128-bit id, so those that occur do.
    pub fn of_comm(id: CommId) -> Option<Self> {
        let (index, generation) = (id.index, id.epoch);
        match id.has_index {
            true => Some(Self::Communicator { index, generation }),
            false => {
                (id.sub == 0 && id.base >> KIND_SHIFT == 0).then_some(Self::FromGroups(id.base))
            }
        }
    }

    #[inline]
    pub fn encode(self) -> u64 {
        let (kind, rest) = match self {
            Self::Communicator { index, generation } => {
                (0, u64::from(generation) << INDEX_BITS | u64::from(index))
            }
            Self::FromGroups(id) => (1, id),
            Self::Scoll => (2, 0),
            Self::Team(id) => (2, id),
            Self::ActiveSet { segment, offset } => (3, (segment << OFFSET_BITS | offset) as u64),
        };
        (kind << KIND_SHIFT) | (rest % (1 << KIND_SHIFT))
    }

    pub fn decode(bits: u64) -> Self {
        match (bits >> KIND_SHIFT, bits % (1 << KIND_SHIFT)) {
            (0, rest) => Self::Communicator {
                index: rest as u32,
                generation: (rest >> INDEX_BITS) as u32,
            },
            (1, id) => Self::FromGroups(id),
            (2, 0) => Self::Scoll,
            (2, id) => Self::Team(id),
            (_, rest) => Self::ActiveSet {
                segment: (rest >> OFFSET_BITS) as usize,
                offset: (rest % (1 << OFFSET_BITS)) as usize,
            },
        }
    }

    /// The team or the active set that uses it, in the words of a report.
    pub fn group(self) -> String {
        match self {
            Self::Team(Self::WORLD_TEAM) => "all PEs".into(),
            Self::Team(Self::SHARED_TEAM) => "SHMEM_TEAM_SHARED".into(),
            Self::Team(id) => format!("team {id:#x}"),
            Self::ActiveSet { segment, offset } => {
                let segment = if segment == 0 { "heap" } else { "static data" };
                format!("an active set, with pSync at {segment}+{offset:#x}")
            }
            _ => self.to_string(),
        }
    }

    /// Whether it is a communicator's. Any other is OpenSHMEM's.
    pub fn is_mpi(self) -> bool {
        matches!(self, Self::Communicator { .. } | Self::FromGroups(_))
    }
}

/// Who uses it, in the words of a report.
impl fmt::Display for Context {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Communicator { index, .. } => write!(f, "communicator {index}"),
            Self::FromGroups(_) => write!(f, "communicator {}", self.encode()),
            Self::Scoll => write!(f, "a collective that Open MPI runs"),
            Self::Team(_) => write!(f, "a collective of {}", self.group()),
            Self::ActiveSet { .. } => write!(f, "a collective on {}", self.group()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Context::{self, *};

    #[test]
    fn the_largest_of_each_kind_keeps_to_its_own_bits() {
        let (index, generation, id) = (u32::MAX, (1 << 30) - 1, (1 << 62) - 1);
        let (segment, offset) = (63, (1 << 56) - 1);
        let largest = [
            Communicator { index, generation },
            FromGroups(id),
            Scoll,
            Team(id),
            ActiveSet { segment, offset },
        ];
        assert_eq!(largest.map(Context::encode).map(Context::decode), largest);
        let generation = u32::MAX;
        assert_eq!(
            Communicator { index, generation }.encode(),
            largest[0].encode()
        );
    }
}
