//! Collectives over teams and active sets. Each takes a number of rounds that grows with the
//! logarithm of the members', except an exchange of long blocks between all.
//!
//! They go by the engine's tagged messages. Members make a group's collectives in one order, and
//! messages keep theirs, so a context of its own is all that keeps a group apart from the others.

mod all_to_all;
mod barrier;
mod broadcast;
mod collect;
mod combine;
mod reduce;

use rucx::raw::{Block, BlockMut, Buffer, Envelope, Pattern, SendMode, Started};
use rucx_ompi::process;
use rucx_ompi::shmem::TeamHandle;
use rucx_runtime::Context;

use crate::pes::Pes;
use crate::rma::Rma;
use barrier::FlagBarrier;

/// The powers of two below `count`.
fn distances(count: usize) -> impl DoubleEndedIterator<Item = usize> {
    (0..count.next_power_of_two().ilog2()).map(|round| 1 << round)
}

/// # Safety
/// Unless `len` is 0, the bytes must be valid, and left to the caller while it has the slice.
unsafe fn bytes_at<'a>(start: *mut u8, len: usize) -> &'a mut [u8] {
    match len {
        0 => &mut [],
        // SAFETY: as the caller promises.
        _ => unsafe { std::slice::from_raw_parts_mut(start, len) },
    }
}

fn start_send(rma: &Rma, context: u64, pe: i32, buffer: Buffer) -> Started {
    let envelope = Envelope {
        context,
        source: rma.pes().me() as u32,
        tag: 0,
    };
    let to = rma.pes().get(pe).endpoint();
    (rma.progress().worker()).send(to, envelope, buffer, SendMode::Standard, None)
}

fn start_receive(rma: &Rma, context: u64, pe: i32, buffer: Buffer) -> Started {
    let pattern = Pattern::new(context, Some(pe as u32), Some(0));
    let from = rma.pes().get(pe).endpoint();
    (rma.progress().worker()).receive(pattern, Some(from), buffer, None)
}

/// For Open MPI's own collectives.
pub fn send(rma: &Rma, from: Block, pe: i32) {
    (rma.progress()).finish(start_send(rma, Context::Scoll.encode(), pe, from.into()));
}

pub fn receive(rma: &Rma, into: BlockMut, pe: i32) {
    (rma.progress()).finish(start_receive(rma, Context::Scoll.encode(), pe, into.into()));
}

/// What the collectives of all groups share.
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

    /// Only where `pSync` lies matters. It is never written.
    pub fn of_active_set<'a>(&'a self, rma: &'a Rma, members: &'a [u32], sync: usize) -> Group<'a> {
        let sync = rma.pes().segments().find(sync, 0).unwrap_or_default();
        let place = members.binary_search(&(rma.pes().me() as u32));
        Group {
            shared: self,
            rma,
            members,
            first: 0,
            place: place.expect("Open MPI passes only sets of this PE"),
            context: Context::ActiveSet {
                segment: sync.segment,
                offset: sync.offset,
            }
            .encode(),
        }
    }

    pub fn of_team<'a>(
        &'a self,
        rma: &'a Rma,
        id: TeamHandle,
        members: &'a [u32],
        place: usize,
    ) -> Group<'a> {
        Group {
            shared: self,
            rma,
            members,
            first: 0,
            place,
            context: Context::Team(id as u64).encode(),
        }
    }
}

/// The PEs of a collective, as one of them sees it. They have places from 0 on, round a ring.
#[derive(Clone, Copy)]
pub struct Group<'a> {
    shared: &'a Collectives,
    rma: &'a Rma,
    members: &'a [u32],
    /// The index in `members` of place 0.
    first: usize,
    place: usize,
    context: u64,
}

impl Group<'_> {
    fn count(&self) -> usize {
        self.members.len()
    }

    fn pe_at(&self, place: usize) -> i32 {
        self.members[(self.first + place) % self.count()] as i32
    }

    fn after(&self, steps: usize) -> usize {
        (self.place + steps) % self.count()
    }

    fn before(&self, steps: usize) -> usize {
        self.after(self.count() - steps)
    }

    /// The same ring, counted from `place` on.
    fn starting_at(self, place: usize) -> Self {
        Self {
            first: self.first + place,
            place: self.before(place),
            ..self
        }
    }

    /// # Safety
    /// `from` must stay as it is until the send has finished.
    unsafe fn start_send(&self, to: usize, from: *const [u8]) -> Started {
        // SAFETY: as the caller promises, and a send only reads.
        let block = unsafe { Block::new(from.cast_mut().cast(), from.len()) };
        start_send(self.rma, self.context, self.pe_at(to), block.into())
    }

    /// # Safety
    /// `into` must be writable, and left alone until the receive has finished.
    unsafe fn start_receive(&self, from: usize, into: *mut [u8]) -> Started {
        // SAFETY: as the caller promises.
        let block = unsafe { BlockMut::new(into.cast(), into.len()) };
        start_receive(self.rma, self.context, self.pe_at(from), block.into())
    }

    fn send(&self, to: usize, bytes: &[u8]) {
        // SAFETY: the bytes are borrowed until the send has finished.
        self.rma
            .progress()
            .finish(unsafe { self.start_send(to, bytes) });
    }

    fn receive(&self, from: usize, into: &mut [u8]) {
        // SAFETY: the bytes are borrowed until the receive has finished.
        let started = unsafe { self.start_receive(from, into) };
        self.rma.progress().finish_receive(started, into.len());
    }

    fn exchange(&self, (to, bytes): (usize, &[u8]), (from, into): (usize, &mut [u8])) {
        // SAFETY: the bytes are borrowed until the send has finished.
        let sent = unsafe { self.start_send(to, bytes) };
        self.receive(from, into);
        self.rma.progress().finish(sent);
    }

    /// Ends the job unless the bytes are symmetric.
    fn check_target(&self, what: &str, target: *mut u8, len: usize) {
        if len > 0 {
            self.rma
                .pes()
                .locate(what, target, len, self.rma.pes().me() as i32);
        }
    }

    /// Only its own PE reads a source, so one that is not symmetric at all does no harm, and
    /// constants never are.
    fn check_source(&self, what: &str, source: *mut u8, len: usize) {
        if source.is_null() || self.rma.pes().segments().find(source.addr(), 0).is_some() {
            self.check_target(what, source, len);
        }
    }

    /// Ends the job unless a member has that number.
    fn check_place(&self, what: &str, place: i32) -> usize {
        if place as usize >= self.count() {
            process::abort_job(format_args!(
                "{what} {place} is out of range: the team has {} PEs",
                self.count()
            ));
        }
        place as usize
    }
}
