//! The serial model: each rank's arguments to a call, and the result that it must get.

use fastrand::Rng;

use crate::collective::call::{Blocks, Piece, Routine, Routine::*, Shape};
use crate::datatype::Kernel;

/// An element that no post on the smallest board holds.
pub const WIDE: usize = 6000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algebra {
    Commutative,
    /// It is associative, and does not commute.
    Ordered,
    /// Every order and grouping gives other bits. All elements of a rank's input are alike.
    Chaotic {
        commutes: bool,
    },
}

/// It pairs each byte in an element's first half with one in the second, so a cut element gives wrong bytes.
unsafe extern "C" fn combine<const WIDTH: usize, const ALGEBRA: u8>(
    left: *const u8,
    right: *const u8,
    into: *mut u8,
    len: usize,
) {
    for start in (0..len / WIDTH).map(|element| element * WIDTH) {
        for (low, high) in (start..start + WIDTH / 2).map(|low| (low, low + WIDTH / 2)) {
            // SAFETY: both indices are below `len`, and all four bytes are read before any is written.
            unsafe {
                let [a, b, c, d] = [
                    *left.add(low),
                    *left.add(high),
                    *right.add(low),
                    *right.add(high),
                ]
                .map(u32::from);
                let (first, second) = match ALGEBRA {
                    0 => (a + c, b + d + a * c),
                    1 => ((a | 1) * (c | 1), b * (c | 1) + d),
                    _ => ((3 * a + 5 * d) ^ (b >> 3), (7 * b + 9 * c) ^ (d >> 2)),
                };
                (*into.add(low), *into.add(high)) = (first as u8, second as u8);
            }
        }
    }
}

impl Algebra {
    fn kernel_of<const WIDTH: usize>(self) -> Kernel {
        match self {
            Self::Commutative => combine::<WIDTH, 0>,
            Self::Ordered => combine::<WIDTH, 1>,
            Self::Chaotic { .. } => combine::<WIDTH, 2>,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub routine: Routine,
    pub root: usize,
    /// The elements of the vector or of a block. Where blocks differ, of the longest.
    pub count: usize,
    pub width: usize,
    pub algebra: Algebra,
    pub is_in_place: bool,
    pub is_scattered: bool,
    /// This rank enters the call only when the others can do no more.
    pub late: Option<usize>,
}

/// One rank's side of a case.
pub struct Role {
    pub shape: Shape,
    pub blocks: Option<Blocks>,
    pub input: Vec<u8>,
    pub output: Vec<u8>,
    /// What the output must begin with at the end.
    pub expected: Vec<u8>,
}

pub fn reduces(routine: Routine) -> bool {
    matches!(
        routine,
        Reduce | Allreduce | Scan | Exscan | ReduceScatter | ReduceScatterBlock
    )
}

fn noise(len: usize, random: &mut Rng) -> Vec<u8> {
    let mut bytes = vec![0; len];
    random.fill(&mut bytes);
    bytes
}

impl Case {
    pub fn kernel(&self) -> Option<Kernel> {
        reduces(self.routine).then(|| match self.width {
            2 => self.algebra.kernel_of::<2>(),
            6 => self.algebra.kernel_of::<6>(),
            8 => self.algebra.kernel_of::<8>(),
            12 => self.algebra.kernel_of::<12>(),
            WIDE => self.algebra.kernel_of::<WIDE>(),
            width => panic!("no kernel has width {width}"),
        })
    }

    fn shape(&self, len: usize, is_in_place: bool) -> Shape {
        Shape {
            width: self.width,
            commutes: !reduces(self.routine)
                || matches!(
                    self.algebra,
                    Algebra::Commutative | Algebra::Chaotic { commutes: true }
                ),
            is_in_place,
            ..Shape::new(self.routine, self.root, len)
        }
    }

    /// The length of a block where they differ. A third are empty.
    fn uneven_len(&self, random: &mut Rng) -> usize {
        self.width * [0, self.count, random.usize(1..=self.count)][random.usize(..3)]
    }

    fn term(&self, rank: usize, len: usize, random: &mut Rng) -> Vec<u8> {
        match self.algebra {
            Algebra::Chaotic { .. } => {
                noise(self.width, &mut Rng::with_seed(rank as u64)).repeat(len / self.width)
            }
            _ => noise(len, random),
        }
    }

    /// For each rank, the reduction of the terms up to its own.
    fn prefixes(&self, terms: &[Vec<u8>]) -> Vec<Vec<u8>> {
        let (mut sums, Some(kernel)) = (terms.to_vec(), self.kernel()) else {
            unreachable!("the routine reduces nothing");
        };
        for rank in 1..terms.len() {
            let (left, into) = (sums[rank - 1].as_ptr(), sums[rank].as_mut_ptr());
            // SAFETY: all terms have one length.
            unsafe { kernel(left, into, into, terms[rank].len()) };
        }
        sums
    }

    pub fn roles(&self, size: usize, random: &mut Rng) -> Vec<Role> {
        let (routine, root, len) = (self.routine, self.root, self.count * self.width);
        if routine.is_pairwise() {
            return self.pairwise_roles(size, random);
        }
        let (is_uneven, full) = (
            matches!(routine, ReduceScatter | Allgatherv),
            random.usize(..size),
        );
        let mut bounds = vec![0];
        for rank in 0..size {
            bounds.push(
                bounds[rank]
                    + if is_uneven && rank != full {
                        self.uneven_len(random)
                    } else {
                        len
                    },
            );
        }
        let (block, all) = (|rank: usize| bounds[rank]..bounds[rank + 1], bounds[size]);
        let input_len = |rank| match routine {
            Barrier => 0,
            Broadcast | Scatter if rank != root => 0,
            Scatter | Alltoall | ReduceScatter | ReduceScatterBlock => all,
            _ => block(rank).len(),
        };
        let inputs = Vec::from_iter((0..size).map(|rank| self.term(rank, input_len(rank), random)));
        let sums = if reduces(routine) {
            self.prefixes(&inputs)
        } else {
            Vec::new()
        };
        let role = |rank: usize| {
            let is_in_place =
                self.is_in_place && (rank == root || !matches!(routine, Reduce | Gather | Scatter));
            let mut input = inputs[rank].clone();
            let expected = match routine {
                Reduce | Gather if rank != root => Vec::new(),
                Scatter if is_in_place => Vec::new(),
                Exscan if rank == 0 => {
                    if is_in_place {
                        input.clone()
                    } else {
                        Vec::new()
                    }
                }
                Barrier | Broadcast => inputs[root].clone(),
                Reduce | Allreduce => sums[size - 1].clone(),
                Scan => sums[rank].clone(),
                Exscan => sums[rank - 1].clone(),
                Gather | Allgather | Allgatherv => inputs.concat(),
                Scatter => inputs[root][block(rank)].to_vec(),
                Alltoall => Vec::from_iter(inputs.iter().map(|input| &input[block(rank)])).concat(),
                _ => sums[size - 1][block(rank)].to_vec(),
            };
            let mut output = vec![0xAA; expected.len()];
            if is_in_place && routine != Scatter {
                let start = if matches!(routine, Gather | Allgather | Allgatherv) {
                    bounds[rank]
                } else {
                    0
                };
                output.resize(output.len().max(input.len()), 0);
                output[start..start + input.len()].copy_from_slice(&input);
                input.clear();
            }
            let len = match routine {
                Barrier => 0,
                _ if is_uneven => all,
                _ => len,
            };
            let (shape, blocks) = (
                self.shape(len, is_in_place),
                is_uneven.then(|| Blocks::Bounds(bounds.clone())),
            );
            Role {
                shape,
                blocks,
                input,
                output,
                expected,
            }
        };
        (0..size).map(role).collect()
    }

    fn pairwise_roles(&self, size: usize, random: &mut Rng) -> Vec<Role> {
        let is_in_place = self.is_in_place && matches!(self.routine, Alltoallv | Alltoallw);
        let edges: Vec<(usize, usize)> = match self.routine {
            Gatherv => (0..size).map(|from| (from, self.root)).collect(),
            Scatterv => (0..size).map(|to| (self.root, to)).collect(),
            Alltoallv | Alltoallw => (0..size * size)
                .map(|index| (index / size, index % size))
                .collect(),
            // Some are loops, and some are there twice.
            _ => (0..3 * size)
                .map(|_| (random.usize(..size), random.usize(..size)))
                .collect(),
        };
        let mut messages = Vec::<Vec<u8>>::new();
        let [mut leaving, mut arriving] =
            [(); 2].map(|_| vec![(Vec::new(), Vec::<u8>::new()); size]);
        for (from, to) in edges {
            let len = if is_in_place && to < from {
                messages[to * size + from].len()
            } else {
                self.uneven_len(random)
            };
            let message = noise(len, random);
            for ((pieces, all), peer) in [(&mut leaving[from], to), (&mut arriving[to], from)] {
                let bytes = all.len()..all.len() + len;
                pieces.push(Piece { peer, bytes });
                all.extend(&message);
            }
            messages.push(message);
        }
        let role = |((sends, input), (receives, expected)): ((_, Vec<u8>), (_, Vec<u8>))| {
            let (sends, input, output) = match is_in_place {
                true => (Vec::new(), Vec::new(), input),
                false => (sends, input, vec![0xAA; expected.len()]),
            };
            let (shape, blocks) = (
                self.shape(0, is_in_place),
                Some(Blocks::Pieces { sends, receives }),
            );
            Role {
                shape,
                blocks,
                input,
                output,
                expected,
            }
        };
        leaving.into_iter().zip(arriving).map(role).collect()
    }
}
