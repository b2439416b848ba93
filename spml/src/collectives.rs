//! Barriers, collects and all-to-all exchanges. The host builds the other collectives on MPI.
//!
//! A barrier disseminates: in round `r` each member signals the one `2^r` places after it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rucx::raw::{
    Atomic, AtomicOp, Block, Buffer, Envelope, Pattern, SendMode, Started, Width, Window,
};
use rucx_host::shmem::ActiveSet;

use crate::access::Completion;
use crate::job::Job;
use crate::memory::heap;

/// The PML's contexts have 32 bits, so these meet none of them.
const HOST_MESSAGES: u64 = 1 << 63;
const BARRIERS: u64 = HOST_MESSAGES + 1;
/// Plus the place of a `pSync`, which tells apart collectives that threads run at the same time.
const ACTIVE_SETS: u64 = 3 << 62;
/// Two lines, since processors fetch lines in pairs.
const FLAG_SPACING: usize = 128;
const _: () = assert!(FLAG_SPACING * u32::BITS as usize <= heap::RESERVED);

fn distances(count: usize) -> impl Iterator<Item = usize> {
    (0..usize::BITS)
        .map(|round| 1 << round)
        .take_while(move |&distance| distance < count)
}

/// The barrier of all PEs where all map each other's heaps: a signal is one store.
pub struct FlagBarrier {
    /// For each round, the flag to raise and the flag to await. Each holds a barrier's number.
    rounds: Box<[[*mut u8; 2]]>,
    number: AtomicU64,
}

impl FlagBarrier {
    /// The flags lie at `offset` in each heap, which must outlive the barrier.
    pub fn new(heaps: &[Window], me: usize, offset: usize) -> Self {
        let flags = distances(heaps.len()).enumerate().map(|(round, distance)| {
            [(me + distance) % heaps.len(), me].map(|pe| {
                let flag = heaps[pe].locate(offset + round * FLAG_SPACING, size_of::<u64>());
                flag.expect("each heap has room for the flags")
            })
        });
        Self {
            rounds: flags.collect(),
            number: AtomicU64::new(0),
        }
    }

    fn pass(&self, job: &Job) {
        let number = self.number.load(Relaxed) + 1;
        self.number.store(number, Relaxed);
        for flags in &self.rounds {
            // SAFETY: the flags are aligned words of the heaps, which only this barrier touches.
            let [theirs, ours] = flags.map(|flag| unsafe { AtomicU64::from_ptr(flag.cast()) });
            // Pairs with the Acquire load below, on the PE that owns the flag.
            theirs.store(number, Release);
            job.block_until(|| ours.load(Acquire) >= number);
        }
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

    /// For the host's own collectives.
    pub fn send(&self, from: Block, pe: i32) {
        self.finish(self.start_send(HOST_MESSAGES, pe, from.into()));
    }

    pub fn receive(&self, into: Block, pe: i32) {
        self.finish(self.start_receive(HOST_MESSAGES, pe, into.into()));
    }

    fn place_in(&self, set: &ActiveSet) -> usize {
        set.members()
            .binary_search(&(self.me as u32))
            .expect("the host passes only sets of this PE")
    }

    fn context_of(&self, set: &ActiveSet) -> u64 {
        set.sync().map_or(BARRIERS, |sync| {
            let (segment, offset) = self.segment_of(sync, 0).unwrap_or_default();
            ACTIVE_SETS + ((segment as u64) << 56) + offset as u64
        })
    }

    /// The host has called quiet where the standard asks for it. `pSync` is never written.
    pub fn barrier(&self, set: &ActiveSet) {
        if let (None, Some(flags)) = (set.sync(), &self.flag_barrier) {
            return flags.pass(self);
        }
        let context = self.context_of(set);
        let (members, place) = (set.members(), self.place_in(set));
        let member = |steps: usize| members[(place + steps) % members.len()] as i32;
        for distance in distances(members.len()) {
            let sent = self.start_send(context, member(distance), Buffer::empty());
            self.finish(self.start_receive(
                context,
                member(members.len() - distance),
                Buffer::empty(),
            ));
            self.finish(sent);
        }
    }

    /// Completes `whole`, of which member `i` has the bytes from `bounds[i]` to `bounds[i + 1]`. In
    /// each round a member doubles the run of parts that it has, which begins with its own.
    ///
    /// # Safety
    /// `whole` must be writable up to the last bound.
    unsafe fn share_parts(&self, set: &ActiveSet, whole: *mut u8, bounds: &[usize]) {
        let (members, place, context) = (set.members(), self.place_in(set), self.context_of(set));
        let count = members.len();
        let run = |first: usize, parts: usize| {
            let end = first + parts;
            let ranges = [first..end.min(count), 0..end.saturating_sub(count)];
            let bytes = ranges.map(|parts| bounds[parts.start]..bounds[parts.end]);
            bytes
                .into_iter()
                .filter(|bytes| !bytes.is_empty())
                .map(|bytes| {
                    // SAFETY: as the caller promises; a round's two runs do not overlap.
                    Buffer::from(unsafe { Block::new(whole.add(bytes.start), bytes.len()) })
                })
        };
        for distance in distances(count) {
            let parts = distance.min(count - distance);
            let (from, to) = (
                (place + distance) % count,
                (place + count - distance) % count,
            );
            let receives = run(from, parts)
                .map(|into| self.start_receive(context, members[from] as i32, into));
            let sends =
                run(place, parts).map(|bytes| self.start_send(context, members[to] as i32, bytes));
            let started: Vec<_> = receives.chain(sends).collect();
            started.into_iter().for_each(|started| self.finish(started));
        }
    }

    /// Joins each member's `len` bytes in `target`. With `is_fixed`, all have the same `len`. The
    /// host's own way without MPI takes a fence for a quiet, and can return too soon.
    ///
    /// # Safety
    /// `source` must be readable for `len` bytes.
    pub unsafe fn collect(
        &self,
        set: &ActiveSet,
        [target, source]: [*mut u8; 2],
        len: usize,
        is_fixed: bool,
    ) {
        let (count, place) = (set.members().len(), self.place_in(set));
        let mut lens = vec![len; count];
        if !is_fixed {
            let bounds: Vec<_> = (0..=count)
                .map(|index| index * size_of::<usize>())
                .collect();
            // SAFETY: those are the bounds of the elements.
            unsafe { self.share_parts(set, lens.as_mut_ptr().cast(), &bounds) };
        }
        let mut bounds = vec![0usize];
        for len in lens {
            bounds.push(len.saturating_add(bounds[bounds.len() - 1]));
        }
        if bounds[count] > 0 {
            self.locate("a collect", target, bounds[count], self.me as i32);
            // SAFETY: the target has just been checked, and the caller promises the source.
            unsafe {
                std::ptr::copy(source, target.add(bounds[place]), len);
                self.share_parts(set, target, &bounds);
            }
        }
    }

    /// Each member gets `count` elements of `width` bytes from each. Strides count elements.
    ///
    /// # Safety
    /// `source` must be readable for that many elements for each member.
    pub unsafe fn all_to_all(
        &self,
        set: &ActiveSet,
        [target, source]: [*mut u8; 2],
        strides: [isize; 2],
        count: usize,
        width: usize,
    ) {
        let (members, place) = (set.members(), self.place_in(set));
        let (pieces, len) = if strides == [1, 1] {
            (1, count * width)
        } else {
            (count, width)
        };
        let element = |base: *mut u8, stride: isize, index: usize| {
            base.wrapping_offset(stride * (index * width) as isize)
        };
        // Each starts with another member, so that they do not all write to one at a time.
        for other in (0..members.len()).map(|steps| (place + steps) % members.len()) {
            for piece in 0..pieces {
                let to = element(target, strides[0], place * count + piece);
                let from = element(source, strides[1], other * count + piece);
                // SAFETY: as the caller promises; the quiet below completes the put.
                unsafe { self.put(to, len, from, members[other] as i32, Completion::Deferred) };
            }
        }
        self.quiet();
        self.barrier(set);
    }

    /// Gives each PE its block of `source`, and then adds one to its `counter`.
    ///
    /// # Safety
    /// `source` must hold `len` bytes for each PE.
    pub unsafe fn put_to_all(
        &self,
        target: *mut u8,
        source: *mut u8,
        len: usize,
        counter: *mut u8,
    ) {
        let pes = || (0..self.pes.len()).map(|steps| (self.me + steps) % self.pes.len());
        let to = target.wrapping_add(self.me * len);
        // SAFETY: as the caller promises; each put is over when its call returns.
        pes().for_each(|pe| unsafe {
            self.put(to, len, source.add(pe * len), pe as i32, Completion::Local)
        });
        self.fence();
        let increment = Atomic {
            op: AtomicOp::Add,
            width: Width::Bits64,
            operand: 1,
            expected: 0,
        };
        // SAFETY: nothing is fetched.
        pes().for_each(|pe| unsafe { self.atomic(counter, increment, None, pe as i32) });
    }
}
