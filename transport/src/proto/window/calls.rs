//! What this worker does as an origin.

use super::frame::Signal;
use super::origin::{Access, Closing, Origin};
use super::results::Fetch;
use super::state::{Channel, ChannelId};
use crate::datatype::{BlockMut, Buffer};
use crate::link::Links;
use crate::memory::Source;
use crate::proto::lanes::Lanes;
use crate::proto::peer::Shared;
use crate::proto::select::LONGEST_BATCHED;
use crate::types::completion::Status;
use crate::types::endpoint::Endpoint;
use crate::types::envelope::Message;
use crate::types::error::Error;
use crate::types::slab::SlabKey;

use super::origin::new_operation;
use super::protocol::Windows;

/// What queueing an access has come to.
pub(in crate::proto) struct Queued {
    pub peer: Endpoint,
    /// Present if its end has been asked for, and has yet to come.
    pub operation: Option<SlabKey>,
    /// Whether the queue should leave now, with no wait for further accesses.
    pub is_due: bool,
    pub is_backlogged: bool,
}

impl Windows {
    #[inline(always)]
    pub fn origin(&mut self, ChannelId(key): ChannelId) -> &mut Origin {
        &mut self.channels[key].origin
    }

    /// As [`Origin::try_append`]. If the channel holds nothing, it begins a batch only if it `may_list` that.
    #[inline(always)]
    pub fn try_append(
        &mut self,
        shared: &mut Shared,
        ChannelId(key): ChannelId,
        access: Access,
        operand: Source,
        may_list: bool,
    ) -> bool {
        let channel = &mut self.channels[key];
        if channel.origin.has_room() {
            return channel.origin.try_append(access, operand);
        }
        let peer = &shared.peers[channel.peer];
        if channel.origin.has_queued() || !peer.is_open() || !may_list {
            return false;
        }
        let is_begun =
            channel
                .origin
                .try_begin_batch(peer.protocols().window_batch(), access, operand);
        if is_begun {
            self.ready.list(key, channel, shared);
        }
        is_begun
    }

    /// As [`Origin::try_fetch`].
    #[inline(always)]
    pub fn try_fetch(
        &mut self,
        shared: &mut Shared,
        lanes: &mut Lanes<impl Links>,
        ChannelId(key): ChannelId,
        access: Access,
        (operand, result): (Source, BlockMut),
    ) -> bool {
        let Channel {
            origin,
            peer,
            window,
            ..
        } = &mut self.channels[key];
        let out = &mut shared.writer(*peer, lanes);
        out.peer.is_open()
            && origin.try_fetch(out, self.windows[*window].id, access, operand, result)
    }

    /// As [`Origin::try_send_open`].
    #[inline(always)]
    pub fn try_send_open(
        &mut self,
        shared: &mut Shared,
        lanes: &mut Lanes<impl Links>,
        ChannelId(key): ChannelId,
        closing: Closing,
    ) -> bool {
        let Channel {
            origin,
            peer,
            window,
            ..
        } = &mut self.channels[key];
        let out = &mut shared.writer(*peer, lanes);
        let is_sent =
            out.peer.is_open() && origin.try_send_open(out, self.windows[*window].id, closing);
        out.lanes.link.expect(*peer);
        is_sent
    }

    /// Queues an access of up to [`LONGEST_BATCHED`] bytes that fetches nothing.
    #[inline(always)]
    pub fn write_short(
        &mut self,
        shared: &mut Shared,
        ChannelId(key): ChannelId,
        access: Access,
        operand: Source,
    ) -> Result<Queued, Box<Error>> {
        let channel = &mut self.channels[key];
        let peer = &shared.peers[channel.peer];
        if let Some(error) = peer.failure() {
            return Err(error.clone().into());
        }
        let limit = peer.protocols().window_batch();
        channel.origin.add_short(access, operand, None, limit);
        self.ready.list(key, channel, shared);
        let is_due = channel.origin.unsent() >= limit;
        Ok(Queued {
            peer: channel.peer,
            operation: None,
            is_due,
            is_backlogged: is_due && channel.origin.is_backlogged(),
        })
    }

    /// Queues any access. One that `is_observed` gets an operation, unless its buffers are free at once.
    #[inline]
    pub fn start(
        &mut self,
        shared: &mut Shared,
        ChannelId(key): ChannelId,
        access: Access,
        (operand, result): (Buffer, Option<Buffer>),
        is_observed: bool,
    ) -> Result<Queued, Box<Error>> {
        assert!(access.action.fetches() == result.is_some() && access.len > 0);
        let channel = &mut self.channels[key];
        let (peer, origin) = (&shared.peers[channel.peer], &mut channel.origin);
        if let Some(error) = peer.failure() {
            return Err(error.clone().into());
        }
        let (limit, is_short) = (
            peer.protocols().window_batch(),
            access.len <= LONGEST_BATCHED,
        );
        let needs_operation = is_observed && (result.is_some() || !is_short);
        let is_awaited = needs_operation || result.is_some() && origin.is_idle();
        let operation =
            needs_operation.then(|| shared.operations.insert(new_operation(channel.peer)));
        if is_short {
            let fetch = result.map(|buffer| Fetch {
                buffer,
                len: access.len,
                done: 0,
                operation,
            });
            origin.add_short(access, (&operand).into(), fetch, limit);
        } else {
            origin.add_long(access, operand, result, operation, limit);
        }
        let (is_due, is_backlogged) = (
            is_awaited || origin.unsent() >= limit,
            origin.is_backlogged(),
        );
        self.ready.list(key, channel, shared);
        Ok(Queued {
            peer: channel.peer,
            operation,
            is_due,
            is_backlogged,
        })
    }

    /// Queues a synchronisation, and returns its peer and operation. If it needs none, the error is how it
    /// ends at once.
    #[inline]
    pub fn synchronise(
        &mut self,
        shared: &mut Shared,
        ChannelId(key): ChannelId,
        closing: Closing,
    ) -> Result<(Endpoint, SlabKey), Status> {
        let channel = &mut self.channels[key];
        if let Some(error) = shared.peers[channel.peer].failure() {
            return Err(Status::failed(error));
        } else if channel.origin.is_settled(closing, &mut shared.operations) {
            return Err(channel
                .origin
                .results
                .take_failure()
                .map_or(Status::Done(Message::NONE), Status::Failed));
        }
        let operation = shared.operations.insert(new_operation(channel.peer));
        channel.origin.add_sync(closing, operation);
        self.ready.list(key, channel, shared);
        Ok((channel.peer, operation))
    }

    /// Tells the target that its lock has been released. Returns the peer.
    pub fn nudge(&mut self, shared: &mut Shared, ChannelId(key): ChannelId) -> Endpoint {
        let channel = &mut self.channels[key];
        channel.origin.add_nudge();
        self.ready.list(key, channel, shared);
        channel.peer
    }

    /// Takes one of the peer's signals, if one has come. Otherwise it returns the peer.
    #[inline]
    pub fn take_signal(
        &mut self,
        ChannelId(key): ChannelId,
        signal: Signal,
    ) -> Result<(), Endpoint> {
        let Channel { target, peer, .. } = &mut self.channels[key];
        let count = &mut target.signals[signal as usize];
        *count = count.checked_sub(1).ok_or(*peer)?;
        Ok(())
    }
}
