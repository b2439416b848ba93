//! The ring under loom, which tries every interleaving and every stale read the orderings allow.

use std::ops::Range;

use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::sync::atomic::{AtomicU64, Ordering, Ordering::Relaxed};

use super::format::{Cell, HEAD, LINE, Memory, Word, lines_for};
use super::{Reader, Writer};

const LINES: usize = 4;

struct Model {
    heads: Vec<AtomicU64>,
    bodies: Vec<UnsafeCell<[u8; LINE - HEAD]>>,
    consumed: AtomicU64,
    /// The lines of the one cell.
    cell: [UnsafeCell<[u8; LINE]>; LINES],
}

impl Word for AtomicU64 {
    fn load(&self, order: Ordering) -> u64 {
        AtomicU64::load(self, order)
    }

    fn store(&self, value: u64, order: Ordering) {
        AtomicU64::store(self, value, order);
    }
}

/// Payload that runs over a line's first word goes through that word's atomic, as it overwrites
/// the same bytes in real memory.
impl Memory for Arc<Model> {
    type Word = AtomicU64;

    fn lines(&self) -> usize {
        self.heads.len()
    }

    fn first_lap(&self) -> usize {
        LINES
    }

    unsafe fn head(&self, line: usize) -> &AtomicU64 {
        &self.heads[line]
    }

    fn consumed(&self) -> &AtomicU64 {
        &self.consumed
    }

    unsafe fn write<R>(
        &self,
        line: usize,
        part: Range<usize>,
        fill: impl FnOnce(&mut [u8]) -> R,
    ) -> R {
        let mut bytes = vec![0; lines_for(part.end) * LINE];
        let result = fill(&mut bytes[HEAD..][part.clone()]);
        for (at, content) in (line..)
            .zip(bytes.chunks(LINE))
            .skip((HEAD + part.start) / LINE)
        {
            if at > line {
                self.heads[at].store(u64::from_ne_bytes(*content.first_chunk().unwrap()), Relaxed);
            }
            // SAFETY: loom fails the test if this access races with another.
            self.bodies[at].with_mut(|body| unsafe { (*body).copy_from_slice(&content[HEAD..]) });
        }
        result
    }

    unsafe fn read<R>(&self, line: usize, len: usize, take: impl FnOnce(&[u8]) -> R) -> R {
        let mut bytes = Vec::new();
        for at in line..line + lines_for(len) {
            bytes.extend(self.heads[at].load(Relaxed).to_ne_bytes());
            // SAFETY: loom fails the test if this access races with another.
            bytes.extend(self.bodies[at].with(|body| unsafe { *body }));
        }
        take(&bytes[HEAD..HEAD + len])
    }

    unsafe fn write_cell(&self, _: Cell, part: Range<usize>, fill: impl FnOnce(&mut [u8])) {
        let mut bytes = vec![0; lines_for(part.end) * LINE];
        fill(&mut bytes[HEAD..][part.clone()]);
        for (line, content) in self
            .cell
            .iter()
            .zip(bytes.chunks(LINE))
            .skip((HEAD + part.start) / LINE)
        {
            // SAFETY: loom fails the test if this access races with another.
            line.with_mut(|line| unsafe { (*line).copy_from_slice(content) });
        }
    }

    unsafe fn read_cell<R>(&self, _: Cell, len: usize, take: impl FnOnce(&[u8]) -> R) -> R {
        // SAFETY: loom fails the test if this access races with another.
        let read = |line: &UnsafeCell<_>| line.with(|line| unsafe { *line });
        take(&Vec::from_iter(self.cell[..lines_for(len)].iter().flat_map(read))[HEAD..HEAD + len])
    }

    /// The reader would go on to write it.
    fn keep(&self, _: Cell, _: usize) {
        self.cell.iter().for_each(|line| line.with_mut(|_| {}));
    }
}

fn check(frames: Vec<Vec<u8>>, in_parts: bool) {
    check_ring_of(LINES, frames, in_parts);
}

fn check_ring_of(lines: usize, frames: Vec<Vec<u8>>, in_parts: bool) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(move || {
        let memory = Arc::new(Model {
            heads: (0..lines).map(|_| AtomicU64::new(0)).collect(),
            bodies: (0..lines)
                .map(|_| UnsafeCell::new([0; LINE - HEAD]))
                .collect(),
            consumed: AtomicU64::new(0),
            cell: std::array::from_fn(|_| UnsafeCell::new([0; LINE])),
        });
        let (mut writer, mut reader) = (Writer::new(memory.clone()), Reader::new(memory));
        let sent = frames.clone();
        let writing = loom::thread::spawn(move || {
            let mut cell = Some(Cell::Own);
            for frame in sent {
                let fill = |room: &mut [u8]| {
                    room[..frame.len()].copy_from_slice(&frame);
                    frame.len()
                };
                let is_line = lines_for(frame.len()) == 1;
                let fill_part = |offset: usize, part: &mut [u8], _, _: &_| {
                    part.copy_from_slice(&frame[offset..][..part.len()])
                };
                while !(is_line && writer.push_line(0, fill)
                    || match in_parts {
                        true => writer.push_in_parts(
                            (frame.len(), 0),
                            [1, 1],
                            |_| cell.take(),
                            fill_part,
                        ),
                        false => writer.push(frame.len(), 0, |room, _| fill(room)),
                    })
                {
                    loom::thread::yield_now();
                }
            }
        });
        for (index, frame) in frames.iter().enumerate() {
            let check = |got: &[u8]| {
                assert_eq!(got, frame);
                true
            };
            // Trying both short ways on each frame would only multiply the interleavings.
            while !(match index % 2 {
                0 => reader.pop_line(check).is_some(),
                _ => {
                    reader
                        .pop_short(1, if in_parts { 101 } else { 0 }, check)
                        .result
                        == 1
                }
            } || reader.pop(|got, _| check(got)).is_some())
            {
                if in_parts && reader.has_new_part() {
                    let look = |start: &[u8]| {
                        assert!(frame.starts_with(start));
                        start.len()
                    };
                    if reader.look_at_parts(look) == Some(frame.len()) {
                        reader.pass(());
                        break;
                    }
                }
                loom::thread::yield_now();
            }
        }
        writing.join().unwrap();
        assert!(reader.is_empty());
    });
}

#[test]
fn loom_frames_cross_a_filler_whole_and_in_order() {
    check(
        vec![vec![1; 100], vec![2; 8], vec![3; 100], vec![4; 0]],
        false,
    );
}

#[test]
fn loom_parts_in_a_cell_and_in_the_ring_are_seen_whole_while_the_next_is_written() {
    check(vec![Vec::from_iter(0..150), Vec::from_iter(100..200)], true);
}

#[test]
fn loom_old_payload_never_passes_for_a_stamp() {
    // The first frame plants, in line 1, the head that the reader expects there a lap later.
    let false_head = (2 + LINES as u64) << 32 | 8;
    let planted = false_head.to_ne_bytes().repeat(12);
    check(vec![planted, vec![2; 100], vec![3; 8], vec![4; 8]], false);
}

#[test]
fn loom_a_writer_that_has_turned_back_skips_over_its_reader() {
    let lens = [8, 8, 8, 8, 100];
    check_ring_of(
        2 * LINES,
        (1..).zip(lens).map(|(byte, len)| vec![byte; len]).collect(),
        false,
    );
}
