//! What a target has yet to send on one channel.

use std::collections::VecDeque;
use std::sync::Arc;

use super::bytes::ByteQueue;
use super::frame::{Body, Command, Frame, Key, MOST_FETCHING, Refusal, WindowId, back_half};
use crate::datatype::{Plan, copy_bytes};
use crate::link::{Class, Links, Purpose};
use crate::memory::{ExposedRange, Exposure, Extent};
use crate::proto::frame::{LONG_HEADER, kind};
use crate::proto::peer::{Step, Writer};

/// A label beyond it is cut, so that it fits any frame.
const LONGEST_LABEL: usize = 512;

enum Reply {
    /// So many of the queued bytes, and then acknowledgements.
    Answer {
        len: usize,
        acks: u32,
    },
    /// A long get, which reads its bytes as they leave.
    Read(Box<(Command, Option<Arc<Plan>>)>),
    /// The lock is released only once the gets before it have been read.
    Unlock,
    Key {
        offset: usize,
        len: usize,
        /// Where the origin has the bytes of a shared put.
        source: Option<u64>,
    },
    /// This side's half of that put, and the second key.
    Copy {
        offset: usize,
        len: usize,
        source: u64,
    },
    Refused {
        withheld: usize,
        refusal: Refusal,
        label: Option<Arc<str>>,
    },
    Blocked {
        holder: u64,
    },
}

/// What sending a reply has come to.
pub(super) enum Sent {
    Step(Step),
    Unlock,
}

#[derive(Default)]
pub(super) struct Replies {
    queue: VecDeque<Reply>,
    /// An answer that follows the queue: its length and its acknowledgements.
    open: (usize, u32),
    bytes: ByteQueue,
    /// How many are long gets.
    reads: usize,
}

impl Replies {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty() && self.open == (0, 0)
    }

    /// Whether the origin has asked for far more than it may.
    #[inline]
    pub fn is_overfull(&self) -> bool {
        self.bytes.len() + self.queue.len() + self.reads * size_of::<Command>() > 4 * MOST_FETCHING
    }

    #[inline(never)]
    fn seal(&mut self) {
        if let (len, acks) = std::mem::take(&mut self.open)
            && (len, acks) != (0, 0)
        {
            self.queue.push_back(Reply::Answer { len, acks });
        }
    }

    fn enqueue(&mut self, reply: Reply) {
        self.seal();
        self.queue.push_back(reply);
    }

    /// Room for the next fetched bytes.
    #[inline(always)]
    pub fn add_bytes(&mut self, more: usize) -> &mut [u8] {
        if self.open.1 > 0 {
            self.seal();
        }
        self.open.0 += more;
        self.bytes.push(more)
    }

    #[inline(always)]
    pub fn add_ack(&mut self) {
        if self.open.1 == u32::MAX {
            self.seal();
        }
        self.open.1 += 1;
    }

    pub fn add_read(&mut self, command: Command, plan: Option<Arc<Plan>>) {
        self.reads += 1;
        self.enqueue(Reply::Read(Box::new((command, plan))));
    }

    /// Queues an unlock if that must wait, and returns whether it must.
    #[inline]
    pub fn defer_unlock(&mut self) -> bool {
        if self.reads > 0 {
            self.enqueue(Reply::Unlock);
        }
        self.reads > 0
    }

    pub fn add_key(&mut self, offset: usize, len: usize, source: Option<u64>) {
        self.enqueue(Reply::Key {
            offset,
            len,
            source,
        });
    }

    pub fn add_refusal(&mut self, withheld: usize, refusal: Refusal, label: Option<Arc<str>>) {
        self.enqueue(Reply::Refused {
            withheld,
            refusal,
            label,
        });
    }

    pub fn add_blocked(&mut self, holder: u64) {
        self.enqueue(Reply::Blocked { holder });
    }

    /// Puts the only reply into a ring, if it is short. Returns whether it has.
    #[inline(always)]
    pub fn try_send_only(&mut self, out: &mut Writer<impl Links>, window: WindowId) -> bool {
        let (len, acks) = self.open;
        let is_sent = self.queue.is_empty()
            && self.open != (0, 0)
            && out.peer.is_open()
            && out.send_to_ring(kind::ANSWER, window.words(acks), self.bytes.front(len));
        if is_sent {
            self.open = (0, 0);
            self.bytes.pop(len);
        }
        is_sent
    }

    /// Sends one frame of the oldest. With `pinners`, that many processes of this host may pin their windows.
    #[inline]
    pub fn poll_send(
        &mut self,
        out: &mut Writer<impl Links>,
        window: WindowId,
        exposure: &mut Exposure,
        pinners: Option<usize>,
    ) -> Sent {
        if self.is_empty() {
            return Sent::Step(Step::Idle);
        } else if self.queue.is_empty() {
            self.seal();
        }
        let header = |body| Frame { window, body }.header();
        let is_sent = match self.queue.front_mut() {
            None => unreachable!("there is a reply"),
            Some(Reply::Unlock) => {
                self.queue.pop_front();
                return Sent::Unlock;
            }
            Some(Reply::Read(_)) => return Sent::Step(self.send_read(out, window, exposure)),
            Some(Reply::Answer { len, acks }) => {
                let part = out.peer.protocols().fragment().min(*len);
                let (bytes, acks) = (self.bytes.front(part), if part == *len { *acks } else { 0 });
                if !out.send_with(Class::Data, header(Body::Answer { acks }), part, |room| {
                    copy_bytes(bytes, room)
                }) {
                    return Sent::Step(Step::NoRoom);
                }
                self.bytes.pop(part);
                *len -= part;
                if *len > 0 {
                    return Sent::Step(Step::Moved);
                }
                self.bytes.shrink();
                true
            }
            Some(&mut Reply::Key {
                offset,
                len,
                source,
            }) => {
                let is_near = out.peer.lane().is_immediate();
                let pin = |ExposedRange { range, place }| {
                    let (memory, is_shared) = (range.block(), place.file.is_some());
                    out.lanes.link.pin(Purpose::Region {
                        memory,
                        is_shared,
                        on_host: pinners?,
                    })
                };
                let key = match is_near {
                    true => pinners.and(exposure.address(offset, len)).map(Key::Address),
                    false => exposure.remote_key(offset, len, pin).map(Key::Remote),
                };
                let is_sent = out.send_bare(Class::Data, header(Body::Key(key)));
                if let (true, Some(Key::Address(_)), Some(source)) = (is_sent, key, source) {
                    self.queue[0] = Reply::Copy {
                        offset,
                        len,
                        source,
                    };
                    return Sent::Step(Step::Moved);
                }
                is_sent
            }
            Some(Reply::Copy { .. }) if !out.has_room(Class::Data, LONG_HEADER) => false,
            Some(&mut Reply::Copy {
                offset,
                len,
                source,
            }) => {
                let is_copied = copy_back_half(out, exposure, offset, len, source);
                let key = is_copied.then_some(Key::Address(source));
                out.send_bare(Class::Data, header(Body::Key(key)))
            }
            Some(&mut Reply::Refused {
                withheld,
                refusal,
                ref label,
            }) => {
                let label = label.as_deref().unwrap_or_default().as_bytes();
                let label = &label[..label.len().min(LONGEST_LABEL)];
                out.send_with(
                    Class::Data,
                    header(Body::Refused { withheld, refusal }),
                    label.len(),
                    |room| room.copy_from_slice(label),
                )
            }
            Some(&mut Reply::Blocked { holder }) => {
                out.send_bare(Class::Data, header(Body::Blocked { holder }))
            }
        };
        if !is_sent {
            return Sent::Step(Step::NoRoom);
        }
        self.queue.pop_front();
        Sent::Step(Step::Moved)
    }

    fn send_read(
        &mut self,
        out: &mut Writer<impl Links>,
        window: WindowId,
        exposure: &Exposure,
    ) -> Step {
        let Some(Reply::Read(read)) = self.queue.front_mut() else {
            unreachable!("the caller has found it");
        };
        let (
            Command {
                offset,
                total,
                piece: rest,
                ..
            },
            plan,
        ) = &mut **read;
        // Any other lane might read the window after its lock has passed on.
        let is_zero_copy = plan.is_none() && out.peer.lane().is_immediate();
        let piece = rest.start
            ..rest
                .end
                .min(rest.start + out.peer.protocols().bulk_fragment(is_zero_copy));
        let Some(bytes) = exposure
            .extent(*offset, *total, plan.as_deref(), piece.clone())
            .map(Extent::source)
        else {
            let (withheld, refusal) = (
                rest.len(),
                Refusal::Outside {
                    offset: *offset,
                    len: *total,
                },
            );
            (self.queue[0], self.reads) = (
                Reply::Refused {
                    withheld,
                    refusal,
                    label: None,
                },
                self.reads - 1,
            );
            return Step::Moved;
        };
        let header = Frame {
            window,
            body: Body::Answer { acks: 0 },
        }
        .header();
        let is_sent = match bytes.block().filter(|_| is_zero_copy) {
            Some(block) => out.send_block(Class::Data, header, block),
            None => out.send_with(Class::Data, header, piece.len(), |room| {
                Extent::from(room).transfer(bytes)
            }),
        };
        if !is_sent {
            return Step::NoRoom;
        }
        rest.start = piece.end;
        if piece.end == *total {
            self.queue.pop_front();
            self.reads -= 1;
        }
        Step::Moved
    }
}

/// Returns false if the kernel denies it, or if the region has been detached since the first key.
fn copy_back_half(
    out: &mut Writer<impl Links>,
    exposure: &Exposure,
    offset: usize,
    len: usize,
    source: u64,
) -> bool {
    let half = back_half(len);
    let source = source.wrapping_add(half.start as u64);
    let (extent, link) = (
        exposure.extent(offset, len, None, half),
        &mut out.lanes.link,
    );
    link.reaches_memory(out.to)
        && extent.and_then(|extent| extent.lend_to(|room| link.read(out.to, source, room)))
            == Some(Ok(()))
}
