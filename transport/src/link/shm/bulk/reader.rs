//! Delivering a long frame, whole or as its parts come.

use std::sync::atomic::Ordering::Relaxed;

use super::note::{Note, Report, fenced_now, nanos_since};
use crate::datatype::{Destination, with_method};
use crate::link::shm::ring::{Memory, Reader};
use crate::link::{FRAME_HEAD, Flow, Inbox, Lane};
use crate::types::endpoint::Endpoint;

/// The time of a few parts. A writer that takes longer has been interrupted.
const LOOKS_FOR_PART: usize = 1000;

/// What a reader has done with the parts of the next frame.
#[derive(Default)]
pub(in crate::link::shm) struct BulkReader {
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
