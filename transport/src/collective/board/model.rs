//! The board under loom, which tries every interleaving and every stale read the orderings allow.

use std::ops::Range;

use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::sync::atomic::{AtomicU64, Ordering, fence};
use loom::thread::yield_now;

use super::format::{Header, INLINE, Memory, PAIR, Place, Status, Word};
use super::protocol::{Board, Unready};
use crate::collective::call::{Routine, Signature};

const SLOTS: usize = 2;
/// The ring holds two such posts.
const HALF: usize = (INLINE + PAIR).next_power_of_two();
const CAPACITY: usize = 2 * HALF;

#[derive(Default)]
struct Seat {
    status: [AtomicU64; Status::Socket as usize + 1],
    headers: [[AtomicU64; 4]; SLOTS],
    /// A number stands for the bytes behind each header, and then for each pair of lines in the ring.
    contents: [UnsafeCell<usize>; SLOTS + CAPACITY / PAIR],
}

type Model = Arc<Vec<Seat>>;

impl Word for AtomicU64 {
    fn load(&self, order: Ordering) -> u64 {
        AtomicU64::load(self, order)
    }

    fn store(&self, value: u64, order: Ordering) {
        AtomicU64::store(self, value, order);
    }

    fn fetch_or(&self, bits: u64, order: Ordering) {
        AtomicU64::fetch_or(self, bits, order);
    }

    fn take(&self) -> u64 {
        self.swap(0, Ordering::Relaxed)
    }

    fn fence(order: Ordering) {
        fence(order);
    }
}

impl Memory for Model {
    type Word = AtomicU64;

    const SLOTS: usize = SLOTS;

    fn seats(&self) -> usize {
        self.len()
    }

    fn capacity(&self) -> usize {
        CAPACITY
    }

    fn status(&self, seat: usize, word: Status) -> &AtomicU64 {
        &self[seat].status[word as usize]
    }

    fn header(&self, seat: usize, index: usize, word: Header) -> &AtomicU64 {
        &self[seat].headers[index][word as usize]
    }

    fn wake(&self, _: usize) {}
}

fn signature(routine: Routine, root: u32, len: usize) -> Signature {
    Signature { routine, root, len }
}

/// Runs a member on each seat. All are in the same first call.
fn check(seats: usize, member: impl Fn(&mut Board<Model>) + Copy + Send + Sync + 'static) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(move || {
        let memory: Model = Arc::new((0..seats).map(|_| Seat::default()).collect());
        let start = |seat| {
            let mut board = Board::new(memory.clone(), seat);
            move || {
                board.begin_call(1, signature(Routine::Broadcast, 1, 10));
                member(&mut board);
            }
        };
        let others = Vec::from_iter((1..seats).map(|seat| loom::thread::spawn(start(seat))));
        start(0)();
        others.into_iter().for_each(|other| other.join().unwrap());
    });
}

fn contents(place: Place, len: usize) -> Range<usize> {
    match place {
        Place::Header(index) => index..index + 1,
        Place::Ring(offset) => SLOTS + offset / PAIR..SLOTS + (offset + len).div_ceil(PAIR),
    }
}

fn try_post(board: &mut Board<Model>, len: usize, value: usize) -> Result<(), usize> {
    let place = board.open(0, len, CAPACITY)?;
    for cell in &board.memory[board.seat()].contents[contents(place, len)] {
        // SAFETY: loom fails the test if this access races with another.
        cell.with_mut(|cell| unsafe { *cell = value });
    }
    board.publish();
    Ok(())
}

fn read(board: &mut Board<Model>, seat: usize, len: usize, value: usize) {
    let place = loop {
        match board.read(seat, 0, len) {
            Err(Unready::Absent) => yield_now(),
            found => break found.unwrap(),
        }
    };
    for cell in &board.memory[seat].contents[contents(place, len)] {
        // SAFETY: loom fails the test if this access races with another.
        assert_eq!(cell.with(|cell| unsafe { *cell }), value);
    }
}

/// The reader posts nothing, so only its status tells of its releases.
fn check_one_way(lens: &'static [usize]) {
    check(2, move |board| {
        for (value, &len) in (1..).zip(lens) {
            match board.seat() {
                0 => read(board, 1, len, value),
                _ => {
                    while try_post(board, len, value).is_err() {
                        yield_now();
                    }
                }
            }
            board.end_schedule(1);
        }
    });
}

#[test]
fn loom_a_header_is_used_again_only_after_its_release() {
    check_one_way(&[INLINE, 0, 8]);
}

#[test]
fn loom_the_ring_is_used_again_only_after_its_release() {
    check_one_way(&[CAPACITY, INLINE + 1, HALF]);
}

#[test]
fn loom_a_post_that_skips_the_end_of_the_ring_waits_for_its_start() {
    check_one_way(&[HALF, HALF + 1, 8]);
}

#[test]
fn loom_members_that_read_each_other_learn_of_releases_from_the_headers() {
    for len in [8, HALF] {
        check(2, move |board| {
            for value in 1..=SLOTS + 1 {
                // A look at the other's status could be stale, and would then find no room.
                try_post(board, len, value).unwrap();
                read(board, 1 - board.seat(), len, value);
                board.end_schedule(1);
            }
        });
    }
}

#[test]
fn loom_a_post_of_another_call_or_length_is_never_read() {
    check(2, |board| {
        if board.seat() == 1 {
            return try_post(board, 8, 1).unwrap();
        }
        assert!(board.read(1, 0, 9).is_err());
        for other in [
            signature(Routine::Reduce, 1, 10),
            signature(Routine::Broadcast, 0, 10),
            signature(Routine::Broadcast, 1, 11),
        ] {
            board.begin_call(1, other);
            assert!(board.read(1, 0, 8).is_err());
        }
        if let Some(post) = board.post_of(1, 0) {
            assert_eq!(
                (post.signature, post.len),
                (Some(signature(Routine::Broadcast, 1, 10)), 8)
            );
        }
    });
}

#[test]
fn loom_a_description_is_never_torn() {
    let calls = [
        (1, signature(Routine::Gather, 2, 20)),
        (2, signature(Routine::Scatter, 3, 30)),
    ];
    for (number, expected) in calls {
        check(2, move |board| {
            if board.seat() == 1 {
                let seen = board.description_of(0, number);
                return assert!(seen.is_none_or(|seen| seen == expected), "{seen:?}");
            }
            for (number, signature) in calls {
                board.begin_call(number, signature);
                board.describe(number);
                assert_eq!(board.description_of(0, number), Some(signature));
            }
        });
    }
}

#[test]
fn loom_whoever_sees_that_a_call_is_over_sees_its_posts() {
    check(2, |board| {
        if board.seat() == 0 {
            try_post(board, 8, 1).unwrap();
            board.end_schedule(1);
            board.end_call(1);
            board.begin_call(2, signature(Routine::Barrier, 0, 0));
        } else if board.progress_of(0, 1).is_gt() {
            assert!(board.has_posted(0, 0));
        }
    });
}
