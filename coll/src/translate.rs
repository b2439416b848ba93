//! Turns the arguments of MPI's routines into the engine's calls. Only type signatures match between ranks, so
//! all that the engine learns is in packed bytes.
//!
//! Every function here has one condition: the arguments are right for their routine, and the program keeps MPI's
//! rules for their buffers, and the staging and the communicator live, until the call has ended.

use rucx::raw::Array;
use rucx::raw::collective::{Blocks, Call, Piece, Reduction, Routine, Routine::*, Shape};
use rucx_ompi::coll::{self, Arguments, Side};
use rucx_ompi::pml;
use rucx_runtime::Group;

use crate::arrays::{Staging, Use, Use::*, len_of};
use crate::communicator::Communicator;
use crate::operation::{self, LastKernel};

/// For each message its peer, and the index of its block.
trait Messages: Iterator<Item = (usize, usize)> {}

impl<T: Iterator<Item = (usize, usize)>> Messages for T {}

struct Translator<'a> {
    arguments: Arguments<'a>,
    communicator: &'a Communicator,
    last_kernel: &'a LastKernel,
    staging: &'a mut Staging,
    rank: usize,
    size: usize,
}

/// `None` if no member has a byte to move. Open MPI passes such a call on only from some ranks, so none may count it.
#[inline(always)]
pub unsafe fn translate(
    arguments: Arguments,
    communicator: &Communicator,
    last_kernel: &LastKernel,
    staging: &mut Staging,
) -> Option<Call> {
    let group = Group::of(arguments.comm);
    let (rank, size) = (group.rank(), group.size());
    let mut it = Translator {
        arguments,
        communicator,
        last_kernel,
        staging,
        rank,
        size,
    };
    // SAFETY: the module's condition.
    unsafe {
        match arguments.routine() {
            coll::Routine::Barrier => Some(Call::new(
                Shape::new(Barrier, 0, 0),
                Array::EMPTY,
                Array::EMPTY,
            )),
            coll::Routine::Broadcast => it.broadcast(),
            coll::Routine::Allreduce => it.reduction(Allreduce, 0, true),
            coll::Routine::Allgather => it.among_all(Allgather, 1),
            coll::Routine::Alltoall => it.among_all(Alltoall, size),
            _ => it.any_other(),
        }
    }
}

/// The engine's name for a neighbourhood collective.
#[inline(always)]
pub fn among_neighbors(routine: coll::Routine) -> Routine {
    match routine {
        coll::Routine::NeighborAllgather => NeighborAllgather,
        coll::Routine::NeighborAllgatherv => NeighborAllgatherv,
        coll::Routine::NeighborAlltoall => NeighborAlltoall,
        coll::Routine::NeighborAlltoallv => NeighborAlltoallv,
        coll::Routine::NeighborAlltoallw => NeighborAlltoallw,
        _ => unreachable!("{routine:?} is not among neighbours"),
    }
}

fn bounds(lens: impl ExactSizeIterator<Item = usize>) -> Vec<usize> {
    let (mut bounds, mut end) = (Vec::with_capacity(lens.len() + 1), 0);
    bounds.push(0);
    bounds.extend(lens.map(|len| {
        end += len;
        end
    }));
    bounds
}

/// What a call does with its receive buffer.
#[inline(always)]
fn output_use(is_in_place: bool) -> Use {
    if is_in_place { Update } else { Write }
}

/// `own` is the length of this member's block on the other side.
#[inline(always)]
fn unless_empty(mut call: Call, own: usize, expected: usize) -> Option<Call> {
    call.contradiction = (own != expected).then_some((own, expected));
    (call.shape.signature.len > 0 || own != expected).then_some(call)
}

impl Translator<'_> {
    #[inline(never)]
    unsafe fn any_other(&mut self) -> Option<Call> {
        let (root, is_root) = (self.arguments.root(), self.rank == self.arguments.root());
        // SAFETY: the module's condition.
        unsafe {
            match self.arguments.routine() {
                coll::Routine::Reduce => self.reduction(Reduce, root, is_root),
                coll::Routine::Scan => self.reduction(Scan, 0, true),
                coll::Routine::Exscan => self.reduction(
                    Exscan,
                    0,
                    self.rank > 0 || self.arguments.send().is_in_place(),
                ),
                coll::Routine::Gather => self.gather(),
                coll::Routine::Scatter => self.scatter(),
                coll::Routine::ReduceScatterBlock => self.reduce_scatter(ReduceScatterBlock),
                coll::Routine::ReduceScatter => self.reduce_scatter(ReduceScatter),
                coll::Routine::Allgatherv => self.allgatherv(),
                coll::Routine::Gatherv => {
                    let (sends, receives) = self.with_root(self.arguments.send());
                    self.pairwise(Gatherv, root, sends, receives)
                }
                coll::Routine::Scatterv => {
                    let (receives, sends) = self.with_root(self.arguments.receive());
                    self.pairwise(Scatterv, root, sends, receives)
                }
                coll::Routine::Alltoallv => self.with_all(Alltoallv),
                coll::Routine::Alltoallw => self.with_all(Alltoallw),
                routine => self.with_neighbors(among_neighbors(routine)),
            }
        }
    }

    /// The messages of the side that has this member's `own` block, and those of the side that only the root has.
    fn with_root(&self, own: Side) -> (impl Messages + use<>, impl Messages + use<>) {
        let (root, stays) = (self.arguments.root(), own.is_in_place());
        let ranks = (0..self.size * usize::from(self.rank == root))
            .filter(move |&rank| rank != root || !stays);
        (
            (!stays).then_some((root, 0)).into_iter(),
            ranks.map(|rank| (rank, rank)),
        )
    }

    unsafe fn with_all(&mut self, routine: Routine) -> Option<Call> {
        let sends = self.size * usize::from(!self.arguments.send().is_in_place());
        let [sends, receives] = [sends, self.size].map(|end| (0..end).map(|rank| (rank, rank)));
        // SAFETY: the module's condition.
        unsafe { self.pairwise(routine, 0, sends, receives) }
    }

    unsafe fn with_neighbors(&mut self, routine: Routine) -> Option<Call> {
        let neighbors = self.communicator.neighbors(self.arguments.comm);
        let has_one_block = matches!(routine, NeighborAllgather | NeighborAllgatherv);
        let block = |&(rank, index)| (rank, if has_one_block { 0 } else { index });
        let sends = neighbors.destinations.iter().map(block);
        // SAFETY: the module's condition.
        unsafe { self.pairwise(routine, 0, sends, neighbors.sources.iter().copied()) }
    }

    #[inline(always)]
    unsafe fn broadcast(&mut self) -> Option<Call> {
        let (side, root) = (self.arguments.receive(), self.arguments.root());
        // SAFETY: the module's condition. The root only reads an output that is in place.
        let output = unsafe {
            self.staging
                .regular(side, 1, if self.rank == root { Read } else { Write })
        };
        let shape = Shape {
            is_in_place: true,
            ..Shape::new(Broadcast, root, output.len())
        };
        (output.len() > 0).then(|| Call::new(shape, Array::EMPTY, output))
    }

    /// The input and the output of a call that has `blocks` in each.
    #[inline(always)]
    unsafe fn arrays(&mut self, shape: Shape, blocks: [usize; 2]) -> Call {
        let mut array = |side, blocks, usage| match blocks {
            0 => Array::EMPTY,
            // SAFETY: the module's condition.
            _ => unsafe { self.staging.regular(side, blocks, usage) },
        };
        let input = array(self.arguments.send(), blocks[0], Read);
        Call::new(
            shape,
            input,
            array(
                self.arguments.receive(),
                blocks[1],
                output_use(shape.is_in_place),
            ),
        )
    }

    #[inline(always)]
    unsafe fn with_operation(&self, mut call: Call, terms: &pml::Call) -> Call {
        // SAFETY: the module's condition.
        unsafe {
            let op = self.arguments.op();
            call.shape.width = terms.datatype.size();
            match self.last_kernel.get(op, terms.datatype) {
                Some(kernel) => call.reduction = Reduction::Kernel(kernel),
                None => {
                    (call.reduction, call.shape.commutes) =
                        (operation::callback(op, terms), op.commutes())
                }
            }
        }
        call
    }

    #[inline(always)]
    unsafe fn reduction(
        &mut self,
        routine: Routine,
        root: usize,
        has_output: bool,
    ) -> Option<Call> {
        // SAFETY: the module's condition. Both sides have the count and the type.
        unsafe {
            let (send, terms) = (self.arguments.send(), self.arguments.send().first());
            // Open MPI lets a program pass one buffer twice.
            let is_in_place = send.is_in_place()
                || has_output && terms.buffer == self.arguments.receive().first().buffer;
            let shape = Shape {
                is_in_place,
                ..Shape::new(routine, root, len_of(&terms))
            };
            if shape.signature.len == 0 {
                return None;
            }
            let call = self.arrays(shape, [(!is_in_place).into(), has_output.into()]);
            Some(self.with_operation(call, &terms))
        }
    }

    /// Each member sends `blocks` blocks, and receives one from each.
    #[inline(always)]
    unsafe fn among_all(&mut self, routine: Routine, blocks: usize) -> Option<Call> {
        let (send, is_in_place) = (self.arguments.send(), self.arguments.send().is_in_place());
        // SAFETY: the module's condition.
        unsafe {
            let len = len_of(&self.arguments.receive().first());
            let shape = Shape {
                is_in_place,
                ..Shape::new(routine, 0, len)
            };
            let call = self.arrays(shape, [if is_in_place { 0 } else { blocks }, self.size]);
            unless_empty(
                call,
                if is_in_place {
                    len
                } else {
                    len_of(&send.first())
                },
                len,
            )
        }
    }

    unsafe fn gather(&mut self) -> Option<Call> {
        let (root, send) = (self.arguments.root(), self.arguments.send());
        // SAFETY: the module's condition.
        unsafe {
            if self.rank == root {
                let mut call = self.among_all(Gather, 1)?;
                call.shape.signature.root = root as u32;
                return Some(call);
            }
            let len = len_of(&send.first());
            (len > 0).then(|| self.arrays(Shape::new(Gather, root, len), [1, 0]))
        }
    }

    unsafe fn scatter(&mut self) -> Option<Call> {
        let (root, receive) = (self.arguments.root(), self.arguments.receive());
        // SAFETY: the module's condition.
        unsafe {
            if self.rank != root {
                let len = len_of(&receive.first());
                return (len > 0).then(|| self.arrays(Shape::new(Scatter, root, len), [0, 1]));
            }
            let (len, is_in_place) = (
                len_of(&self.arguments.send().first()),
                receive.is_in_place(),
            );
            let call = self.arrays(
                Shape {
                    is_in_place,
                    ..Shape::new(Scatter, root, len)
                },
                [self.size, (!is_in_place).into()],
            );
            unless_empty(
                call,
                if is_in_place {
                    len
                } else {
                    len_of(&receive.first())
                },
                len,
            )
        }
    }

    unsafe fn reduce_scatter(&mut self, routine: Routine) -> Option<Call> {
        let (send, receive, is_in_place) = (
            self.arguments.send(),
            self.arguments.receive(),
            self.arguments.send().is_in_place(),
        );
        // SAFETY: the module's condition. Both sides have the counts and the type.
        unsafe {
            let (terms, count) = (send.first(), |rank| send.block(rank).count);
            let bounds = bounds((0..self.size).map(|rank| count(rank) * terms.datatype.size()));
            let len = if routine == ReduceScatter {
                bounds[self.size]
            } else {
                bounds[1]
            };
            if len == 0 {
                return None;
            }
            let all = (0..self.size).map(count).sum();
            let mut array = |side: Side, count, usage| {
                self.staging.join(
                    [pml::Call {
                        count,
                        ..side.first()
                    }]
                    .into_iter(),
                    usage,
                )
            };
            let (input, output) = match is_in_place {
                true => (Array::EMPTY, array(receive, all, Update)),
                false => (
                    array(send, all, Read),
                    array(receive, count(self.rank), Write),
                ),
            };
            let mut call = Call::new(
                Shape {
                    is_in_place,
                    ..Shape::new(routine, 0, len)
                },
                input,
                output,
            );
            call.blocks = (routine == ReduceScatter).then(|| Box::new(Blocks::Bounds(bounds)));
            Some(self.with_operation(call, &terms))
        }
    }

    unsafe fn allgatherv(&mut self) -> Option<Call> {
        let (receive, is_in_place) = (
            self.arguments.receive(),
            self.arguments.send().is_in_place(),
        );
        // SAFETY: the module's condition.
        unsafe {
            let blocks = || (0..self.size).map(|rank| receive.block(rank));
            let bounds = bounds(blocks().map(|block| len_of(&block)));
            let output = self.staging.join(blocks(), output_use(is_in_place));
            let shape = Shape {
                is_in_place,
                ..Shape::new(Allgatherv, 0, output.len())
            };
            let expected = bounds[self.rank + 1] - bounds[self.rank];
            let mut call = self.arrays(shape, [(!is_in_place).into(), 0]);
            let own = if is_in_place {
                expected
            } else {
                call.input.len()
            };
            (call.output, call.blocks) = (output, Some(Box::new(Blocks::Bounds(bounds))));
            unless_empty(call, own, expected)
        }
    }

    #[inline(always)]
    unsafe fn pieces(
        &mut self,
        side: Side,
        messages: impl Messages,
        usage: Use,
    ) -> (Array, Vec<Piece>) {
        let most = messages.size_hint().1.unwrap_or(0);
        let (mut pieces, mut end) = (Vec::with_capacity(most), 0);
        let blocks = messages.map(|(peer, index)| {
            // SAFETY: the module's condition.
            let block = unsafe { side.block(index) };
            let bytes = end..end + len_of(&block);
            end = bytes.end;
            pieces.push(Piece { peer, bytes });
            block
        });
        // SAFETY: the module's condition.
        (unsafe { self.staging.join(blocks, usage) }, pieces)
    }

    unsafe fn pairwise(
        &mut self,
        routine: Routine,
        root: usize,
        sends: impl Messages,
        receives: impl Messages,
    ) -> Option<Call> {
        let (send, receive) = (self.arguments.send(), self.arguments.receive());
        let is_in_place = matches!(routine, Alltoallv | Alltoallw) && send.is_in_place();
        // SAFETY: the module's condition.
        let ((input, sends), (output, receives)) = unsafe {
            (
                self.pieces(send, sends, Read),
                self.pieces(receive, receives, output_use(is_in_place)),
            )
        };
        let mut call = Call::new(
            Shape {
                is_in_place,
                ..Shape::new(routine, root, 0)
            },
            input,
            output,
        );
        call.blocks = Some(Box::new(Blocks::Pieces { sends, receives }));
        Some(call)
    }
}
