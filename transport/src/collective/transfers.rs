//! The messages of one run of a schedule.

use std::ops::Range;

use super::members::Members;
use super::wire::Wire;
use crate::datatype::{Array, Block, BlockMut, Buffer};
use crate::types::completion::{Request, Started, Status, Token, Waiter};
use crate::types::endpoint::Endpoint;
use crate::types::envelope::{Envelope, Pattern};
use crate::types::error::Error;
use crate::worker::Worker;

/// How a member's messages of one call are addressed.
#[derive(Clone, Copy)]
pub struct Channel<'a> {
    pub members: &'a dyn Members,
    /// That of its sends.
    pub envelope: Envelope,
}

impl Channel<'_> {
    #[inline(always)]
    fn pattern(&self, from: usize) -> Pattern {
        let Envelope { context, tag, .. } = self.envelope;
        Pattern::new(context, Some(self.members.source(from)), Some(tag))
    }
}

/// Why a message cannot be started, or has not done its part.
#[derive(Debug)]
pub enum Fault {
    /// Only a thread of the program's can look up its peer.
    UnknownPeer,
    Engine(Box<Error>),
    /// A message or a post from that rank has another length than this member expects.
    Length {
        from: usize,
        len: usize,
        expected: usize,
    },
}

/// The bytes of a message.
pub enum Bytes<'a> {
    Block(*mut u8, usize),
    /// They lie in more than one block.
    Scattered(&'a Array, Range<usize>),
}

/// Where a receive lands for want of one buffer, and the place in the output that it is for.
type Bounce = (Vec<u8>, usize);

/// A message that did not end at once.
struct Transfer {
    peer: usize,
    len: usize,
    /// `None` for a receive.
    send: Option<Request>,
    bounce: Option<Bounce>,
}

#[derive(Default)]
pub struct Transfers {
    /// The engine has the addresses of those whose transfer is present.
    waiters: Vec<Waiter>,
    transfers: Vec<Option<Transfer>>,
    under_way: usize,
}

impl Transfers {
    #[inline(always)]
    pub fn prepare(&mut self, count: usize) {
        if self.waiters.len() < count {
            assert!(self.under_way == 0);
            self.waiters.resize_with(count, Waiter::new);
            self.transfers.resize_with(count, || None);
        }
    }

    #[inline(always)]
    pub fn are_under_way(&self) -> bool {
        self.under_way > 0
    }

    pub fn capacity(&self) -> usize {
        self.waiters.len()
    }

    /// The rank at the other end of each of these that has not ended.
    pub fn peers(&self, indices: Range<u32>) -> impl Iterator<Item = usize> {
        let open = indices
            .map(|index| index as usize)
            .filter(|&index| !self.waiters[index].is_done());
        open.filter_map(|index| Some(self.transfers[index].as_ref()?.peer))
    }

    /// The rank and the room of the receive that has the token.
    pub fn receive_with(&self, token: Token) -> Option<(usize, usize)> {
        // SAFETY: the tokens are only compared.
        let index = self
            .waiters
            .iter()
            .position(|waiter| unsafe { waiter.token() } == token)?;
        let transfer = self.transfers[index].as_ref()?;
        Some((transfer.peer, transfer.len))
    }

    #[inline(always)]
    fn endpoint<W: Wire>(channel: Channel, rank: usize) -> Result<Endpoint, Fault> {
        match W::IS_PROGRAM {
            true => channel.members.endpoint(rank).map_err(Fault::Engine),
            false => channel
                .members
                .known_endpoint(rank)
                .ok_or(Fault::UnknownPeer),
        }
    }

    /// # Safety
    /// The index is free, and until its transfer has ended nobody may write the bytes or drop `self`.
    #[inline(always)]
    pub unsafe fn send<W: Wire>(
        &mut self,
        wire: &mut W,
        channel: Channel,
        index: usize,
        peer: usize,
        bytes: Bytes,
    ) -> Result<(), Fault> {
        // SAFETY: as the caller promises.
        unsafe {
            let buffer = match bytes {
                Bytes::Block(start, len) => {
                    let (to, block) = (Self::endpoint::<W>(channel, peer)?, Block::new(start, len));
                    if wire.try_send(to, channel.envelope, block) {
                        return Ok(());
                    }
                    block.into()
                }
                Bytes::Scattered(array, bytes) => {
                    array.buffer(bytes.clone(), false).unwrap_or_else(|| {
                        let mut packed = vec![0; bytes.len()];
                        array.pack(bytes.start, &mut packed);
                        Buffer::owning(packed.into())
                    })
                }
            };
            self.send_buffer(wire, channel, index, peer, buffer)
        }
    }

    /// # Safety
    /// As for [`Transfers::send`].
    #[inline(never)]
    pub unsafe fn send_buffer<W: Wire>(
        &mut self,
        wire: &mut W,
        channel: Channel,
        index: usize,
        peer: usize,
        buffer: Buffer,
    ) -> Result<(), Fault> {
        let to = Self::endpoint::<W>(channel, peer)?;
        // SAFETY: as the caller promises.
        let token = unsafe { self.waiters[index].token() };
        let len = buffer.len();
        match wire.send(to, channel.envelope, buffer, token) {
            Started::Finished(status) => check(status, peer, len),
            Started::Pending(request) => {
                let (send, bounce) = (Some(request), None);
                self.begin(
                    index,
                    Transfer {
                        peer,
                        len,
                        send,
                        bounce,
                    },
                );
                Ok(())
            }
        }
    }

    /// Scattered bytes must be the output's.
    ///
    /// # Safety
    /// The index is free, and until its transfer has ended nobody may use the bytes or drop `self`.
    #[inline(always)]
    pub unsafe fn receive<W: Wire>(
        &mut self,
        wire: &mut W,
        channel: Channel,
        index: usize,
        peer: usize,
        into: Bytes,
    ) -> Result<(), Fault> {
        // SAFETY: as the caller promises, and the transfer keeps the bounce buffer, whose bytes do not move.
        unsafe {
            match into {
                Bytes::Block(start, len) => {
                    let (from, token) = (
                        Self::endpoint::<W>(channel, peer)?,
                        self.waiters[index].token(),
                    );
                    let ended = wire.receive_block(
                        channel.pattern(peer),
                        from,
                        BlockMut::new(start, len),
                        token,
                    );
                    self.note_receive(index, ended, (peer, len), None)
                }
                Bytes::Scattered(array, bytes) => {
                    let mut bounce = None;
                    let buffer = array.buffer(bytes.clone(), true).unwrap_or_else(|| {
                        let (room, _) = bounce.insert((vec![0; bytes.len()], bytes.start));
                        BlockMut::new(room.as_mut_ptr(), bytes.len()).into()
                    });
                    self.receive_buffer(
                        wire,
                        channel,
                        index,
                        peer,
                        buffer,
                        bounce.map(|it| (array, it)),
                    )
                }
            }
        }
    }

    /// A buffer that is a `bounce` comes with the array that it is for.
    ///
    /// # Safety
    /// As for [`Transfers::receive`].
    #[inline(never)]
    pub unsafe fn receive_buffer<W: Wire>(
        &mut self,
        wire: &mut W,
        channel: Channel,
        index: usize,
        peer: usize,
        buffer: Buffer,
        bounce: Option<(&Array, Bounce)>,
    ) -> Result<(), Fault> {
        let (from, len) = (Self::endpoint::<W>(channel, peer)?, buffer.len());
        // SAFETY: as the caller promises.
        unsafe {
            let ended = wire.receive(
                channel.pattern(peer),
                from,
                buffer,
                self.waiters[index].token(),
            );
            if let Some((array, (room, start))) = bounce.as_ref().filter(|_| ended.is_some()) {
                array.unpack(*start, room);
            }
            self.note_receive(index, ended, (peer, len), bounce.map(|(_, bounce)| bounce))
        }
    }

    #[inline(always)]
    fn note_receive(
        &mut self,
        index: usize,
        ended: Option<Status>,
        (peer, len): (usize, usize),
        bounce: Option<Bounce>,
    ) -> Result<(), Fault> {
        if let Some(status) = ended {
            return check(status, peer, len);
        }
        let send = None;
        self.begin(
            index,
            Transfer {
                peer,
                len,
                send,
                bounce,
            },
        );
        Ok(())
    }

    #[inline(always)]
    fn begin(&mut self, index: usize, transfer: Transfer) {
        self.transfers[index] = Some(transfer);
        self.under_way += 1;
    }

    /// Returns whether all of these have ended.
    ///
    /// # Safety
    /// The output is the one that the receives were started for, and is still lent.
    #[inline(always)]
    pub unsafe fn have_ended(
        &mut self,
        indices: Range<u32>,
        output: &Array,
    ) -> Result<bool, Fault> {
        let mut have_ended = true;
        for index in indices.map(|index| index as usize) {
            if self.transfers[index].is_none() {
                continue;
            }
            let Some(status) = self.waiters[index].take() else {
                have_ended = false;
                continue;
            };
            let transfer = self.transfers[index].take().expect("it is under way");
            self.under_way -= 1;
            check(status, transfer.peer, transfer.len)?;
            if let Some((bytes, start)) = transfer.bounce {
                // SAFETY: as the caller promises.
                unsafe { output.unpack(start, &bytes) };
            }
        }
        Ok(have_ended)
    }

    /// Asks for the end of all that have not matched.
    pub fn cancel(&self, worker: &Worker) {
        for (transfer, waiter) in self.transfers.iter().zip(&self.waiters) {
            match transfer
                .as_ref()
                .filter(|_| !waiter.is_done())
                .map(|transfer| transfer.send)
            {
                Some(Some(send)) => worker.cancel(send),
                // SAFETY: the token only names the receive.
                Some(None) => worker.cancel_receive(unsafe { waiter.token() }),
                None => {}
            }
        }
    }

    /// Forgets those that have ended, in whatever way. Returns whether none is left.
    pub fn drain(&mut self) -> bool {
        for (transfer, waiter) in self.transfers.iter_mut().zip(&self.waiters) {
            self.under_way -= usize::from(transfer.take_if(|_| waiter.take().is_some()).is_some());
        }
        self.under_way == 0
    }
}

#[inline(always)]
fn check(status: Status, from: usize, expected: usize) -> Result<(), Fault> {
    match status {
        Status::Done(message) if message.len == expected => Ok(()),
        Status::Done(message) | Status::Truncated(message) => {
            let len = message.len;
            Err(Fault::Length {
                from,
                len,
                expected,
            })
        }
        Status::Failed(error) => Err(Fault::Engine(error)),
        Status::InProgress | Status::Cancelled => {
            unreachable!("only a failed call cancels its messages")
        }
    }
}
