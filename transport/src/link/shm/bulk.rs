//! Long frames: where in its lines a payload is put, and by which instructions each side copies it.
//!
//! Which are fastest depends on the processor, and on whether the two cores share a cache, which a
//! hypervisor hides and may change at any time. So the writer has both sides time each pair of methods
//! now and then, and keeps the pair with the least sum. Such a frame starts with a [`Note`].

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, fence};
use std::time::Instant;

use rucx_params::CopyMethod::{self, Streaming, String, Vector};

use super::ring::{HEAD, LINE};
use crate::datatype::{copy_by, with_method};
use crate::types::learner::{Learner, Pick};
use crate::types::statistics::Choice;

/// A shorter frame lies in the ring as it is.
pub(super) const LEAST: usize = 512;
/// The most that a note and its padding add to a frame.
pub(super) const OVERHEAD: usize = 2 * LINE;
/// The lengths from which frames are learnt about apart.
const CLASSES: [usize; 3] = [LEAST, 2 << 10, 8 << 10];
/// The writer's method and the reader's. Those that go through the cache come first.
const WAYS: [[CopyMethod; 2]; 6] = [
    [String, Vector],
    [String, String],
    [Vector, Vector],
    [Vector, String],
    [Streaming, Vector],
    [Streaming, String],
];
/// The way for a frame that is packed, before anything is known: straight into the ring.
const DIRECT: usize = 2;
const NOTE: usize = size_of::<u64>();

/// The bytes of the ring that a frame of `len` bytes may take.
#[inline(always)]
pub(super) const fn room_for(len: usize) -> usize {
    if len < LEAST { len } else { len + OVERHEAD }
}

/// What the reader is told ahead of the frame.
struct Note {
    start: usize,
    len: usize,
    loads: CopyMethod,
    is_timed: bool,
}

impl Note {
    /// Returns how much of `room` is in use.
    #[inline(always)]
    fn write(&self, room: &mut [u8]) -> usize {
        let flags = u64::from(self.is_timed) << 1 | u64::from(self.loads == String);
        let word = (self.len as u64) << 32 | (self.start as u64) << 8 | flags;
        room[..NOTE].copy_from_slice(&word.to_ne_bytes());
        LEAST.max(self.start + self.len)
    }

    /// A short frame has none, which is as if it had a blank one.
    #[inline(always)]
    fn read(room: &[u8]) -> Self {
        let word = match room.first_chunk() {
            Some(&word) if room.len() >= LEAST => u64::from_ne_bytes(word),
            _ => (room.len() as u64) << 32,
        };
        Self {
            start: usize::from((word >> 8) as u8),
            len: (word >> 32) as usize,
            loads: if word & 1 == 0 { Vector } else { String },
            is_timed: word & 2 != 0,
        }
    }
}

/// The reader's nanoseconds for the last frame that it was asked to time, or zero until then.
#[repr(transparent)]
pub(super) struct Report(AtomicU32);

/// Lends `take` the frame that lies in `room`.
#[inline(always)]
pub(super) fn read<R>(room: &[u8], report: &Report, take: impl FnOnce(&[u8]) -> R) -> R {
    let note = Note::read(room);
    let start = note.is_timed.then(fenced_now);
    let result = with_method(
        note.loads,
        #[inline(always)]
        || take(&room[note.start..][..note.len]),
    );
    if let Some(start) = start {
        report.0.store(nanos_since(start).max(1), Relaxed);
    }
    result
}

/// A time must include the stores that are still queued, and no earlier ones.
#[cold]
fn fenced_now() -> Instant {
    fence(SeqCst);
    Instant::now()
}

#[cold]
fn nanos_since(start: Instant) -> u32 {
    u32::try_from((fenced_now() - start).as_nanos()).unwrap_or(u32::MAX)
}

/// A frame that the writer has timed, and whose reader has yet to report.
struct Sample {
    learner: usize,
    nanos: u32,
    len: usize,
}

pub(super) struct BulkWriter {
    /// For each class of frames that are copied, and then for each of those that are packed.
    learners: [Learner; 2 * CLASSES.len()],
    /// The way for all frames, if the parameters or the processor leave no choice.
    fixed: Option<[CopyMethod; 2]>,
    ring_size: usize,
    sample: Option<Sample>,
    /// Where a frame is packed, unless it is written by vector stores.
    staging: Vec<u8>,
}

impl BulkWriter {
    pub fn new(method: Option<CopyMethod>, ring_size: usize) -> Self {
        let method = method.or((!cfg!(target_arch = "x86_64")).then_some(Vector));
        Self {
            // In its first lap a ring is in no cache.
            learners: std::array::from_fn(|index| {
                let guess = if index < CLASSES.len() { 0 } else { DIRECT };
                let lap = ring_size / CLASSES[index % CLASSES.len()];
                Learner::new(WAYS.len(), guess, lap as u64)
            }),
            fixed: method.map(|method| [method; 2]),
            ring_size,
            sample: None,
            staging: Vec::new(),
        }
    }

    /// Puts a frame into the [room for it](room_for), and returns how much of that is in use.
    #[inline]
    pub fn copy(&mut self, room: &mut [u8], report: &Report, header: &[u8], from: &[u8]) -> usize {
        // Copies are fastest between places that lie alike in their lines. The payload also keeps out of
        // the first line, which the reader is polling.
        let least = (NOTE + header.len()).max(LINE - HEAD);
        let at = least + from.as_ptr().addr().wrapping_sub(HEAD + least) % LINE;
        let (start, len) = (at - header.len(), header.len() + from.len());
        self.write(room, report, false, start, |_, room, stores| {
            copy_by(stores, from, &mut room[at..start + len]);
            room[start..at].copy_from_slice(header);
            len
        })
    }

    /// As [`Self::copy`], for the bytes that `pack` makes and counts.
    #[inline(always)]
    pub fn pack(
        &mut self,
        room: &mut [u8],
        report: &Report,
        pack: impl FnOnce(&mut [u8]) -> usize,
    ) -> usize {
        let most = room.len() - OVERHEAD;
        self.write(room, report, true, LINE, |staging, room, stores| {
            let to = &mut room[LINE..][..most];
            if stores != Vector && staging.len() < most {
                staging.resize(most, 0);
            }
            let packed = pack(match stores {
                Vector => to,
                _ => &mut staging[..most],
            });
            if stores != Vector {
                copy_by(stores, &staging[..packed], &mut to[..packed]);
            }
            packed
        })
    }

    /// Has `fill` write a frame at `start` by the method that is due, and adds the note.
    #[inline(always)]
    fn write(
        &mut self,
        room: &mut [u8],
        report: &Report,
        is_packed: bool,
        start: usize,
        fill: impl FnOnce(&mut Vec<u8>, &mut [u8], CopyMethod) -> usize,
    ) -> usize {
        let most = room.len() - OVERHEAD;
        let class = CLASSES[1..].iter().filter(|&&from| most >= from).count();
        let learner = usize::from(is_packed) * CLASSES.len() + class;
        let ([stores, loads], is_timed) = match self.fixed {
            Some(way) => (way, false),
            None => self.pick(learner, most, report),
        };
        let began = is_timed.then(fenced_now);
        let len = fill(&mut self.staging, room, stores);
        if let Some(nanos) = began.map(nanos_since) {
            report.0.store(0, Relaxed);
            self.sample = Some(Sample {
                learner,
                nanos,
                len,
            });
        }
        let note = Note {
            start,
            len,
            loads,
            is_timed,
        };
        note.write(room)
    }

    /// The way for a frame of `len` bytes, and whether to time it.
    #[inline(always)]
    fn pick(&mut self, learner: usize, len: usize, report: &Report) -> ([CopyMethod; 2], bool) {
        if self.sample.is_some() {
            self.collect(report);
        }
        let learner = &mut self.learners[learner];
        let Pick { way, on_trial } = learner.pick();
        // Streaming stores leave their lines in no cache, where the other kinds are slow at any distance.
        let warm_up = || match way == 0 && WAYS[learner.best()][0] == Streaming {
            true => (self.ring_size / len) as u32,
            false => 0,
        };
        let is_timed = on_trial.is_some_and(|uses| self.sample.is_none() && uses >= warm_up());
        (WAYS[way], is_timed)
    }

    #[cold]
    fn collect(&mut self, report: &Report) {
        let theirs = report.0.load(Relaxed);
        if let Some(sample) = self.sample.take_if(|_| theirs != 0) {
            self.learners[sample.learner].record(sample.nanos as f32 + theirs as f32, sample.len);
        }
    }

    pub fn choices(&self) -> impl Iterator<Item = Choice> {
        let learners = self.learners.iter().enumerate();
        learners.filter_map(|(index, learner)| {
            let [stores, loads] = WAYS[learner.learnt()?];
            Some(Choice {
                subject: ["copied-frames", "packed-frames"][index / CLASSES.len()],
                from_bytes: CLASSES[index % CLASSES.len()],
                way: format!("{stores}/{loads}"),
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[repr(align(64))]
    struct Lines([u8; 12 << 10]);

    #[test]
    fn frames_arrive_whole_by_every_way_at_every_alignment() {
        let (mut writer, report) = (BulkWriter::new(None, 0), Report(AtomicU32::new(0)));
        let (mut ring, mut random) = (Lines([0; 12 << 10]), fastrand::Rng::with_seed(1));
        let bytes = Vec::from_iter(std::iter::repeat_with(|| random.u8(..)).take(11 << 10));
        for round in 0..2000 {
            let len = CLASSES[round % 3] + random.usize(..1000);
            let frame = &bytes[random.usize(..200)..][..len];
            ring.0.fill(0xee);
            let (room, beyond) = ring.0[HEAD..].split_at_mut(room_for(len));
            let (used, frame) = if round % 2 == 0 {
                let (header, payload) = frame.split_at(random.choice([24, 56]).unwrap());
                (writer.copy(room, &report, header, payload), frame)
            } else {
                // A layout may stop short.
                let frame = &frame[..random.choice([1, len / 2, len]).unwrap()];
                let pack = |to: &mut [u8]| {
                    to[..frame.len()].copy_from_slice(frame);
                    frame.len()
                };
                (writer.pack(room, &report, pack), frame)
            };
            assert!(used >= LEAST && beyond.iter().all(|&byte| byte == 0xee));
            read(&room[..used], &report, |got| assert_eq!(got, frame));
        }
        let learnt = if cfg!(target_arch = "x86_64") { 6 } else { 0 };
        assert_eq!(writer.choices().count(), learnt);
    }
}
