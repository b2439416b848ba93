//! Cutting a connection's bytes into frames. A long payload goes straight to where it is wanted.

use rustix::io::Errno;

use super::format::{MAX_FRAME, PREFIX};
use crate::datatype::Destination;
use crate::link::{FRAME_HEAD, Flow, Inbox, Lane};
use crate::types::endpoint::Endpoint;

const FIRST_BUFFER: usize = 8 << 10;
/// The buffer doubles up to this while reads fill it. Only a frame with no destination needs more.
const ROOMY_BUFFER: usize = 128 << 10;
/// With less of a frame to come, copying costs less than a further system call.
const LEAST_IN_PLACE: usize = 32 << 10;
/// What is read beyond a payload that is received in place: enough for the next header.
const LOOKAHEAD: usize = 1024;
/// Reads before the other connections get their turn.
const BURST: usize = 16;

/// A frame whose payload is being received in place.
struct InPlaceReceive {
    head: [u8; FRAME_HEAD],
    len: usize,
    missing: usize,
}

/// Why nothing more can be read.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    End,
    Error(Errno),
    TooLong(usize),
}

/// What one turn of reading gave.
#[derive(Default)]
pub(crate) struct Turn {
    /// Frames, and parts of frames.
    pub events: usize,
    pub has_more: bool,
    pub is_stopped: bool,
}

#[derive(Default)]
pub(crate) struct Inbound {
    bytes: Vec<u8>,
    start: usize,
    end: usize,
    in_place: Option<InPlaceReceive>,
}

impl Inbound {
    /// Delivers frames. `receive` fills its first buffer and then its second, as a socket would.
    /// A frame that `intercept` takes is not delivered.
    #[inline]
    pub fn read(
        &mut self,
        (peer, lane): (Endpoint, Lane),
        inbox: &mut impl Inbox,
        mut intercept: impl FnMut(&[u8]) -> bool,
        mut receive: impl FnMut(Destination, &mut [u8]) -> Result<usize, Errno>,
    ) -> Result<Turn, Stop> {
        let (mut turn, mut is_drained) = (Turn::default(), false);
        for _ in 0..BURST {
            turn.is_stopped =
                self.deliver(peer, lane, inbox, &mut intercept, &mut turn.events)? == Flow::Stop;
            if turn.is_stopped || is_drained {
                turn.has_more = !is_drained || (turn.is_stopped && self.start < self.end);
                return Ok(turn);
            }
            let place = self.in_place.as_ref().map(|partial| {
                (
                    partial.missing,
                    inbox.destination(peer, lane, &partial.head, partial.len),
                )
            });
            let (first, room) = match place {
                Some((missing, Some(payload))) => {
                    let arrived = payload.len() - missing;
                    (payload.after(arrived), LOOKAHEAD)
                }
                _ => (Destination::default(), usize::MAX),
            };
            let (direct, room) = (first.len(), self.room().min(room));
            let len = match receive(first, &mut self.bytes[self.end..][..room]) {
                Ok(0) => return Err(Stop::End),
                Ok(len) => len,
                Err(Errno::AGAIN) => return Ok(turn),
                Err(Errno::INTR) => continue,
                Err(cause) => return Err(Stop::Error(cause)),
            };
            is_drained = len < direct + room;
            turn.events += usize::from(self.in_place.is_some());
            if let Some(partial) = &mut self.in_place {
                partial.missing -= len.min(direct);
            }
            self.end += len.saturating_sub(direct);
            if self.end == self.bytes.len() && self.end < ROOMY_BUFFER {
                self.bytes.resize(2 * self.end, 0);
            }
        }
        turn.has_more = true;
        Ok(turn)
    }

    /// The free bytes after `end`, which are never none.
    #[inline]
    fn room(&mut self) -> usize {
        if self.start == self.end {
            (self.start, self.end) = (0, 0);
        }
        if self.end >= self.bytes.len() / 2 {
            self.make_room();
        }
        self.bytes.len() - self.end
    }

    /// Only bytes that have arrived make the buffer grow, and never a length that is announced.
    fn make_room(&mut self) {
        if self.start > 0 {
            self.bytes.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if self.end == self.bytes.len() {
            self.bytes
                .resize((2 * self.end).clamp(FIRST_BUFFER, PREFIX + MAX_FRAME), 0);
        }
    }

    /// Hands over the frames that are whole, and starts to receive the next in place if it can.
    #[inline]
    fn deliver(
        &mut self,
        peer: Endpoint,
        lane: Lane,
        inbox: &mut impl Inbox,
        mut intercept: impl FnMut(&[u8]) -> bool,
        events: &mut usize,
    ) -> Result<Flow, Stop> {
        if let Some(partial) = &mut self.in_place {
            // Its bytes are in the buffer only if their destination has gone.
            let dropped = partial.missing.min(self.end - self.start);
            (self.start, partial.missing) = (self.start + dropped, partial.missing - dropped);
            if partial.missing > 0 {
                return Ok(Flow::Continue);
            }
            let flow = inbox.received_in_place(peer, lane, &partial.head, partial.len);
            self.in_place = None;
            if flow == Flow::Stop {
                return Ok(flow);
            }
        }
        while let Some((prefix, rest)) = self.bytes[self.start..self.end].split_first_chunk() {
            let len = u32::from_le_bytes(*prefix) as usize;
            if len > MAX_FRAME {
                return Err(Stop::TooLong(len));
            }
            let Some(frame) = rest.get(..len) else {
                let missing = len - rest.len();
                if missing >= LEAST_IN_PLACE
                    && let Some(&head) = rest.first_chunk()
                    && let Some(payload) = inbox.destination(peer, lane, &head, len)
                {
                    let arrived = payload.len() - missing;
                    payload.write(&rest[rest.len() - arrived..]);
                    (self.in_place, self.start) =
                        (Some(InPlaceReceive { head, len, missing }), self.end);
                }
                break;
            };
            self.start += PREFIX + len;
            *events += 1;
            if !intercept(frame) && inbox.frame(peer, lane, frame) == Flow::Stop {
                return Ok(Flow::Stop);
            }
        }
        Ok(Flow::Continue)
    }

    /// Gives back the memory of a burst that is long over.
    pub fn shrink(&mut self) {
        if self.start == self.end {
            (self.bytes, self.start, self.end) = (Vec::new(), 0, 0);
        }
    }
}
