//! The calls on windows.

use super::progress::Engine;
use crate::datatype::{BlockMut, Buffer};
use crate::link::Links;
use crate::memory::{Exposure, LockMode, Source};
use crate::proto::window::{Access, ChannelId, Closing, Signal, WindowId};
use crate::types::completion::{Started, Status, Token};
use crate::types::endpoint::Endpoint;
use crate::types::envelope::Message;
use crate::types::error::Error;

/// What starting an access to a window gave.
pub struct Begun {
    /// Whether its token will be completed. Otherwise it has none, or its buffers are free.
    pub is_pending: bool,
    /// Whether the channel holds so much that the caller should wait for that to leave.
    pub is_backlogged: bool,
}

impl<L: Links> Engine<L> {
    /// `on_host` processes of this host have a part of it.
    pub fn open_window(&mut self, id: WindowId, exposure: Exposure, on_host: usize) {
        self.inner.windows.pinners = self.may_pin.then_some(on_host);
        self.inner.windows.open(id, exposure);
    }

    /// The engine touches its memory no more, and cancels what is under way.
    pub fn close_window(&mut self, id: WindowId) {
        for (peer, key) in self.inner.windows.close(id) {
            let out = &mut self.inner.shared.writer(peer, &mut self.lanes);
            if let Some(operation) = out.operations.active(key) {
                operation.failure = Some(Error::WorkerClosed.into());
                operation.is_retracted = true;
                // The link may have yet to read a buffer that this end frees.
                out.hold_until_departure(key);
                out.operations.settle(key, 1);
                out.mark_busy();
            }
        }
    }

    pub fn exposure(&mut self, id: WindowId) -> &mut Exposure {
        self.inner.windows.exposure(id)
    }

    pub fn channel(&mut self, id: WindowId, peer: Endpoint) -> ChannelId {
        self.inner
            .windows
            .channel(id, peer)
            .expect("the window is open")
    }

    /// The accesses that follow hold the target's lock, until a synchronisation unlocks it.
    #[inline]
    pub fn lock_window(&mut self, channel: ChannelId, mode: LockMode) {
        self.inner.windows.origin(channel).lock(mode);
    }

    /// As [`Engine::write_window`] for one with no plan, if that takes only a copy. It becomes the first
    /// that waits for a poll only if it `may_begin`.
    #[inline(always)]
    pub fn try_write_window(
        &mut self,
        channel: ChannelId,
        access: Access,
        operand: Source,
        may_begin: bool,
    ) -> bool {
        self.inner
            .windows
            .try_append(&mut self.inner.shared, channel, access, operand, may_begin)
    }

    /// As [`Engine::access_window`] for a short one that fetches and has no plan, if a ring takes it at once.
    #[inline(always)]
    pub fn try_fetch_window(
        &mut self,
        channel: ChannelId,
        access: Access,
        buffers: (Source, BlockMut),
    ) -> bool {
        self.inner.windows.try_fetch(
            &mut self.inner.shared,
            &mut self.lanes,
            channel,
            access,
            buffers,
        )
    }

    /// Starts a synchronisation with no operation, if a ring takes all that is queued. It has ended once the
    /// channel [is answered](Engine::is_answered), and any later synchronisation covers it.
    #[inline(always)]
    pub fn try_synchronise(&mut self, channel: ChannelId, closing: Closing) -> bool {
        self.inner
            .windows
            .try_send_open(&mut self.inner.shared, &mut self.lanes, channel, closing)
    }

    /// Whether the target has answered all that has left, and has refused none of it.
    #[inline(always)]
    pub fn is_answered(&mut self, channel: ChannelId) -> bool {
        self.inner.windows.origin(channel).is_answered()
    }

    /// As [`Engine::access_window`], for a short one that fetches nothing. Returns whether the channel
    /// is backlogged.
    #[inline(always)]
    pub fn write_window(
        &mut self,
        channel: ChannelId,
        access: Access,
        operand: Source,
    ) -> Result<bool, Box<Error>> {
        let queued =
            self.inner
                .windows
                .write_short(&mut self.inner.shared, channel, access, operand)?;
        if queued.is_due {
            self.send_queued(queued.peer);
        }
        Ok(queued.is_backlogged)
    }

    /// The buffers are the operand and the room for what is fetched. They are in use until the token is
    /// completed, or a later synchronisation has ended. It may wait for a poll, so that others can join it.
    #[inline]
    pub fn access_window(
        &mut self,
        channel: ChannelId,
        access: Access,
        buffers: (Buffer, Option<Buffer>),
        token: Option<Token>,
    ) -> Result<Begun, Box<Error>> {
        let queued = self.inner.windows.start(
            &mut self.inner.shared,
            channel,
            access,
            buffers,
            token.is_some(),
        )?;
        if queued.is_due && !self.try_synchronise(channel, Closing::default()) {
            self.lanes.link.expect(queued.peer);
            self.send_queued(queued.peer);
        }
        let is_pending = match queued
            .operation
            .map(|key| self.inner.shared.operations.hand_over(key, token))
        {
            Some(Started::Finished(Status::Failed(error))) => return Err(error),
            started => matches!(started, Some(Started::Pending(_))),
        };
        Ok(Begun {
            is_pending,
            is_backlogged: queued.is_backlogged,
        })
    }

    /// Ends when the channel's earlier accesses are complete. It fails if one has that had no token.
    /// Without a token of its own it goes on unobserved.
    #[inline]
    pub fn synchronise(
        &mut self,
        channel: ChannelId,
        closing: Closing,
        token: Option<Token>,
    ) -> Started {
        let (peer, operation) =
            match self
                .inner
                .windows
                .synchronise(&mut self.inner.shared, channel, closing)
            {
                Ok(queued) => queued,
                Err(status) => return Started::Finished(status),
            };
        self.inner.shared.operations[operation].is_detached = token.is_none();
        self.lanes.link.expect(peer);
        self.send_queued(peer);
        match token {
            Some(_) => self.inner.shared.operations.hand_over(operation, token),
            None => Started::Finished(Status::Done(Message::NONE)),
        }
    }

    /// Follows the release, by loads and stores, of a lock that others wait for.
    pub fn nudge(&mut self, channel: ChannelId) {
        let peer = self.inner.windows.nudge(&mut self.inner.shared, channel);
        self.send_queued(peer);
    }

    /// Takes one such signal of the channel's peer, and returns whether one had come.
    #[inline]
    pub fn take_signal(&mut self, channel: ChannelId, signal: Signal) -> Result<bool, Box<Error>> {
        let Err(peer) = self.inner.windows.take_signal(channel, signal) else {
            return Ok(true);
        };
        self.lanes.link.expect(peer);
        self.inner.shared.peers[peer]
            .failure()
            .map_or(Ok(false), |error| Err(error.clone().into()))
    }

    pub fn blocker(&mut self, channel: ChannelId) -> Option<u64> {
        self.inner.windows.origin(channel).blocker
    }
}
