//! The ring under loom, which tries every interleaving and every stale read the orderings allow.

use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::sync::atomic::{AtomicU64, Ordering, Ordering::Relaxed};

use super::ring::{HEAD, LINE, Memory, Reader, Word, Writer, lines_for};

const LINES: usize = 4;

struct Cells {
    heads: [AtomicU64; LINES],
    bodies: [UnsafeCell<[u8; LINE - HEAD]>; LINES],
    consumed: AtomicU64,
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
impl Memory for Arc<Cells> {
    type Word = AtomicU64;

    fn lines(&self) -> usize {
        LINES
    }

    unsafe fn head(&self, line: usize) -> &AtomicU64 {
        &self.heads[line]
    }

    fn consumed(&self) -> &AtomicU64 {
        &self.consumed
    }

    unsafe fn write<R>(&self, line: usize, len: usize, fill: impl FnOnce(&mut [u8]) -> R) -> R {
        let mut bytes = vec![0; lines_for(len) * LINE];
        let result = fill(&mut bytes[HEAD..HEAD + len]);
        for (at, content) in (line..).zip(bytes.chunks(LINE)) {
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
}

fn check(frames: Vec<Vec<u8>>) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(move || {
        let cells = Arc::new(Cells {
            heads: std::array::from_fn(|_| AtomicU64::new(0)),
            bodies: std::array::from_fn(|_| UnsafeCell::new([0; LINE - HEAD])),
            consumed: AtomicU64::new(0),
        });
        let (mut writer, mut reader) = (Writer::new(cells.clone()), Reader::new(cells));
        let sent = frames.clone();
        let writing = loom::thread::spawn(move || {
            for frame in sent {
                let fill = |room: &mut [u8]| {
                    room[..frame.len()].copy_from_slice(&frame);
                    frame.len()
                };
                let is_line = lines_for(frame.len()) == 1;
                while !(is_line && writer.push_line(0, fill)
                    || writer.push(frame.len(), 0, |room, _| fill(room)))
                {
                    loom::thread::yield_now();
                }
            }
        });
        for frame in &frames {
            let check = |got: &[u8]| {
                assert_eq!(got, frame);
                true
            };
            while !(reader.pop_lines(1, check).result == 1
                || reader.pop_line(check).is_some()
                || reader.pop(|got, _| check(got)).is_some())
            {
                loom::thread::yield_now();
            }
        }
        writing.join().unwrap();
        assert!(reader.is_empty());
    });
}

#[test]
fn loom_frames_cross_a_filler_whole_and_in_order() {
    check(vec![vec![1; 100], vec![2; 8], vec![3; 100], vec![4; 0]]);
}

#[test]
fn loom_old_payload_never_passes_for_a_stamp() {
    // The first frame plants, in line 1, the head that the reader expects there a lap later.
    let false_head = (2 + LINES as u64) << 32 | 8;
    let planted = false_head.to_ne_bytes().repeat(12);
    check(vec![planted, vec![2; 100], vec![3; 8], vec![4; 8]]);
}
