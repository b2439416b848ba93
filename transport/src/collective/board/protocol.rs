//! One member's use of the board.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use super::format::{Header, INLINE, Memory, PAIR, Place, Status, Word, footprint};
use crate::collective::call::{Routine, Signature};

const ROUTINE_BITS: u32 = 5;

fn label(signature: Signature) -> u64 {
    u64::from(signature.root << ROUTINE_BITS | signature.routine as u32)
}

fn signature(label: u64, len: u64) -> Option<Signature> {
    Some(Signature {
        routine: *Routine::ALL.get(label as usize % (1 << ROUTINE_BITS))?,
        root: label as u32 >> ROUTINE_BITS,
        len: len as usize,
    })
}

/// What a post says of itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Post {
    pub signature: Option<Signature>,
    pub len: usize,
}

/// Why a post cannot be read.
#[derive(Debug, PartialEq, Eq)]
pub enum Unready {
    Absent,
    /// It is of another call or length.
    Different,
}

pub struct Board<M> {
    pub memory: M,
    seat: usize,
    /// The slots of all earlier schedules.
    base: u64,
    released: u64,
    label: u64,
    len: u64,
    /// As in [`Header::Place`].
    core: u16,
    /// By seat, what the member is known to have released, and the least of those.
    known: Box<[u64]>,
    floor: u64,
    /// Bytes of the ring that have been taken or skipped, in all laps.
    head: u64,
    /// The slot and the start of each post in the ring that others may have yet to read.
    live: VecDeque<(u64, u64)>,
    /// The slot, place and length of the post that is open.
    open: (u64, usize, usize),
}

impl<M: Memory> Board<M> {
    pub fn new(memory: M, seat: usize) -> Self {
        assert!(memory.capacity() <= PAIR << u16::BITS);
        let known = (0..memory.seats()).map(|other| if other == seat { u64::MAX } else { 0 });
        Self {
            known: known.collect(),
            memory,
            seat,
            base: 0,
            released: 0,
            label: 0,
            len: 0,
            core: 0,
            floor: 0,
            head: 0,
            live: VecDeque::new(),
            open: (0, 0, 0),
        }
    }

    #[inline(always)]
    pub fn seat(&self) -> usize {
        self.seat
    }

    #[inline(always)]
    pub fn seats(&self) -> usize {
        self.memory.seats()
    }

    #[inline(always)]
    fn own(&self, word: Status) -> &M::Word {
        self.memory.status(self.seat, word)
    }

    #[inline(always)]
    pub fn begin_call(&mut self, number: u64, signature: Signature) {
        (self.label, self.len) = (label(signature), signature.len as u64);
        // As in `end_call`: this store too tells that the call before is over.
        self.own(Status::Call).store(2 * number, Release);
    }

    #[inline(always)]
    pub fn end_call(&self, number: u64) {
        // Pairs with the Acquire load in `progress_of`: whoever sees this also sees the call's posts.
        self.own(Status::Call).store(2 * number + 1, Release);
    }

    /// Slots count from the schedule's first. Its posts keep within `window` bytes of the ring.
    /// Without room, this returns the seat of a member that has yet to make some.
    #[inline(always)]
    pub fn open(&mut self, slot: u32, len: usize, window: usize) -> Result<Place, usize> {
        let slot = self.base + u64::from(slot);
        let needed = (slot + 1).saturating_sub(M::SLOTS as u64);
        if len > INLINE {
            return self.open_in_ring(slot, len, window, needed);
        }
        self.await_release(needed)?;
        self.open = (slot, 0, len);
        Ok(Place::Header(slot as usize % M::SLOTS))
    }

    #[inline(always)]
    fn open_in_ring(
        &mut self,
        slot: u64,
        len: usize,
        window: usize,
        needed: u64,
    ) -> Result<Place, usize> {
        let (capacity, taken) = (self.memory.capacity() as u64, footprint(len) as u64);
        assert!(taken <= capacity, "a post is longer than the board");
        let start = match (self.head & (capacity - 1)) + taken > (window as u64).min(capacity) {
            true => (self.head + capacity - 1) & !(capacity - 1),
            false => self.head,
        };
        let is_in_the_way =
            |&&(old, at): &&(u64, u64)| old < needed || at + capacity < start + taken;
        let in_the_way = self.live.iter().take_while(is_in_the_way);
        let (count, needed) = in_the_way.fold((0, needed), |(count, needed), &(old, _)| {
            (count + 1, needed.max(old + 1))
        });
        self.await_release(needed)?;
        (0..count).for_each(|_| _ = self.live.pop_front());
        self.live.push_back((slot, start));
        self.head = start + taken;
        let offset = (start & (capacity - 1)) as usize;
        self.open = (slot, offset, len);
        Ok(Place::Ring(offset))
    }

    #[inline(always)]
    fn await_release(&mut self, needed: u64) -> Result<(), usize> {
        match self.floor >= needed {
            true => Ok(()),
            false => self.look_for_release(needed),
        }
    }

    #[inline(never)]
    fn look_for_release(&mut self, needed: u64) -> Result<(), usize> {
        for (seat, known) in self
            .known
            .iter_mut()
            .enumerate()
            .filter(|(_, known)| **known < needed)
        {
            // Pairs with the Release store in `release`: its reads come before the next writes here.
            *known = self.memory.status(seat, Status::Released).load(Acquire);
            if *known < needed {
                return Err(seat);
            }
        }
        self.floor = self.known.iter().copied().fold(u64::MAX, u64::min);
        Ok(())
    }

    /// Publishes the open post, whose bytes have been written.
    #[inline(always)]
    pub fn publish(&mut self) {
        let (slot, offset, len) = self.open;
        let header = |word| {
            self.memory
                .header(self.seat, slot as usize % M::SLOTS, word)
        };
        header(Header::Label).store(self.label | (len as u64) << 32, Relaxed);
        header(Header::Len).store(self.len, Relaxed);
        header(Header::Place).store(
            (offset / PAIR) as u64
                | u64::from(self.core) << 16
                | slot.saturating_sub(self.released) << 32,
            Relaxed,
        );
        // Pairs with the Acquire load in `has_posted`.
        header(Header::Stamp).store(slot + 1, Release);
    }

    #[inline(always)]
    pub fn has_posted(&self, seat: usize, slot: u32) -> bool {
        let slot = self.base + u64::from(slot);
        // Pairs with the Release store in `publish`: whoever sees the stamp also sees the post, and comes after
        // the writer's reads of all that it had released.
        (self
            .memory
            .header(seat, slot as usize % M::SLOTS, Header::Stamp))
        .load(Acquire)
            == slot + 1
    }

    /// Has this member's posts show the core that it shares.
    #[inline(always)]
    pub fn note_core(&mut self, core: usize) {
        self.core = (core as u16).wrapping_add(1);
    }

    /// Whether a member that has yet to post in the schedule's first slot may need this one's core for that. It is
    /// only a hint, from the post that had the header before.
    #[inline(always)]
    pub fn may_want_core(&self, seat: usize) -> bool {
        let place = self.memory.header(seat, self.first_header(), Header::Place);
        !self.has_posted(seat, 0) && [0, self.core].contains(&((place.load(Relaxed) >> 16) as u16))
    }

    /// That of the schedule's first slot.
    #[inline(always)]
    pub fn first_header(&self) -> usize {
        self.base as usize % M::SLOTS
    }

    /// Where a member's post of `len` bytes lies. It stays there until this member releases the slot.
    #[inline(always)]
    pub fn read(&mut self, seat: usize, slot: u32, len: usize) -> Result<Place, Unready> {
        if !self.has_posted(seat, slot) {
            return Err(Unready::Absent);
        }
        let slot = self.base + u64::from(slot);
        let header = |word| {
            self.memory
                .header(seat, slot as usize % M::SLOTS, word)
                .load(Relaxed)
        };
        if header(Header::Label) != self.label | (len as u64) << 32
            || header(Header::Len) != self.len
        {
            return Err(Unready::Different);
        }
        let place = header(Header::Place);
        self.known[seat] = self.known[seat].max(slot.saturating_sub(place >> 32));
        Ok(match len <= INLINE {
            true => Place::Header(slot as usize % M::SLOTS),
            false => Place::Ring(usize::from(place as u16) * PAIR),
        })
    }

    /// This member reads none of the schedule's first `slots` any more.
    #[inline(always)]
    pub fn release(&mut self, slots: u32) {
        self.released = self.base + u64::from(slots);
        // Pairs with the Acquire load in `look_for_release`.
        self.own(Status::Released).store(self.released, Release);
    }

    #[inline(always)]
    pub fn end_schedule(&mut self, slots: u32) {
        self.release(slots);
        self.base = self.released;
        self.wake_sleepers();
    }

    /// For a member that has posted or released all that it can for now. A sleeper that was woken for each post
    /// would take the writer's core each time.
    ///
    /// No full fence precedes this look, so once in a long while both sides miss, and the sleeper takes its
    /// short sleep to the end.
    #[inline(always)]
    pub fn wake_sleepers(&self) {
        if self.own(Status::Sleepers).load(Relaxed) != 0 {
            self.wake_all();
        }
    }

    #[cold]
    #[inline(never)]
    fn wake_all(&self) {
        let sleepers = self.own(Status::Sleepers).take();
        let seats = (0..self.memory.seats()).filter(|seat| sleepers >> (seat % 64) & 1 != 0);
        seats.for_each(|seat| self.memory.wake(seat));
    }

    /// Has that member wake this one after its next posts or releases. The caller must then look once more.
    pub fn sleep_on(&self, seat: usize) {
        (self.memory.status(seat, Status::Sleepers)).fetch_or(1 << (self.seat % 64), SeqCst);
        M::Word::fence(SeqCst);
    }

    /// Whether a member that has kept a post from opening has moved since.
    #[inline(always)]
    pub fn has_released_more(&self, seat: usize) -> bool {
        self.memory.status(seat, Status::Released).load(Relaxed) > self.known[seat]
    }

    /// How a member stands to a call: `Less` before it, `Equal` in it and `Greater` after it.
    pub fn progress_of(&self, seat: usize, number: u64) -> std::cmp::Ordering {
        // Pairs with the Release store in `end_call`.
        (self.memory.status(seat, Status::Call).load(Acquire)).cmp(&(2 * number))
    }

    /// Shows the others which call this member is in.
    pub fn describe(&self, number: u64) {
        self.own(Status::Described).store(0, Relaxed);
        // Pairs with the Acquire fence in `description_of`: whoever sees a new word sees the 0, or what follows it.
        M::Word::fence(Release);
        self.own(Status::Label).store(self.label, Relaxed);
        self.own(Status::Len).store(self.len, Relaxed);
        self.own(Status::Described).store(number, Release);
    }

    /// What a member has shown of its call with that number.
    pub fn description_of(&self, seat: usize, number: u64) -> Option<Signature> {
        let word = |word, order| self.memory.status(seat, word).load(order);
        let is_described = word(Status::Described, Acquire) == number;
        let described = signature(word(Status::Label, Relaxed), word(Status::Len, Relaxed));
        M::Word::fence(Acquire);
        described.filter(|_| is_described && word(Status::Described, Relaxed) == number)
    }

    /// A member's post in a slot that this one has not released.
    pub fn post_of(&self, seat: usize, slot: u32) -> Option<Post> {
        self.has_posted(seat, slot).then(|| {
            let index = (self.base + u64::from(slot)) as usize % M::SLOTS;
            let [label, len] = [Header::Label, Header::Len]
                .map(|word| self.memory.header(seat, index, word).load(Relaxed));
            Post {
                signature: signature(label, len),
                len: (label >> 32) as usize,
            }
        })
    }
}
