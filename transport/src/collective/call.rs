//! One member's arguments to one collective.

use std::ops::Range;

use crate::datatype::{Array, Kernel};

macro_rules! routines {
    ($($routine:ident $name:literal,)+) => {
        /// A collective, in any of its blocking, nonblocking and persistent forms.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Routine {
            $($routine,)+
        }

        impl Routine {
            pub const ALL: &[Self] = &[$(Self::$routine,)+];

            /// As MPI spells it, with no prefix.
            pub fn name(self) -> &'static str {
                [$($name,)+][self as usize]
            }
        }
    };
}

routines! {
    Barrier "barrier",
    Broadcast "bcast",
    Reduce "reduce",
    Allreduce "allreduce",
    Scan "scan",
    Exscan "exscan",
    Gather "gather",
    Scatter "scatter",
    Allgather "allgather",
    Alltoall "alltoall",
    ReduceScatterBlock "reduce_scatter_block",
    ReduceScatter "reduce_scatter",
    Allgatherv "allgatherv",
    Gatherv "gatherv",
    Scatterv "scatterv",
    Alltoallv "alltoallv",
    Alltoallw "alltoallw",
    NeighborAllgather "neighbor_allgather",
    NeighborAllgatherv "neighbor_allgatherv",
    NeighborAlltoall "neighbor_alltoall",
    NeighborAlltoallv "neighbor_alltoallv",
    NeighborAlltoallw "neighbor_alltoallw",
}

impl Routine {
    pub fn has_root(self) -> bool {
        use Routine::*;
        matches!(
            self,
            Broadcast | Reduce | Gather | Scatter | Gatherv | Scatterv
        )
    }

    /// Whether only each pair of members knows what passes between the two.
    #[inline(always)]
    pub fn is_pairwise(self) -> bool {
        self as u8 >= Self::Gatherv as u8
    }

    /// Open MPI spares a rank that has no neighbours such a call, so the members cannot count them.
    #[inline(always)]
    pub fn is_among_neighbors(self) -> bool {
        self as u8 >= Self::NeighborAllgather as u8
    }

    /// Whether each element's result depends on that element alone, so that a call may go in batches.
    #[inline(always)]
    pub(super) fn is_elementwise(self) -> bool {
        self as u8 <= Self::Exscan as u8
    }
}

/// What all members of a call must agree about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signature {
    pub routine: Routine,
    /// 0 if the routine has none.
    pub root: u32,
    /// The packed bytes of the vector, or of one block where all are alike, or else of all blocks. It is 0
    /// for a routine that [is pairwise](Routine::is_pairwise).
    pub len: usize,
}

/// All that decides a regular call's schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub signature: Signature,
    /// The bytes of an element that a reduction keeps whole. 1 for any other routine.
    pub width: usize,
    pub commutes: bool,
    /// The input lies in the output, at its start or in this member's block. At the root of a scatter
    /// its block stays in the input instead.
    pub is_in_place: bool,
}

impl Shape {
    #[inline(always)]
    pub const fn new(routine: Routine, root: usize, len: usize) -> Self {
        let root = root as u32;
        Self {
            signature: Signature { routine, root, len },
            width: 1,
            commutes: true,
            is_in_place: false,
        }
    }
}

/// A message of a pairwise routine, and its place in the input or the output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    pub peer: usize,
    pub bytes: Range<usize>,
}

/// What an irregular call adds to its shape.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Blocks {
    /// Where each rank's block begins, and then where the last one ends.
    Bounds(Vec<usize>),
    /// Those for one peer match in their order. An all-to-all has one of each for every rank, but
    /// in place no sends.
    Pieces {
        sends: Vec<Piece>,
        receives: Vec<Piece>,
    },
}

impl Blocks {
    /// Equal ones have the same.
    pub(super) fn digest(&self) -> u64 {
        let mix = |digest: u64, end: usize| digest.rotate_left(7) ^ end as u64;
        match self {
            Self::Bounds(bounds) => bounds.iter().copied().fold(0, mix),
            Self::Pieces { sends, receives } => {
                let ends = sends.iter().chain(receives).map(|piece| piece.bytes.end);
                ends.fold(0, mix)
            }
        }
    }
}

/// As a [`Kernel`], but it may call the program.
pub type Callback = Box<dyn Fn(*const u8, *const u8, *mut u8, usize)>;

pub enum Reduction {
    None,
    Kernel(Kernel),
    /// Other members may have elements of another width.
    Callback(Callback),
}

pub struct Call {
    pub shape: Shape,
    pub input: Array,
    pub output: Array,
    pub reduction: Reduction,
    pub blocks: Option<Box<Blocks>>,
    /// The two lengths of this member's own block, if its send and its receive differ. The call then fails.
    pub contradiction: Option<(usize, usize)>,
}

impl Call {
    #[inline(always)]
    pub const fn new(shape: Shape, input: Array, output: Array) -> Self {
        Self {
            shape,
            input,
            output,
            reduction: Reduction::None,
            blocks: None,
            contradiction: None,
        }
    }
}
