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

use rucx::raw::{Block, Buffer, Envelope, Pattern, SendMode, Started};
use rucx_ompi::process;
use rucx_ompi::shmem::ActiveSet;

use crate::job::Job;
use crate::teams::{self, Team};

pub use barrier::FlagBarrier;

/// The PML's contexts lack the top bit, so these meet none of them.
const OMPI_MESSAGES: u64 = 1 << 63;
/// Plus a team's id, which is never 0.
const TEAMS: u64 = OMPI_MESSAGES;
/// Plus the place of a `pSync`, which tells apart collectives that threads run at the same time.
const ACTIVE_SETS: u64 = 3 << 62;
/// Such a place has its segment above this many bits of offset.
const SEGMENT_SHIFT: u32 = 56;
const _: () = assert!(TEAMS + teams::LAST_ID as u64 + 1 == ACTIVE_SETS);

/// Whether messages with that context belong to a collective, and not to the PML.
pub fn uses(context: u64) -> bool {
    context >= OMPI_MESSAGES
}

/// The collectives that use a context, in words.
pub fn describe(context: u64) -> String {
    if let Some(place) = context.checked_sub(ACTIVE_SETS) {
        let segment = if place >> SEGMENT_SHIFT == 0 {
            "heap"
        } else {
            "static data"
        };
        let offset = place & ((1 << SEGMENT_SHIFT) - 1);
        return format!("a collective on an active set, with pSync at {segment}+{offset:#x}");
    }
    match (context - TEAMS) as usize {
        teams::INVALID => "a collective that Open MPI runs".to_owned(),
        teams::WORLD => "a collective of all PEs".to_owned(),
        teams::SHARED => "a collective of SHMEM_TEAM_SHARED".to_owned(),
        id => format!("a collective of team {id:#x}"),
    }
}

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

impl Job {
    fn start_send(&self, context: u64, pe: i32, buffer: Buffer) -> Started {
        let envelope = Envelope {
            context,
            source: self.me as u32,
            tag: 0,
        };
        self.worker.send(
            self.pe(pe).endpoint,
            envelope,
            buffer,
            SendMode::Standard,
            None,
        )
    }

    fn start_receive(&self, context: u64, pe: i32, buffer: Buffer) -> Started {
        let pattern = Pattern::new(context, Some(pe as u32), Some(0));
        self.worker
            .receive(pattern, Some(self.pe(pe).endpoint), buffer, None)
    }

    /// For Open MPI's own collectives.
    pub fn send(&self, from: Block, pe: i32) {
        self.finish(self.start_send(OMPI_MESSAGES, pe, from.into()));
    }

    pub fn receive(&self, into: Block, pe: i32) {
        self.finish(self.start_receive(OMPI_MESSAGES, pe, into.into()));
    }

    /// Only whether `pSync` is given, and where it lies, matters. It is never written.
    pub fn active_set<'a>(&'a self, set: &'a ActiveSet) -> Group<'a> {
        let Some(sync) = set.sync() else {
            return self.group(self.teams.world());
        };
        let (segment, offset) = self.segment_of(sync, 0).unwrap_or_default();
        let place = set.members().binary_search(&(self.me as u32));
        Group {
            job: self,
            members: set.members(),
            first: 0,
            place: place.expect("Open MPI passes only sets of this PE"),
            context: ACTIVE_SETS + ((segment as u64) << SEGMENT_SHIFT) + offset as u64,
        }
    }

    pub fn group<'a>(&'a self, team: &'a Team) -> Group<'a> {
        Group {
            job: self,
            members: team.members(),
            first: 0,
            place: team.place(),
            context: TEAMS + team.id() as u64,
        }
    }
}

/// The PEs of a collective, as one of them sees it. They have places from 0 on, round a ring.
#[derive(Clone, Copy)]
pub struct Group<'a> {
    job: &'a Job,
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
        (self.job).start_send(self.context, self.pe_at(to), block.into())
    }

    /// # Safety
    /// `into` must be writable, and left alone until the receive has finished.
    unsafe fn start_receive(&self, from: usize, into: *mut [u8]) -> Started {
        // SAFETY: as the caller promises.
        let block = unsafe { Block::new(into.cast(), into.len()) };
        (self.job).start_receive(self.context, self.pe_at(from), block.into())
    }

    fn send(&self, to: usize, bytes: &[u8]) {
        // SAFETY: the bytes are borrowed until the send has finished.
        self.job.finish(unsafe { self.start_send(to, bytes) });
    }

    fn receive(&self, from: usize, into: &mut [u8]) {
        // SAFETY: the bytes are borrowed until the receive has finished.
        let started = unsafe { self.start_receive(from, into) };
        self.job.finish_receive(started, into.len());
    }

    fn exchange(&self, (to, bytes): (usize, &[u8]), (from, into): (usize, &mut [u8])) {
        // SAFETY: the bytes are borrowed until the send has finished.
        let sent = unsafe { self.start_send(to, bytes) };
        self.receive(from, into);
        self.job.finish(sent);
    }

    /// Ends the job unless the bytes are symmetric.
    fn check_target(&self, what: &str, target: *mut u8, len: usize) {
        if len > 0 {
            self.job.locate(what, target, len, self.job.me as i32);
        }
    }

    /// Only its own PE reads a source, so one that is not symmetric at all does no harm, and
    /// constants never are.
    fn check_source(&self, what: &str, source: *mut u8, len: usize) {
        if source.is_null() || self.job.segment_of(source.addr(), 0).is_some() {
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
