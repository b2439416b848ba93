//! Laps in real segments, whose ends one thread plays in turn.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;

use super::{LINE, Memory, Reader, Writer, lines_for};
use crate::link::shm::segment::{Segment, max_frame};

const SIZES: [usize; 4] = [16 << 10, 56 << 10, 116 << 10, 256 << 10];

struct Ring {
    writer: Writer<Segment>,
    reader: Reader<Segment>,
    file: OwnedFd,
    unread: VecDeque<Vec<u8>>,
    random: fastrand::Rng,
}

impl Ring {
    fn new(size: usize, seed: u64) -> Self {
        let (segment, file) = Segment::create(size).unwrap();
        Self {
            writer: Writer::new(segment),
            reader: Reader::new(Segment::attach(&file).unwrap()),
            file,
            unread: VecDeque::new(),
            random: fastrand::Rng::with_seed(seed),
        }
    }

    fn reserve(&self) -> usize {
        self.writer.memory().lines() / 16
    }

    /// Each line of the payload starts like the head that the reader will look for there a lap later.
    fn push(&mut self, len: usize, reserve: usize) -> bool {
        if !self.writer.has_room(len, reserve) {
            return false;
        }
        let mut frame = vec![self.random.u8(..); len];
        let later = self.writer.position() + self.writer.memory().lines() as u64;
        for (stamp, line) in (later + 1..).zip(frame.chunks_exact_mut(LINE)) {
            *line.last_chunk_mut().unwrap() = (stamp << 32 | 8).to_ne_bytes();
        }
        let fill = |room: &mut [u8]| {
            room[..len].copy_from_slice(&frame);
            len
        };
        let is_pushed = lines_for(len) == 1 && self.writer.push_line(reserve, fill)
            || self.writer.push(len, reserve, |room, _| fill(room));
        self.unread.push_back(frame);
        assert!(is_pushed, "it had room");
        true
    }

    fn pop(&mut self) -> bool {
        let frame = self
            .reader
            .pop(|frame, _| frame.to_vec())
            .map(|popped| popped.result);
        assert_eq!(frame, self.unread.pop_front());
        frame.is_some()
    }

    fn bytes_touched(&self) -> usize {
        let mut bytes = vec![0; rustix::fs::fstat(&self.file).unwrap().st_size as usize];
        assert_eq!(
            rustix::io::pread(&self.file, &mut bytes, 0),
            Ok(bytes.len())
        );
        bytes.iter().rposition(|&byte| byte != 0).unwrap()
    }
}

#[test]
fn frames_arrive_whole_and_in_order_however_the_reader_lags() {
    for seed in 0..400 {
        let size = SIZES[seed as usize % SIZES.len()];
        let (mut ring, mut random) = (Ring::new(size, seed), fastrand::Rng::with_seed(seed));
        let (usual, lag) = (1 << random.u32(4..12), random.usize(1..12));
        for _ in 0..200 {
            for _ in 0..random.usize(..=lag) {
                let longest = if random.u8(..) == 0 {
                    max_frame(size)
                } else {
                    usual
                };
                let reserve = ring.reserve() * usize::from(random.u8(..4) > 0);
                ring.push(random.usize(..=longest), reserve);
            }
            (0..random.usize(..=2 * lag))
                .take_while(|_| ring.pop())
                .count();
        }
    }
}

#[test]
fn a_short_ring_keeps_to_two_pages_while_its_reader_keeps_up() {
    for (size, len) in SIZES[..3]
        .iter()
        .flat_map(|&size| [(size, 32), (size, 1100)])
    {
        let mut ring = Ring::new(size, 0);
        for _ in 0..2000 {
            assert!(ring.push(len, ring.reserve()) && ring.push(len, ring.reserve()));
            while ring.pop() {}
        }
        assert!(ring.bytes_touched() < 8 << 10, "{size} and {len}");
    }
}

#[test]
fn a_reader_that_has_caught_up_leaves_room_for_the_longest_frame_and_a_control_frame() {
    for (size, earlier) in SIZES
        .into_iter()
        .flat_map(|size| (0..300).map(move |earlier| (size, earlier)))
    {
        let mut ring = Ring::new(size, 0);
        for count in 0..earlier {
            assert!(ring.push(count * 37 % (4 * earlier), ring.reserve()) && ring.pop());
        }
        assert!(
            ring.push(max_frame(size), ring.reserve()),
            "{size} after {earlier}"
        );
        while ring.push(32, ring.reserve()) {}
        assert!(ring.push(32, 0), "{size} after {earlier}");
        while ring.pop() {}
    }
}
