//! Long frames: where in its lines a payload is put, and by which instructions each side copies it.
//!
//! Which are fastest depends on the processor, and on whether the two cores share a cache, which a
//! hypervisor hides and may change at any time. So the writer has both sides time each pair of methods
//! now and then, and keeps the pair with the least sum. Such a frame starts with a [`Note`].

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, fence};
use std::time::Instant;

use rucx_params::CopyMethod::{self, Streaming, String, Vector};

use super::ring::{HEAD, LINE, Memory, Reader, lines_for};
use crate::datatype::{Destination, copy_by, with_method};
use crate::link::{FRAME_HEAD, Flow, Inbox, Lane};
use crate::types::endpoint::Endpoint;
use crate::types::learner::{Learner, Pick};
use crate::types::statistics::Choice;

/// A shorter frame lies in the ring as it is.
pub(super) const LEAST: usize = 512;
/// The most that a note and its padding add to a frame.
pub(super) const OVERHEAD: usize = 2 * LINE;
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
/// Each part costs both sides a cache miss, and the reader lags by one. It can start after the first.
const PART: usize = 16 << 10;
const FIRST_PART: usize = PART / 2;
/// The time of a few parts. A writer that takes longer has been interrupted.
const LOOKS_FOR_PART: usize = 1000;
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
    #[inline(always)]
    fn write(&self, room: &mut [u8]) {
        let flags = u64::from(self.is_timed) << 1 | u64::from(self.loads == String);
        let word = (self.len as u64) << 32 | (self.start as u64) << 8 | flags;
        room[..NOTE].copy_from_slice(&word.to_ne_bytes());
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

/// What a reader has done with the parts of the next frame.
#[derive(Default)]
pub(super) struct BulkReader {
    /// How much of the frame has been taken, if its payload is being received in place.
    placed: Option<usize>,
    /// Zero unless it is timed.
    nanos: u32,
    last_len: usize,
}

impl BulkReader {
    /// The length of the last frame that was delivered, once.
    #[inline(always)]
    pub fn take_last_len(&mut self) -> usize {
        std::mem::take(&mut self.last_len)
    }

    /// Delivers the frame that lies in `room`.
    #[inline(always)]
    pub fn deliver(
        &mut self,
        room: &[u8],
        report: &Report,
        inbox: &mut impl Inbox,
        (from, lane): (Endpoint, Lane),
    ) -> Flow {
        let note = Note::read(room);
        let frame = &room[note.start..][..note.len];
        self.last_len = note.len;
        let flow = self.as_noted(
            &note,
            #[inline(always)]
            |this| match this.placed {
                None => inbox.frame(from, lane, frame),
                Some(_) => this.place_rest(frame, inbox, (from, lane)),
            },
        );
        self.let_go(report);
        flow
    }

    /// Takes the parts of an unfinished frame as they come, if its payload has a destination. With a result
    /// the inbox has taken the frame, which need only be [let go](Self::let_go).
    #[inline(always)]
    pub fn take_parts(
        &mut self,
        reader: &mut Reader<impl Memory>,
        inbox: &mut impl Inbox,
        (from, lane): (Endpoint, Lane),
    ) -> Option<Flow> {
        let (note, head) = reader.look_at_parts(|room| {
            let note = Note::read(room);
            let head: [u8; FRAME_HEAD] = *room[note.start..]
                .first_chunk()
                .expect("the first part holds it");
            (note, head)
        })?;
        if self.placed.is_none() {
            let fill = |payload: Destination| self.follow(reader, &note, payload);
            let flow = inbox.frame_in_parts(from, lane, &head, note.len, fill);
            if self.placed.is_some() {
                return flow;
            }
        }
        let payload = inbox.destination(from, lane, &head, note.len)?;
        self.follow(reader, &note, payload);
        None
    }

    /// Copies parts until the frame ends or its writer pauses, and returns whether it has ended.
    #[inline(always)]
    fn follow(
        &mut self,
        reader: &mut Reader<impl Memory>,
        note: &Note,
        payload: Destination,
    ) -> bool {
        let mut looks = 0;
        while self.placed != Some(note.len) && looks < LOOKS_FOR_PART {
            let has_more = reader.look_at_parts(|room| {
                let start = &room[note.start..];
                let has_more = self.placed < Some(start.len());
                if has_more {
                    self.as_noted(note, |this| this.place(start, note.len, payload));
                }
                has_more
            });
            looks = if has_more == Some(true) { 0 } else { looks + 1 };
        }
        self.placed == Some(note.len)
    }

    /// Is done with the frame.
    #[inline(always)]
    pub fn let_go(&mut self, report: &Report) {
        self.placed = None;
        if self.nanos > 0 {
            report.0.store(std::mem::take(&mut self.nanos), Relaxed);
        }
    }

    #[inline(never)]
    fn place_rest(
        &mut self,
        frame: &[u8],
        inbox: &mut impl Inbox,
        (from, lane): (Endpoint, Lane),
    ) -> Flow {
        let (head, len) = (&frame[..FRAME_HEAD], frame.len());
        if self.placed < Some(len)
            && let Some(payload) = inbox.destination(from, lane, head, len)
        {
            self.place(frame, len, payload);
        }
        inbox.received_in_place(from, lane, head, len)
    }

    /// `start` is what has come of a frame of `len` bytes.
    #[inline(always)]
    fn place(&mut self, start: &[u8], len: usize, payload: Destination) {
        let header = len - payload.len();
        let placed = self.placed.replace(start.len()).unwrap_or(header);
        payload.after(placed - header).write(&start[placed..]);
    }

    /// Has `work` copy by the method that the note asks for, and times it if the note asks for that.
    #[inline(always)]
    fn as_noted<R>(&mut self, note: &Note, work: impl FnOnce(&mut Self) -> R) -> R {
        let start = note.is_timed.then(fenced_now);
        let result = with_method(
            note.loads,
            #[inline(always)]
            || work(self),
        );
        if let Some(start) = start {
            self.nanos = self.nanos.saturating_add(nanos_since(start).max(1));
        }
        result
    }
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
pub(super) struct Copied<'a> {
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

    /// The lines of its first part and of each further one.
    #[inline(always)]
    pub fn part_lines(&self) -> [usize; 2] {
        let (len, lines) = (self.payload.len(), lines_for(self.span()));
        if len < FIRST_PART + FIRST_PART / 2 {
            return [lines; 2];
        }
        // The further ones are alike, so that none is left with a few bytes.
        let first = FIRST_PART / LINE;
        [first, (lines - first).div_ceil((len / PART).max(1))]
    }
}

pub(super) struct BulkWriter {
    /// By kind, and then by class.
    learners: [Learner; KINDS.len() * CLASSES.len()],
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

    /// Puts the frame that `pack` makes and counts into the [room for it](room_for), and returns how much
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
        let (way, is_timed) = match self.fixed {
            Some(way) => (way, false),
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
            });
        }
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
                subject: KINDS[index / CLASSES.len()],
                from_bytes: CLASSES[index % CLASSES.len()],
                way: format!("{stores}/{loads}"),
            })
        })
    }
}
