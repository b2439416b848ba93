//! Carrying out a peer's accesses. One that fits no registered region touches nothing.

use std::collections::VecDeque;

use rucx_params::LinkKind;

use super::{Access, MAX_UNANSWERED, Place};
use crate::datatype::Destination;
use crate::link::{Class, Links};
use crate::memory::MappedRange;
use crate::proto::arrival::Handled;
use crate::proto::frame::Frame;
use crate::proto::landing::Payload;
use crate::proto::outbox::Step;
use crate::proto::{Engine, State};
use crate::types::endpoint::Endpoint;
use crate::types::slab::SlabKey;
use crate::types::statistics::{Direction, Protocol};

#[derive(Clone, Copy)]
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
    Conclusion {
        withheld: usize,
    },
}

/// One peer's accesses to this worker.
#[derive(Default)]
pub(in crate::proto) struct Target {
    answers: VecDeque<Reply>,
    /// The number of the question that the first answer is for.
    first_answer: u64,
    /// An access without an answer was refused since the last flush.
    has_refused: bool,
}

impl Target {
    pub fn has_answers(&self) -> bool {
        !self.answers.is_empty()
    }
}

impl State {
    /// A region that is gone holds no bytes.
    fn window(&self, place: Place) -> MappedRange {
        self.regions
            .get(place.region)
            .copied()
            .unwrap_or(MappedRange::EMPTY)
    }

    pub(in crate::proto) fn room_for_put(
        &mut self,
        place: Place,
        len: usize,
    ) -> Option<Destination<'_>> {
        self.regions.get(place.region)?.room(place.offset, len)
    }

    pub(in crate::proto) fn serve(
        &mut self,
        from: Endpoint,
        link: LinkKind,
        access: Access,
        payload: Payload,
    ) -> Handled {
        let (moved, is_done, answer) = match access {
            Access::Put(place) => {
                let window = self.window(place);
                let fits = window.locate(place.offset, payload.len()).is_some();
                (
                    payload.len(),
                    fits && window.write(place.offset, payload.unplaced()),
                    None,
                )
            }
            Access::Get { len: 0, .. } => return Err("a get of nothing"),
            Access::Get { place, len } => {
                let fits = self.window(place).locate(place.offset, len).is_some();
                (
                    len,
                    fits,
                    Some(Reply::Bytes {
                        place,
                        len,
                        sent: 0,
                    }),
                )
            }
            Access::Atomic {
                place,
                atomic,
                fetches,
            } => {
                let (found, len) = (
                    self.window(place).atomic(place.offset, atomic),
                    atomic.width as usize,
                );
                let value = found.unwrap_or(0);
                (
                    len,
                    found.is_some(),
                    fetches.then_some(Reply::Word { value, len }),
                )
            }
            Access::Flush => {
                let withheld =
                    std::mem::take(&mut self.peers[from.index()].target.has_refused).into();
                return self.answer(from, Reply::Conclusion { withheld });
            }
        };
        if is_done {
            self.operations
                .stats
                .count(link, Protocol::Rma, Direction::Received, moved);
        }
        match answer {
            Some(answer) if is_done => return self.answer(from, answer),
            Some(_) => return self.answer(from, Reply::Conclusion { withheld: moved }),
            None => self.peers[from.index()].target.has_refused |= !is_done,
        }
        Ok(())
    }

    fn answer(&mut self, to: Endpoint, answer: Reply) -> Handled {
        let peer = &mut self.peers[to.index()];
        if peer.target.answers.len() == MAX_UNANSWERED {
            return Err("too many unanswered accesses");
        }
        if peer.failure().is_none() {
            peer.target.answers.push_back(answer);
            peer.short_limit = 0;
            self.mark_busy(to);
        }
        Ok(())
    }
}

impl<L: Links> Engine<L> {
    pub fn register(&mut self, window: MappedRange) -> SlabKey {
        self.state.regions.insert(window)
    }

    /// The engine touches the region's memory no more.
    pub fn deregister(&mut self, region: SlabKey) {
        self.state.regions.remove(region);
    }

    pub fn own_window(&self, region: SlabKey) -> Option<MappedRange> {
        self.state.regions.get(region).copied()
    }

    /// Sends one frame of the oldest answer.
    pub(in crate::proto) fn send_answer(&mut self, to: Endpoint) -> Step {
        let peer = &self.state.peers[to.index()];
        let (number, fragment) = (peer.target.first_answer, peer.table.fragment());
        let Some(&answer) = peer.target.answers.front() else {
            return Step::Idle;
        };
        let mut rest = None;
        let is_sent = match answer {
            Reply::Conclusion { withheld } => {
                self.send_bare(to, Class::Data, &Frame::Ack { number, withheld }, 0)
            }
            Reply::Word { value, len } => self.send_fetched(to, number, 0, len, |room| {
                room.copy_from_slice(&value.to_le_bytes()[..len]);
            }),
            Reply::Bytes { place, len, sent } => {
                let (window, piece) = (self.state.window(place), fragment.min(len - sent));
                if window.is_empty() {
                    rest = Some(Reply::Conclusion {
                        withheld: len - sent,
                    });
                    true
                } else {
                    rest = (sent + piece < len).then_some(Reply::Bytes {
                        place,
                        len,
                        sent: sent + piece,
                    });
                    self.send_fetched(to, number, sent, piece, |room| {
                        assert!(
                            window.get(place.offset + sent, room.into()),
                            "`serve` checked the range"
                        );
                    })
                }
            }
        };
        if !is_sent {
            return Step::NoRoom;
        }
        let target = &mut self.state.peers[to.index()].target;
        match rest {
            Some(rest) => target.answers[0] = rest,
            None => {
                target.answers.pop_front();
                target.first_answer += 1;
            }
        }
        Step::Moved
    }

    fn send_fetched(
        &mut self,
        to: Endpoint,
        number: u64,
        offset: usize,
        len: usize,
        read: impl FnOnce(&mut [u8]),
    ) -> bool {
        let header = Frame::Fetched { number, offset }.header(0);
        let total = header.len() + len;
        let fill = |room: &mut [u8]| {
            let (front, back) = room.split_at_mut(header.len());
            read(back);
            front.copy_from_slice(&header);
            total
        };
        self.lanes
            .send(
                to,
                self.state.peers[to.index()].lane,
                Class::Data,
                total,
                fill,
            )
            .is_ok()
    }
}
