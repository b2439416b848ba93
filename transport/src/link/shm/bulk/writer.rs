//! Writing a long frame, and learning by which methods.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use rucx_params::CopyMethod::{self, Streaming, String, Vector};

use super::note::{LEAST, NOTE, Note, OVERHEAD, Report, fenced_now, nanos_since};
use crate::datatype::copy_by;
use crate::link::shm::ring::{HEAD, LINE, lines_for};
use crate::types::learner::{Learner, Pick};
use crate::types::statistics::Choice;

/// The lengths from which frames are learnt about apart.
pub(super) const CLASSES: [usize; 5] = [LEAST, 2 << 10, 8 << 10, 24 << 10, 64 << 10];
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
/// Timing shorter frames between trials would cost more than it could gain.
const LEAST_CHECKED: usize = 8 << 10;
/// Each part costs both sides a cache miss, and the reader lags by one. It can start after the first.
const PART: usize = 16 << 10;
const FIRST_PART: usize = PART / 2;
/// For a reader that still has an earlier frame to copy.
const LATER_PART: usize = 4 * PART;

/// A frame that the writer has timed, and whose reader has yet to report.
struct Sample {
    learner: usize,
    nanos: u32,
    len: usize,
    is_on_trial: bool,
}

/// Frames that are learnt about apart.
#[derive(Clone, Copy)]
enum Kind {
    Copied,
    Packed,
    InCell,
}

const KINDS: [&str; 3] = ["copied-frames", "packed-frames", "cell-frames"];

/// How a frame is being written.
struct Writing {
    learner: usize,
    way: [CopyMethod; 2],
    /// If it is timed.
    began: Option<Instant>,
    is_on_trial: bool,
}

impl Writing {
    #[inline(always)]
    fn note(&self, start: usize, len: usize) -> Note {
        let (loads, is_timed) = (self.way[1], self.began.is_some());
        Note {
            start,
            len,
            loads,
            is_timed,
        }
    }
}

/// A frame of at least [`LEAST`] bytes whose payload lies in one block.
pub(in crate::link::shm) struct Copied<'a> {
    header: &'a [u8],
    payload: &'a [u8],
    /// Where the payload starts in the ring's frame.
    at: usize,
    writing: Option<Writing>,
}

impl<'a> Copied<'a> {
    #[inline(always)]
    pub fn new(header: &'a [u8], payload: &'a [u8]) -> Self {
        // Copies are fastest between places that lie alike in their lines. The payload also keeps out of
        // the first line, which the reader is polling.
        let least = (NOTE + header.len()).max(LINE - HEAD);
        let at = least + payload.as_ptr().addr().wrapping_sub(HEAD + least) % LINE;
        Self {
            header,
            payload,
            at,
            writing: None,
        }
    }

    /// The bytes that it takes in the ring.
    #[inline(always)]
    pub fn span(&self) -> usize {
        self.at + self.payload.len()
    }

    /// Whether a reader that waits for it gets it in parts.
    #[inline(always)]
    pub fn has_parts(&self) -> bool {
        self.payload.len() >= FIRST_PART + FIRST_PART / 2
    }

    /// The lines of its first part and of each further one. One that `follows_another` has a busy reader.
    #[inline(always)]
    pub fn part_lines(&self, follows_another: bool) -> [usize; 2] {
        let (len, lines) = (self.payload.len(), lines_for(self.span()));
        if follows_another {
            return [lines.div_ceil(len.div_ceil(LATER_PART).max(1)); 2];
        } else if !self.has_parts() {
            return [lines; 2];
        }
        // The further ones are alike, so that none is left with a few bytes.
        let first = FIRST_PART / LINE;
        [first, (lines - first).div_ceil((len / PART).max(1))]
    }
}

pub(in crate::link::shm) struct BulkWriter {
    /// By kind, and then by class.
    learners: [Learner; KINDS.len() * CLASSES.len()],
    /// The way for all frames, if the parameters or the processor leave no choice.
    fixed: Option<[CopyMethod; 2]>,
    ring_size: usize,
    sample: Option<Sample>,
    /// A trial has found a check in its way, so there are none until it has had its sample.
    is_trial_waiting: bool,
    /// Where a frame is packed, unless it is written by vector stores.
    staging: Vec<u8>,
}

impl BulkWriter {
    pub fn new(method: Option<CopyMethod>, ring_size: usize) -> Self {
        let method = method.or((!cfg!(target_arch = "x86_64")).then_some(Vector));
        Self {
            // In its first lap a ring is in no cache.
            learners: std::array::from_fn(|index| {
                let guess = if index / CLASSES.len() == Kind::Packed as usize {
                    DIRECT
                } else {
                    0
                };
                let lap = ring_size / CLASSES[index % CLASSES.len()];
                Learner::new(WAYS.len(), guess, lap as u64)
            }),
            fixed: method.map(|method| [method; 2]),
            ring_size,
            sample: None,
            is_trial_waiting: false,
            staging: Vec::new(),
        }
    }

    /// Copies one part of a frame into the ring. The parts come in order.
    #[inline]
    pub fn copy(
        &mut self,
        frame: &mut Copied,
        (offset, part): (usize, &mut [u8]),
        is_cell: bool,
        report: &Report,
    ) {
        let Copied {
            header,
            payload,
            at,
            ..
        } = *frame;
        let (len, is_last) = (
            header.len() + payload.len(),
            offset + part.len() == frame.span(),
        );
        let kind = if is_cell { Kind::InCell } else { Kind::Copied };
        let writing = frame
            .writing
            .get_or_insert_with(|| self.begin(kind, len, report));
        let (skipped, done) = (at.saturating_sub(offset), offset.saturating_sub(at));
        let to = &mut part[skipped..];
        copy_by(writing.way[0], &payload[done..][..to.len()], to);
        if offset == 0 {
            part[at - header.len()..at].copy_from_slice(header);
            writing.note(at - header.len(), len).write(part);
        }
        if is_last {
            self.end(writing, len);
        }
    }

    /// Puts the frame that `pack` makes and counts into the [room for it](super::room_for), and returns how much
    /// of that is in use.
    #[inline(always)]
    pub fn pack(
        &mut self,
        room: &mut [u8],
        report: &Report,
        pack: impl FnOnce(&mut [u8]) -> usize,
    ) -> usize {
        let most = room.len() - OVERHEAD;
        let writing = self.begin(Kind::Packed, most, report);
        let (stores, to) = (writing.way[0], &mut room[LINE..][..most]);
        if stores != Vector && self.staging.len() < most {
            self.staging.resize(most, 0);
        }
        let len = pack(match stores {
            Vector => to,
            _ => &mut self.staging[..most],
        });
        if stores != Vector {
            copy_by(stores, &self.staging[..len], &mut to[..len]);
        }
        self.end(&writing, len);
        writing.note(LINE, len).write(room);
        LEAST.max(LINE + len)
    }

    #[inline(always)]
    fn begin(&mut self, kind: Kind, len: usize, report: &Report) -> Writing {
        let class = CLASSES[1..].iter().filter(|&&from| len >= from).count();
        let learner = kind as usize * CLASSES.len() + class;
        let (way, is_timed, is_on_trial) = match self.fixed {
            Some(way) => (way, false, false),
            None => self.pick(learner, len, report),
        };
        let began = is_timed.then(|| {
            report.0.store(0, Relaxed);
            fenced_now()
        });
        Writing {
            learner,
            way,
            began,
            is_on_trial,
        }
    }

    #[inline(always)]
    fn end(&mut self, writing: &Writing, len: usize) {
        if let Some(nanos) = writing.began.map(nanos_since) {
            let learner = writing.learner;
            self.sample = Some(Sample {
                learner,
                nanos,
                len,
                is_on_trial: writing.is_on_trial,
            });
        }
    }

    /// The way for a frame of `len` bytes, whether to time it, and whether it is on trial.
    #[inline(always)]
    fn pick(
        &mut self,
        learner: usize,
        len: usize,
        report: &Report,
    ) -> ([CopyMethod; 2], bool, bool) {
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
        let is_due = match on_trial {
            Some(uses) => {
                self.is_trial_waiting = self
                    .sample
                    .as_ref()
                    .is_some_and(|sample| !sample.is_on_trial);
                uses >= warm_up()
            }
            None => len >= LEAST_CHECKED && learner.wants_check() && !self.is_trial_waiting,
        };
        (
            WAYS[way],
            is_due && self.sample.is_none(),
            on_trial.is_some(),
        )
    }

    #[cold]
    fn collect(&mut self, report: &Report) {
        let theirs = report.0.load(Relaxed);
        if let Some(sample) = self.sample.take_if(|_| theirs != 0) {
            let (learner, nanos) = (
                &mut self.learners[sample.learner],
                sample.nanos as f32 + theirs as f32,
            );
            match sample.is_on_trial {
                true => learner.record(nanos, sample.len),
                false => learner.check(nanos, sample.len),
            }
        }
    }

    pub fn choices(&self) -> impl Iterator<Item = Choice> {
        let learners = self.learners.iter().enumerate();
        learners.filter_map(|(index, learner)| {
            let [stores, loads] = WAYS[learner.learnt()?];
            Some(Choice {
                subject: KINDS[index / CLASSES.len()],
                from_bytes: CLASSES[index % CLASSES.len()],
                way: format!("{stores}/{loads}"),
            })
        })
    }
}
