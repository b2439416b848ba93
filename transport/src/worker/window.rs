//! This worker's part of a window, and its way to the others'.

use std::sync::Arc;

use super::handle::Worker;
use crate::datatype::{BlockMut, Buffer};
use crate::memory::{AttachError, ExposedRange, Exposure, LockMode, Source};
use crate::proto::window::{Access, ChannelId, Closing, Signal, WindowId};
use crate::proto::{Begun, LONGEST_BATCHED};
use crate::types::completion::{Started, Token};
use crate::types::endpoint::Endpoint;
use crate::types::error::Error;

/// While it lives, every peer that knows its id can access the memory. The calls that take a channel are
/// those of the engine, and panic unless it is this window's or another open one's.
pub struct Window {
    worker: Arc<Worker>,
    id: WindowId,
}

impl Window {
    /// The most bytes that [`Window::write`] takes.
    pub const LONGEST_WRITE: usize = LONGEST_BATCHED;

    /// `on_host` processes of this host have a part of it.
    pub fn open(worker: &Arc<Worker>, id: WindowId, exposure: Exposure, on_host: usize) -> Self {
        worker.lock().engine.open_window(id, exposure, on_host);
        Self {
            worker: worker.clone(),
            id,
        }
    }

    /// Adds a region to a dynamic window, at the displacement that is its address.
    pub fn attach(&self, region: ExposedRange) -> Result<(), AttachError> {
        self.worker.lock().engine.exposure(self.id).attach(region)
    }

    /// Returns whether something was attached at that address.
    pub fn detach(&self, address: usize) -> bool {
        self.worker.lock().engine.exposure(self.id).detach(address)
    }

    pub fn channel(&self, peer: Endpoint) -> ChannelId {
        self.worker.lock().engine.channel(self.id, peer)
    }

    #[inline]
    pub fn lock(&self, channel: ChannelId, mode: LockMode) {
        self.worker.lock().engine.lock_window(channel, mode);
    }

    /// As [`Window::write`] for an access with no plan, if that takes only a copy.
    #[inline(always)]
    pub fn try_write(&self, channel: ChannelId, access: Access, operand: Source) -> bool {
        let Some(mut core) = self.worker.try_lock() else {
            return false;
        };
        // Whoever sleeps on the links would not send it.
        let may_begin = !core.has_sleeper() && !self.worker.has_threads();
        core.engine
            .try_write_window(channel, access, operand, may_begin)
    }

    /// As [`Window::access`] for a short one that fetches and has no plan, if it can leave at once.
    #[inline(always)]
    pub fn try_fetch(
        &self,
        channel: ChannelId,
        access: Access,
        buffers: (Source, BlockMut),
    ) -> bool {
        (self.worker.try_lock()).is_some_and(
            #[inline(always)]
            |mut core| core.engine.try_fetch_window(channel, access, buffers),
        )
    }

    /// Makes a synchronisation by the shortest path, if its target is on this host and answers within a moment.
    /// It then returns whether it has polled. Otherwise the error is the one that has yet to be made.
    #[inline(always)]
    pub fn try_synchronise(&self, channel: ChannelId, closing: Closing) -> Result<bool, Closing> {
        let mut core = self.worker.lock();
        if !core.engine.try_synchronise(channel, closing) {
            return Err(closing);
        } else if core.engine.is_answered(channel) {
            return Ok(false);
        }
        drop(core);
        match self
            .worker
            .poll_briefly(|| self.worker.lock().engine.is_answered(channel))
        {
            true => Ok(true),
            false => Err(Closing::default()),
        }
    }

    /// Copies a short put or accumulate. Returns whether the channel is backlogged.
    #[inline(always)]
    pub fn write(
        &self,
        channel: ChannelId,
        access: Access,
        operand: Source,
    ) -> Result<bool, Box<Error>> {
        assert!(0 < access.len && access.len <= Self::LONGEST_WRITE);
        self.worker.act_and_leave(
            #[inline(always)]
            |engine| engine.write_window(channel, access, operand),
        )
    }

    /// Neither buffer may have a custom layout.
    #[inline]
    pub fn access(
        &self,
        channel: ChannelId,
        access: Access,
        buffers: (Buffer, Option<Buffer>),
        token: Option<Token>,
    ) -> Result<Begun, Box<Error>> {
        self.worker
            .act_and_leave(|engine| engine.access_window(channel, access, buffers, token))
    }

    #[inline]
    pub fn synchronise(
        &self,
        channel: ChannelId,
        closing: Closing,
        token: Option<Token>,
    ) -> Started {
        self.worker
            .act_and_leave(|engine| engine.synchronise(channel, closing, token))
    }

    pub fn nudge(&self, channel: ChannelId) {
        self.worker.act_and_leave(|engine| engine.nudge(channel));
    }

    #[inline]
    pub fn take_signal(&self, channel: ChannelId, signal: Signal) -> Result<bool, Box<Error>> {
        self.worker.lock().engine.take_signal(channel, signal)
    }

    /// Whether such a signal has been taken, after polling for a moment.
    #[inline(always)]
    pub fn poll_for_signal(&self, channel: ChannelId, signal: Signal) -> bool {
        self.worker
            .poll_briefly(|| matches!(self.take_signal(channel, signal), Ok(true)))
    }

    /// The name of a worker that keeps this one from the target's lock, if the target has told.
    pub fn blocker(&self, channel: ChannelId) -> Option<u64> {
        self.worker.lock().engine.blocker(channel)
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        self.worker.lock().engine.close_window(self.id);
    }
}
