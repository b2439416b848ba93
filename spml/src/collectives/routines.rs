//! OpenSHMEM's collective routines: their checks, and the algorithm for each.
//!
//! Every unsafe function here has one condition: `source` is readable for what the standard says,
//! and nothing else touches it or `target` during the call. A target that is not symmetric ends the job.

use rucx::raw::collective::{
    Allgather, Allreduce, Alltoall, Barrier, Blocks, Broadcast, Buffers, Channel,
};
use rucx::raw::{Number, Operator};
use rucx_ompi::process;
use rucx_ompi::shmem::{Element, Kind, Operation, combine_long_doubles};
use rucx_runtime::Context;
use smallvec::{SmallVec, smallvec};

use super::channel::PeChannel;
use super::flag_barrier::FlagBarrier;
use crate::pes::Pes;
use crate::rma::Completion;

/// Up to this length, an all-to-all's block by frames costs less if it is passed on by other members,
/// together with theirs, than in a frame of its own and a round trip to every member.
const SHORT_BLOCK: usize = 256;

/// What the collectives of all teams and active sets share.
pub struct Collectives {
    /// Present if all PEs are neighbors.
    flag_barrier: Option<FlagBarrier>,
    /// Whether some PE has memory that some other can never map.
    uses_frames: bool,
}

impl Collectives {
    pub fn new(pes: &Pes, are_all_neighbors: bool, uses_frames: bool) -> Self {
        Self {
            flag_barrier: are_all_neighbors.then(|| FlagBarrier::new(pes)),
            uses_frames,
        }
    }

    #[inline(always)]
    pub fn on<'a>(&'a self, channel: PeChannel<'a>) -> Collective<'a> {
        let shared = self;
        Collective { shared, channel }
    }
}

/// One PE's call of a collective routine.
#[derive(Clone, Copy)]
pub struct Collective<'a> {
    shared: &'a Collectives,
    channel: PeChannel<'a>,
}

impl Collective<'_> {
    /// Completes no access: Open MPI calls quiet first where the standard asks for it.
    #[inline(always)]
    pub fn barrier(self) {
        match (&self.shared.flag_barrier, self.channel.context) {
            (Some(flags), Context::Team(Context::WORLD_TEAM)) => {
                flags.pass(self.channel.rma.pes(), self.channel.rma.progress())
            }
            // SAFETY: a barrier touches no memory.
            _ => unsafe { self.channel.run(Barrier, Buffers::NONE) },
        }
    }

    /// Copies the `len` bytes of the member at `root` to every `target`, its own too.
    pub unsafe fn broadcast(self, target: *mut u8, source: *const u8, len: usize, root: i32) {
        let member = self.channel.member();
        if root as usize >= member.size {
            process::abort_job(format_args!(
                "a broadcast's root PE {root} is out of range: the team has {} PEs",
                member.size
            ));
        }
        let root = root as usize;
        let source_len = if member.rank == root { len } else { 0 };
        let buffers = self.checked("a broadcast", (target, len), (source, source_len));
        // SAFETY: the module's condition.
        unsafe { self.channel.run(Broadcast { len, root }, buffers) }
    }

    /// Joins each member's `len` bytes in `target`. With `is_fixed`, all have the same `len`. Open
    /// MPI's own way without MPI takes a fence for a quiet, and can return too soon.
    pub unsafe fn collect(self, target: *mut u8, source: *const u8, len: usize, is_fixed: bool) {
        self.check_source("a collect", source, len);
        let bounds = (!is_fixed).then(|| self.bounds_of_parts(len));
        let bound = |rank: usize| match &bounds {
            Some(bounds) => bounds[rank],
            None => len.saturating_mul(rank),
        };
        let total = bound(self.channel.members.len());
        self.check_target("a collect", target, total);
        let buffers = Buffers::new((source, len), (target, total));
        // SAFETY: the module's condition.
        unsafe { self.channel.run(Allgather { bound }, buffers) }
    }

    /// Where each member's part begins, and then where the last one ends.
    fn bounds_of_parts(self, own_len: usize) -> SmallVec<[usize; 64]> {
        let mut bounds: SmallVec<[usize; 64]> = smallvec![0; 1 + self.channel.members.len()];
        let (own, lens) = (own_len.to_ne_bytes(), &mut bounds[1..]);
        let lens = (lens.as_mut_ptr().cast(), size_of_val(lens));
        let bound = |rank| rank * own.len();
        let buffers = Buffers::new((own.as_ptr(), own.len()), lens);
        // SAFETY: both arrays are this function's own.
        unsafe { self.channel.run(Allgather { bound }, buffers) };
        for rank in 1..bounds.len() {
            bounds[rank] = bounds[rank].saturating_add(bounds[rank - 1]);
        }
        bounds
    }

    /// `source` may be `target`.
    pub unsafe fn reduce(
        self,
        target: *mut u8,
        source: *const u8,
        count: usize,
        element: Element,
        operation: Operation,
    ) {
        let (len, width) = (element.len_of(count), element.width.into());
        let buffers = self.checked("a reduction", (target, len), (source, len));
        let own_kernel = number(element).map(|number| {
            let kernel = operator(operation).kernel(number);
            kernel.unwrap_or_else(|| unreachable!("no routine applies {operation:?} to {number:?}"))
        });
        let kernel = |from: &[u8], into: &mut [u8]| match own_kernel {
            Some(kernel) => kernel(from, into),
            None => combine_long_doubles(operation, into, from),
        };
        // SAFETY: the module's condition.
        unsafe { self.channel.run(Allreduce { len, width, kernel }, buffers) }
    }

    /// Replaces each word by the largest that any member has in its place.
    pub fn maximize(self, words: &mut [i64]) {
        let (start, len, width) = (
            words.as_mut_ptr().cast(),
            size_of_val(words),
            size_of::<i64>(),
        );
        let kernel = (Operator::Max.kernel(Number::Signed(width))).expect("integers have an order");
        let buffers = Buffers::new((start, len), (start, len));
        // SAFETY: the words are borrowed.
        unsafe { self.channel.run(Allreduce { len, width, kernel }, buffers) }
    }

    /// Each member gets `count` elements of `width` bytes from each. The strides count elements, and
    /// the target's comes first.
    pub unsafe fn all_to_all(
        self,
        target: *mut u8,
        source: *const u8,
        strides: [isize; 2],
        count: usize,
        width: usize,
    ) {
        if let Some(stride) = strides.iter().find(|&&stride| stride < 1) {
            process::abort_job(format_args!(
                "an all-to-all's stride {stride} is out of range: it must be at least 1"
            ));
        }
        if count == 0 {
            return self.barrier();
        }
        let (member, len) = (self.channel.member(), count.saturating_mul(width));
        let (pieces, piece_len) = if strides == [1, 1] {
            (1, len)
        } else {
            (count, width)
        };
        let [output, input] = strides.map(|stride| Blocks {
            pieces,
            piece_len,
            step: piece_len.saturating_mul(stride as usize),
        });
        let extents = [output, input].map(|blocks| blocks.extent(member.size));
        let buffers = self.checked("an all-to-all", (target, extents[0]), (source, extents[1]));
        if self.shared.uses_frames && len <= SHORT_BLOCK {
            // SAFETY: the module's condition.
            return unsafe { self.channel.run(Alltoall { input, output }, buffers) };
        }
        // Each starts with another member, so that they do not all write to one at a time.
        for other in (0..member.size).map(|distance| member.after(distance)) {
            let pe = self.channel.members[other] as i32;
            for (to, from) in output.pieces_of(member.rank).zip(input.pieces_of(other)) {
                let (to, from) = (
                    target.wrapping_add(to.start),
                    source.wrapping_add(from.start),
                );
                // SAFETY: the module's condition; the quiet below completes the put.
                unsafe {
                    self.channel
                        .rma
                        .put(to, piece_len, from.cast_mut(), pe, Completion::Deferred)
                };
            }
        }
        self.channel.rma.quiet();
        self.barrier();
    }

    /// Each array is a start and a length.
    fn checked(self, what: &str, target: (*mut u8, usize), source: (*const u8, usize)) -> Buffers {
        self.check_target(what, target.0, target.1);
        self.check_source(what, source.0, source.1);
        Buffers::new(source, target)
    }

    /// Ends the job unless the bytes are symmetric.
    fn check_target(self, what: &str, target: *mut u8, len: usize) {
        if len > 0 {
            let pes = self.channel.rma.pes();
            pes.locate(what, target, len, pes.me() as i32);
        }
    }

    /// Only its own PE reads a source, so one that is not symmetric at all does no harm, and
    /// constants never are.
    fn check_source(self, what: &str, source: *const u8, len: usize) {
        if source.is_null()
            || self
                .channel
                .rma
                .pes()
                .segments()
                .find(source.addr(), 0)
                .is_some()
        {
            self.check_target(what, source.cast_mut(), len);
        }
    }
}

/// `None` for `long double`, which Rust lacks.
fn number(element: Element) -> Option<Number> {
    let width = element.width.into();
    match element.kind {
        Kind::Signed => Some(Number::Signed(width)),
        Kind::Unsigned => Some(Number::Unsigned(width)),
        Kind::Real => Some(Number::Real(width)),
        Kind::Complex => Some(Number::Complex(width)),
        Kind::LongDouble => None,
    }
}

fn operator(operation: Operation) -> Operator {
    match operation {
        Operation::And => Operator::And,
        Operation::Or => Operator::Or,
        Operation::Xor => Operator::Xor,
        Operation::Max => Operator::Max,
        Operation::Min => Operator::Min,
        Operation::Sum => Operator::Sum,
        Operation::Product => Operator::Product,
    }
}
