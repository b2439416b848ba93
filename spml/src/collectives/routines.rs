//! OpenSHMEM's collective routines: their checks, and the algorithm for each.
//!
//! Every unsafe function here has one condition: `source` is readable for what the standard says,
//! and nothing else touches it or `target` during the call. A target that is not symmetric ends the job.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use rucx::raw::collective::{Blocks, Call, Reduction, Routine, Shape};
use rucx::raw::{Array, Number, Operator};
use rucx_ompi::process;
use rucx_ompi::reduction::{Element, Operation};
use rucx_runtime::Context;

use super::circle::Circle;
use super::flag_barrier::FlagBarrier;
use super::strided::Strided;
use crate::pes::Pes;
use crate::rma::{Completion, Rma};

/// Up to this length, an all-to-all's block by frames costs less if it is passed on by other members,
/// together with theirs, than in a frame of its own and a round trip to every member.
const SHORT_BLOCK: usize = 256;

/// The context of its `pSync`, its first and last PE, and its size.
type ActiveSet = (u64, u32, u32, usize);

/// What the collectives of all teams and active sets share.
pub struct Collectives {
    /// Present if all PEs are neighbors.
    flag_barrier: Option<FlagBarrier>,
    /// Whether some PE has memory that some other can never map.
    uses_frames: bool,
    /// The active sets that have had a call. None is ever removed.
    active_sets: Mutex<BTreeMap<ActiveSet, Box<Circle>>>,
}

impl Collectives {
    pub fn new(pes: &Pes, are_all_neighbors: bool, uses_frames: bool) -> Self {
        Self {
            flag_barrier: are_all_neighbors.then(|| FlagBarrier::new(pes)),
            uses_frames,
            active_sets: Mutex::default(),
        }
    }

    /// The members lie at equal steps, and this PE is among them.
    pub fn active_set(&self, context: Context, members: &[u32], me: u32) -> &Circle {
        let key = (
            context.encode(),
            members[0],
            members[members.len() - 1],
            members.len(),
        );
        let new = || {
            Box::new(Circle::new(
                context,
                members.into(),
                members.partition_point(|&pe| pe < me),
            ))
        };
        let circle = std::ptr::from_ref(&**self.active_sets.lock().entry(key).or_insert_with(new));
        // SAFETY: the box lives as long as the table does.
        unsafe { &*circle }
    }

    #[inline(always)]
    pub fn on<'a>(&'a self, rma: &'a Rma, circle: &'a Circle) -> Collective<'a> {
        let shared = self;
        Collective {
            shared,
            rma,
            circle,
        }
    }
}

/// One PE's call of a collective routine.
#[derive(Clone, Copy)]
pub struct Collective<'a> {
    shared: &'a Collectives,
    rma: &'a Rma,
    circle: &'a Circle,
}

/// The call for a source and a target, each a start and a length. One that begins where the other does is in place.
fn call(mut shape: Shape, source: (*const u8, usize), target: (*mut u8, usize)) -> Call {
    shape.is_in_place = source == (target.0, target.1);
    Call::new(
        shape,
        Array::new(source.0.cast_mut(), source.1),
        Array::new(target.0, target.1),
    )
}

impl Collective<'_> {
    fn size(self) -> usize {
        self.circle.members().len()
    }

    /// # Safety
    /// The module's condition, for the call's arrays.
    unsafe fn run(self, call: &Call) {
        if call.shape.signature.len > 0 || call.shape.signature.routine == Routine::Barrier {
            // SAFETY: as the caller promises.
            unsafe { self.circle.run(self.rma, call) }
        }
    }

    /// Completes no access: Open MPI calls quiet first where the standard asks for it.
    #[inline(always)]
    pub fn barrier(self) {
        match (&self.shared.flag_barrier, self.circle.context()) {
            (Some(flags), Context::Team(Context::WORLD_TEAM)) => {
                flags.pass(self.rma.pes(), self.rma.progress())
            }
            _ => self.barrier_by_schedule(),
        }
    }

    #[inline(never)]
    fn barrier_by_schedule(self) {
        // SAFETY: a barrier touches no memory.
        unsafe {
            self.run(&Call::new(
                Shape::new(Routine::Barrier, 0, 0),
                Array::EMPTY,
                Array::EMPTY,
            ))
        }
    }

    /// Copies the `len` bytes of the member at `root` to every other `target`, and with `fills_root` to its own too.
    pub unsafe fn broadcast(
        self,
        target: *mut u8,
        source: *const u8,
        len: usize,
        root: i32,
        fills_root: bool,
    ) {
        if root as usize >= self.size() {
            process::abort_job(format_args!(
                "a broadcast's root PE {root} is out of range: the team has {} PEs",
                self.size()
            ));
        }
        let is_root = self.circle.rank() == root as usize;
        self.check(
            "a broadcast",
            (target, len),
            (source, if is_root { len } else { 0 }),
        );
        let (source, target) = match (is_root, fills_root) {
            (true, true) => (source, target),
            (true, false) => (source, source.cast_mut()),
            (false, _) => (target.cast_const(), target),
        };
        // SAFETY: the module's condition, and a root in place only reads.
        unsafe {
            self.run(&call(
                Shape::new(Routine::Broadcast, root as usize, len),
                (source, len),
                (target, len),
            ))
        }
    }

    /// Joins each member's `len` bytes in `target`. With `is_fixed`, all have the same `len`. Open
    /// MPI's own way without MPI takes a fence for a quiet, and can return too soon.
    pub unsafe fn collect(self, target: *mut u8, source: *const u8, len: usize, is_fixed: bool) {
        self.check_source("a collect", source, len);
        let bounds = (!is_fixed).then(|| self.bounds_of_parts(len));
        let (shape, total) = match &bounds {
            Some(bounds) => (
                Shape::new(Routine::Allgatherv, 0, bounds[self.size()]),
                bounds[self.size()],
            ),
            None => (
                Shape::new(Routine::Allgather, 0, len),
                len.saturating_mul(self.size()),
            ),
        };
        self.check_target("a collect", target, total);
        let mut call = call(shape, (source, len), (target, total));
        call.blocks = bounds.map(|bounds| Box::new(Blocks::Bounds(bounds)));
        // SAFETY: the module's condition.
        unsafe { self.run(&call) }
    }

    /// Where each member's part begins, and then where the last one ends.
    fn bounds_of_parts(self, own_len: usize) -> Vec<usize> {
        let mut bounds = vec![0usize; 1 + self.size()];
        let (own, lens) = (own_len.to_ne_bytes(), &mut bounds[1..]);
        let lens = (lens.as_mut_ptr().cast(), size_of_val(lens));
        // SAFETY: both arrays are this function's own.
        unsafe {
            self.run(&call(
                Shape::new(Routine::Allgather, 0, own.len()),
                (own.as_ptr(), own.len()),
                lens,
            ))
        };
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
        let len = element.len_of(count);
        self.check("a reduction", (target, len), (source, len));
        let kernel = rucx_runtime::kernel(operation, element);
        let kernel = kernel
            .unwrap_or_else(|| unreachable!("no routine applies {operation:?} to {element:?}"));
        let mut call = call(
            Shape::new(Routine::Allreduce, 0, len),
            (source, len),
            (target, len),
        );
        (call.shape.width, call.reduction) = (element.width.into(), Reduction::Kernel(kernel));
        // SAFETY: the module's condition.
        unsafe { self.run(&call) }
    }

    /// Replaces each word by the largest that any member has in its place.
    pub fn maximize(self, words: &mut [i64]) {
        let (start, len, width) = (
            words.as_mut_ptr().cast(),
            size_of_val(words),
            size_of::<i64>(),
        );
        let kernel = (Operator::Max.kernel(Number::Signed(width))).expect("integers have an order");
        let mut call = call(
            Shape::new(Routine::Allreduce, 0, len),
            (start, len),
            (start, len),
        );
        (call.shape.width, call.reduction) = (width, Reduction::Kernel(kernel));
        // SAFETY: the words are borrowed.
        unsafe { self.run(&call) }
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
        let (size, rank, len) = (self.size(), self.circle.rank(), count.saturating_mul(width));
        let (pieces, piece_len) = if strides == [1, 1] {
            (1, len)
        } else {
            (count, width)
        };
        let [output, input] = strides.map(|stride| Strided {
            pieces,
            piece_len,
            step: piece_len.saturating_mul(stride as usize),
        });
        self.check(
            "an all-to-all",
            (target, output.extent(size)),
            (source, input.extent(size)),
        );
        if self.shared.uses_frames && len <= SHORT_BLOCK {
            // SAFETY: the module's condition.
            return unsafe {
                let (input, output) = (
                    input.array(source.cast_mut(), size),
                    output.array(target, size),
                );
                self.run(&Call::new(
                    Shape::new(Routine::Alltoall, 0, len),
                    input,
                    output,
                ))
            };
        }
        // Each starts with another member, so that they do not all write to one at a time.
        for other in (rank..size).chain(0..rank) {
            let pe = self.circle.members()[other] as i32;
            for (to, from) in output.starts_of(rank).zip(input.starts_of(other)) {
                let (to, from) = (target.wrapping_add(to), source.wrapping_add(from));
                // SAFETY: the module's condition; the quiet below completes the put.
                unsafe {
                    self.rma
                        .put(to, piece_len, from.cast_mut(), pe, Completion::Deferred)
                };
            }
        }
        self.rma.quiet();
        self.barrier();
    }

    /// Each array is a start and a length.
    fn check(self, what: &str, target: (*mut u8, usize), source: (*const u8, usize)) {
        self.check_target(what, target.0, target.1);
        self.check_source(what, source.0, source.1);
    }

    /// Ends the job unless the bytes are symmetric.
    fn check_target(self, what: &str, target: *mut u8, len: usize) {
        if len > 0 {
            let pes = self.rma.pes();
            pes.locate(what, target, len, pes.me() as i32);
        }
    }

    /// Only its own PE reads a source, so one that is not symmetric at all does no harm, and
    /// constants never are.
    fn check_source(self, what: &str, source: *const u8, len: usize) {
        if source.is_null() || self.rma.pes().segments().find(source.addr(), 0).is_some() {
            self.check_target(what, source.cast_mut(), len);
        }
    }
}
