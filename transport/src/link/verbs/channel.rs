//! One queue pair at work: a stream of bytes in chunks, RDMA, and probes.
//!
//! A chunk is a send into one of the peer's shared receive buffers, and spends a credit. Its
//! immediate data returns credits for the chunks that this end has read.

use std::collections::VecDeque;
use std::io::IoSlice;

use rustix::io::Errno;

use super::objects::{Completion, Span};
use super::pool::{BUFFER, Buffer};
use super::port::{CREDITS, Port};
use super::queue_pair::{Action, QueuePair, Work};
use super::transfer::Piece;
use crate::datatype::Destination;

pub(super) const SEND_QUEUE: usize = 64;
/// Entries of the send queue that only credits, probes and the reads behind writes may take.
const RESERVE: usize = 4;
/// Work in line asks for a completion only this often.
const SIGNAL_EVERY: usize = 16;
/// Marks the immediate data of a greeting, whose bytes mean nothing.
const IS_GREETING: u32 = 1 << 31;
/// Marks the number of a request, as against that of a receive buffer.
const IS_REQUEST: u64 = 1 << 63;

/// What a request holds until it has completed.
#[derive(Default)]
pub(super) struct Posted {
    pub buffer: Option<Buffer>,
    pub piece: Option<Piece>,
}

pub(super) struct Channel {
    pub pair: QueuePair,
    depth: usize,
    posted: VecDeque<Posted>,
    first_posted: u64,
    /// Work that is in `posted`, and has yet to go to the adapter.
    batch: Vec<Work>,
    /// The requests at the end of `posted` for which no completion will come.
    unsignalled: usize,
    /// The last byte that the batch writes.
    last_write: Option<Action>,
    credits: usize,
    owed_credits: usize,
    /// Chunks that have come, with the range of each that has not been read.
    arrived: VecDeque<(Buffer, usize, usize)>,
    /// The length of the greeting, from when the ends are connected until it is posted.
    pub greeting: Option<usize>,
    /// Whether the greeting, which is the first request, has got through.
    pub is_proved: bool,
    /// Whether the other end's greeting has come.
    pub is_greeted: bool,
    /// Whether the queue pair has failed or was stopped, and has given back its receives.
    pub is_drained: bool,
    pub piece_bytes: usize,
    pub failure: Option<String>,
}

impl Channel {
    pub fn new(pair: QueuePair, depth: usize, port: &mut Port) -> Self {
        port.channels += 1;
        port.refill();
        Self {
            pair,
            depth,
            posted: VecDeque::new(),
            first_posted: 0,
            batch: Vec::new(),
            unsignalled: 0,
            last_write: None,
            credits: CREDITS,
            owed_credits: 0,
            arrived: VecDeque::new(),
            greeting: None,
            is_proved: false,
            is_greeted: false,
            is_drained: false,
            piece_bytes: 0,
            failure: None,
        }
    }

    /// Once the queue pair is gone the adapter touches none of its memory. Returns the pieces that
    /// may not have been moved.
    pub fn close(self, port: &mut Port) -> Vec<Piece> {
        drop(self.pair);
        port.channels -= 1;
        // It takes a receive only for the message that is coming in.
        port.doubtful_receives += usize::from(!self.is_drained);
        port.requests -= self.posted.len();
        self.arrived
            .into_iter()
            .for_each(|(buffer, ..)| port.recycle(buffer));
        let mut pieces = Vec::new();
        for Posted { buffer, piece } in self.posted {
            buffer
                .into_iter()
                .for_each(|buffer| port.pool.give_back(buffer));
            pieces.extend(piece);
        }
        pieces
    }

    /// Whether everything that was posted is known to have arrived.
    pub fn is_idle(&self) -> bool {
        self.posted.is_empty()
    }

    pub fn has_arrivals(&self) -> bool {
        !self.arrived.is_empty()
    }

    fn has_room_beyond(&self, port: &Port, reserve: usize) -> bool {
        self.failure.is_none()
            && self.posted.len() + reserve < self.depth
            && port.requests + reserve * port.channels.min(256) < port.max_requests
    }

    pub fn has_room(&self, port: &Port) -> bool {
        self.has_room_beyond(port, RESERVE)
    }

    /// Adds to the batch. [`Channel::commit`] must follow.
    pub fn stage(&mut self, port: &mut Port, action: Action, local: Option<Span>, holds: Posted) {
        let is_read = matches!(action, Action::Read { .. });
        let is_inline = !is_read && local.is_some_and(|span| span.len <= self.pair.max_inline);
        if let (Action::Write { address, key }, Some(span)) = (action, local) {
            self.last_write = Some(Action::Read {
                address: address + span.len as u64 - 1,
                key,
            });
        }
        let id = IS_REQUEST | (self.first_posted + self.posted.len() as u64);
        self.batch.push(Work {
            id,
            action,
            local,
            is_inline,
            is_signalled: false,
        });
        self.piece_bytes += holds.piece.as_ref().map_or(0, |piece| piece.range.len());
        self.posted.push_back(holds);
        port.requests += 1;
    }

    /// Posts a request that holds nothing.
    fn post(&mut self, port: &mut Port, action: Action, local: Option<Span>) {
        self.stage(port, action, local, Posted::default());
        self.commit(port);
    }

    /// Posts the batch with one call. Only its last request may ask for a completion.
    pub fn commit(&mut self, port: &mut Port) {
        // An adapter acknowledges a write before the bytes are surely in memory, but answers a read
        // only afterwards.
        if let Some(read) = self.last_write.take() {
            self.stage(port, read, Some(port.scratch(1)), Posted::default());
        }
        let staged = self.posted.len() - self.batch.len();
        let is_awaited = self.batch.iter().any(|work| !work.is_inline)
            || self
                .posted
                .range(staged..)
                .any(|posted| posted.piece.is_some());
        self.unsignalled += self.batch.len();
        let is_due = self.unsignalled >= SIGNAL_EVERY.min(self.depth / 4)
            || port.requests > port.max_requests / 2;
        if let (Some(last), true) = (self.batch.last_mut(), is_awaited || is_due) {
            (last.is_signalled, self.unsignalled) = (true, 0);
        }
        // SAFETY: `posted` keeps each buffer, and each piece its transfer, until a completion or
        // `close`. Only what goes in line is given back below.
        if let Err(cause) = unsafe { self.pair.post(&self.batch) } {
            self.failure
                .get_or_insert(format!("cannot post a request: {cause}"));
        }
        for (work, posted) in self.batch.drain(..).zip(self.posted.range_mut(staged..)) {
            if let Some(buffer) = posted.buffer.take_if(|_| work.is_inline) {
                port.pool.give_back(buffer);
            }
        }
    }

    /// Sends the start of `pieces`, as far as credits go, and returns how much.
    pub fn write(&mut self, port: &mut Port, pieces: &[IoSlice]) -> Result<usize, Errno> {
        let (mut pieces, mut rest, mut written) = (pieces.iter(), &[][..], 0);
        let total: usize = pieces.clone().map(|piece| piece.len()).sum();
        while written < total
            && self.credits > 0
            && self.has_room(port)
            && let Some(mut buffer) = port.take_buffer()
        {
            let len = BUFFER.min(total - written);
            let mut room = &mut port.pool.bytes(&mut buffer)[..len];
            while !room.is_empty() {
                while rest.is_empty() {
                    rest = pieces.next().expect("the pieces hold that much");
                }
                let (front, back) = room.split_at_mut(rest.len().min(room.len()));
                front.copy_from_slice(
                    rest.split_off(..front.len())
                        .expect("the piece is that long"),
                );
                room = back;
            }
            let span = port.pool.span(&buffer, len);
            let immediate = std::mem::take(&mut self.owed_credits) as u32;
            let holds = Posted {
                buffer: Some(buffer),
                piece: None,
            };
            self.stage(port, Action::Send { immediate }, Some(span), holds);
            (self.credits, written) = (self.credits - 1, written + len);
        }
        self.commit(port);
        if written == 0 {
            Err(Errno::AGAIN)
        } else {
            Ok(written)
        }
    }

    /// Fills `first` and then `second` from the chunks that have come.
    pub fn read(
        &mut self,
        port: &mut Port,
        first: Destination,
        second: &mut [u8],
    ) -> Result<usize, Errno> {
        let mut total = 0;
        for mut room in [first, second.into()] {
            while room.len() > 0
                && let Some((buffer, start, end)) = self.arrived.front_mut()
            {
                let len = room.len().min(*end - *start);
                room.write(&port.pool.bytes(buffer)[*start..][..len]);
                (*start, total, room) = (*start + len, total + len, room.after(len));
                if start == end
                    && let Some((buffer, ..)) = self.arrived.pop_front()
                {
                    port.recycle(buffer);
                    self.owed_credits += 1;
                }
            }
        }
        if total == 0 {
            Err(Errno::AGAIN)
        } else {
            Ok(total)
        }
    }

    /// Returns credits that no chunk has taken along. Their buffers must be posted again by now.
    pub fn return_credits(&mut self, port: &mut Port) {
        if self.owed_credits >= CREDITS / 2 && self.has_room_beyond(port, 1) {
            let immediate = std::mem::take(&mut self.owed_credits) as u32;
            self.post(port, Action::Send { immediate }, None);
        }
    }

    /// Sends a packet of the greatest length, since a path that drops those may carry short ones.
    pub fn greet(&mut self, port: &mut Port) {
        if let Some(len) = self.greeting.take().filter(|_| self.failure.is_none()) {
            let immediate = IS_GREETING;
            self.post(port, Action::Send { immediate }, Some(port.scratch(len)));
        }
    }

    /// Has the other adapter show that it is there, unless a request is doing so. A write of no
    /// bytes needs no key, no buffer and no call of the peer.
    pub fn probe(&mut self, port: &mut Port) {
        if self.unsignalled == self.posted.len() && self.has_room_beyond(port, 0) {
            self.post(port, Action::Write { address: 0, key: 0 }, None);
        }
    }

    /// Takes one of its completions, and gives `done` each piece that has been moved.
    pub fn complete(
        &mut self,
        port: &mut Port,
        completion: Completion,
        mut done: impl FnMut(Piece, Option<&mut [u8]>),
    ) {
        let failure = completion.failure();
        if completion.id & IS_REQUEST == 0 {
            let buffer = Buffer::from_id(completion.id);
            if completion.immediate == IS_GREETING {
                port.recycle(buffer);
                self.is_greeted = true;
                return self.greet(port);
            }
            self.credits = (self.credits + completion.immediate as usize).min(CREDITS);
            match completion.len {
                0 => port.recycle(buffer),
                len => self.arrived.push_back((buffer, 0, len.min(BUFFER))),
            }
        } else if failure.is_none() && self.failure.is_none() {
            self.is_proved = true;
            while self.first_posted <= completion.id & !IS_REQUEST
                && let Some(Posted { mut buffer, piece }) = self.posted.pop_front()
            {
                self.first_posted += 1;
                port.requests -= 1;
                if let Some(piece) = piece {
                    self.piece_bytes -= piece.range.len();
                    done(piece, buffer.as_mut().map(|buffer| port.pool.bytes(buffer)));
                }
                buffer
                    .into_iter()
                    .for_each(|buffer| port.pool.give_back(buffer));
            }
        }
        self.failure = self.failure.take().or(failure);
    }
}

/// Takes a completion whose queue pair is gone.
pub(super) fn discard(port: &mut Port, completion: Completion) {
    if completion.id & IS_REQUEST == 0 {
        port.recycle(Buffer::from_id(completion.id));
    }
}
