//! Carrying out a peer's accesses. One that fits no registered region touches nothing.

use std::collections::VecDeque;

use rucx_params::LinkKind;

use super::frame::{Access, Frame, MAX_NAMED, MAX_PENDING_REPLIES, Place};
use super::regions::Regions;
use crate::link::{Class, Links};
use crate::memory::MappedRange;
use crate::proto::frame::{Handled, Payload, WORD, write_words};
use crate::proto::peer::{Outbox, Step, Writer};
use crate::types::slab::SlabKey;
use crate::types::statistics::{Direction, Protocol};

enum Reply {
    /// The `len` bytes at `place`, of which `sent` have left.
    Bytes {
        place: Place,
        len: usize,
        sent: usize,
    },
    Word {
        value: u64,
        len: usize,
    },
    /// An access that fetches is refused, with so many bytes still to come.
    Refusal {
        withheld: usize,
    },
    /// Of a flush, with what was in [`Target::refused`].
    Flushed {
        refused: Vec<u64>,
    },
}

/// One peer's accesses to this worker.
#[derive(Default)]
pub(super) struct Target {
    replies: VecDeque<Reply>,
    /// The number of the first of them.
    first_reply: u64,
    /// The regions where an access without a reply was refused since the last flush. One more than
    /// [`MAX_NAMED`] stands for any number.
    refused: Vec<u64>,
}

/// A region that is gone holds no bytes.
fn range_of(regions: &Regions, place: Place) -> MappedRange {
    (regions.get(place.region).copied()).unwrap_or(MappedRange::EMPTY)
}

fn writable_range_of(regions: &Regions, place: Place) -> MappedRange {
    (regions.writable(place.region).copied()).unwrap_or(MappedRange::EMPTY)
}

impl Target {
    pub fn has_queued(&self) -> bool {
        !self.replies.is_empty()
    }

    pub fn serve(
        &mut self,
        out: &mut Outbox,
        regions: &Regions,
        link: LinkKind,
        access: Access,
        payload: Payload,
    ) -> Handled {
        let (moved, is_done, reply) = match access {
            Access::Put(place) => {
                let range = writable_range_of(regions, place);
                let is_done = range.locate(place.offset, payload.len()).is_some()
                    && range.write(place.offset, payload.unplaced());
                (payload.len(), is_done, None)
            }
            Access::Get { len: 0, .. } => return Err("a get of nothing"),
            Access::Get { place, len } => {
                let (fits, sent) = (range_of(regions, place).locate(place.offset, len), 0);
                (len, fits.is_some(), Some(Reply::Bytes { place, len, sent }))
            }
            Access::Atomic {
                place,
                atomic,
                fetches,
            } => {
                let found = writable_range_of(regions, place).atomic(place.offset, atomic);
                let (value, len) = (found.unwrap_or(0), atomic.width as usize);
                (
                    len,
                    found.is_some(),
                    fetches.then_some(Reply::Word { value, len }),
                )
            }
            Access::Flush => {
                let refused = std::mem::take(&mut self.refused);
                return self.reply(out, Reply::Flushed { refused });
            }
        };
        if is_done {
            (out.operations.stats).count(link, Protocol::Rma, Direction::Received, moved);
        }
        match reply {
            Some(reply) if is_done => return self.reply(out, reply),
            Some(_) => return self.reply(out, Reply::Refusal { withheld: moved }),
            None if is_done => {}
            None => {
                let is_new = |region: &u64| {
                    self.refused.len() <= MAX_NAMED && !self.refused.contains(region)
                };
                let region = access.region().map(SlabKey::to_bits).filter(is_new);
                self.refused.extend(region);
            }
        }
        Ok(())
    }

    fn reply(&mut self, out: &mut Outbox, reply: Reply) -> Handled {
        if self.replies.len() == MAX_PENDING_REPLIES {
            return Err("too many unanswered accesses");
        }
        if out.peer.failure().is_none() {
            self.replies.push_back(reply);
            out.mark_queued();
        }
        Ok(())
    }

    /// Sends one frame of the oldest reply.
    pub fn poll_send(&mut self, out: &mut Writer<impl Links>, regions: &Regions) -> Step {
        let (number, Some(reply)) = (self.first_reply, self.replies.front()) else {
            return Step::Idle;
        };
        let (fetched, mut rest) = (|offset| Frame::Fetched { number, offset }.header(), None);
        let ack = |withheld| Frame::Ack { number, withheld }.header();
        let is_sent = match *reply {
            Reply::Refusal { withheld } => out.send_bare(Class::Data, ack(withheld)),
            Reply::Flushed { ref refused } => {
                let named = if refused.len() > MAX_NAMED {
                    &[]
                } else {
                    &refused[..]
                };
                let header = ack(usize::from(!refused.is_empty()));
                out.send_with(Class::Data, header, named.len() * WORD, |room| {
                    write_words(named, room)
                })
            }
            Reply::Word { value, len } => out.send_with(Class::Data, fetched(0), len, |room| {
                room.copy_from_slice(&value.to_le_bytes()[..len]);
            }),
            Reply::Bytes { place, len, sent } if range_of(regions, place).is_empty() => {
                let withheld = len - sent;
                rest = Some(Reply::Refusal { withheld });
                true
            }
            Reply::Bytes {
                place,
                len,
                sent: offset,
            } => {
                let piece = out.peer.protocols().fragment().min(len - offset);
                let sent = offset + piece;
                rest = (sent < len).then_some(Reply::Bytes { place, len, sent });
                out.send_with(Class::Data, fetched(offset), piece, |room| {
                    let fits = range_of(regions, place).get(place.offset + offset, room.into());
                    assert!(fits, "`serve` checked the range");
                })
            }
        };
        match rest {
            _ if !is_sent => return Step::NoRoom,
            Some(rest) => self.replies[0] = rest,
            None => {
                self.replies.pop_front();
                self.first_reply += 1;
            }
        }
        Step::Moved
    }
}
