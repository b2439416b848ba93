//! What a port's connections share. It is set up when the first is made.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::event::epoll::{self, EventData, EventFlags};

use super::discovery::Found;
use super::objects::{Domain, Queues, Span};
use super::pinning::explain;
use super::pool::{BUFFER, Buffer, Pool, SLAB};

/// The chunks that a channel may have under way.
pub(super) const CREDITS: usize = 16;
/// Beside its chunks, a peer can have its greeting and two returns of credit under way.
const RECEIVES_PER_CHANNEL: usize = CREDITS + 3;
/// With more connections than these serve, a sender may have to wait for a buffer.
const MAX_RECEIVES: usize = 4096;
const MAX_COMPLETIONS: usize = 16 << 10;
/// Buffers for sends and short transfers.
const MAX_SENDING: usize = 1024;
/// Where memory is short, receives leave this many buffers for sending.
const LEAST_SENDING: usize = 24;
/// Receives are posted again in batches of this many.
const REFILL: usize = 4;

pub(super) struct Port {
    pub queues: Arc<Queues>,
    pub pool: Pool,
    /// Takes the bytes of reads that serve only as a fence, and gives those of greetings.
    scratch: Buffer,
    pub channels: usize,
    /// Receives that are posted, or whose bytes have yet to be read.
    receives: usize,
    /// How many of them may have vanished with queue pairs that were not seen to give them back.
    pub doubtful_receives: usize,
    max_receives: usize,
    /// Requests of all send queues that have not been seen to complete. After a failure each gives
    /// a completion, so they must fit the completion queue beside the receives.
    pub requests: usize,
    pub max_requests: usize,
    /// Why the pool has stopped growing, until that is reported.
    pub shortage: Option<String>,
    /// Off after a failure, until the next tick: a long message may have had the memory.
    pub can_grow: bool,
    pub has_failed: bool,
}

impl Port {
    /// A completion makes `poller` readable, once that has been requested.
    pub fn open(found: &Found, poller: &OwnedFd) -> Result<Self, String> {
        let completions = found.limits.completions.min(MAX_COMPLETIONS);
        let max_receives = found
            .limits
            .shared_receives
            .min(MAX_RECEIVES)
            .min(completions / 2);
        let open = || -> io::Result<_> {
            let domain = Domain::new(found.context.clone())?;
            let mut pool = Pool::new(domain.clone());
            pool.grow()?;
            let queues = Queues::new(domain, max_receives, completions)?;
            epoll::add(
                poller,
                queues.notices()?,
                EventData::new_u64(0),
                EventFlags::IN,
            )?;
            Ok((queues, pool))
        };
        // Adapters pin their queues too, at about 64 bytes an entry.
        let need = SLAB + 64 * (completions + max_receives);
        let (queues, mut pool) =
            open().map_err(|cause| explain(&format!("set up {}", found.name()), &cause, need))?;
        Ok(Self {
            queues,
            scratch: pool.take().expect("the pool has grown"),
            pool,
            channels: 0,
            receives: 0,
            doubtful_receives: 0,
            max_receives,
            requests: 0,
            max_requests: completions - max_receives,
            shortage: None,
            can_grow: true,
            has_failed: false,
        })
    }

    fn grow(&mut self) -> bool {
        if self.can_grow
            && let Err(cause) = self.pool.grow()
        {
            self.can_grow = false;
            self.shortage = Some(explain(
                "add buffers for verbs, which slows it",
                &cause,
                SLAB,
            ));
        }
        self.can_grow
    }

    /// A buffer to send from or read into.
    pub fn take_buffer(&mut self) -> Option<Buffer> {
        if self.pool.available() == 0 && self.pool.total() - self.receives < MAX_SENDING {
            self.grow();
        }
        self.pool.take()
    }

    pub fn scratch(&self, len: usize) -> Span {
        self.pool.span(&self.scratch, len)
    }

    /// Takes back a buffer that a receive had.
    pub fn recycle(&mut self, buffer: Buffer) {
        self.receives -= 1;
        self.pool.give_back(buffer);
    }

    fn has_spare_buffer(&self) -> bool {
        self.pool.available() > 0 && self.receives + LEAST_SENDING < self.pool.total()
    }

    /// Posts enough receives for every connection's credits, as far as memory goes.
    pub fn refill(&mut self) {
        let wanted = (self.channels * RECEIVES_PER_CHANNEL + self.doubtful_receives + REFILL)
            .min(self.max_receives);
        if self.receives + REFILL > wanted || self.has_failed {
            return;
        }
        let mut batch = Vec::new();
        while self.receives < wanted
            && (self.has_spare_buffer() || self.grow())
            && let Some(buffer) = self.pool.take()
        {
            let span = self.pool.span(&buffer, BUFFER);
            batch.push((buffer.into_id(), span));
            self.receives += 1;
        }
        // SAFETY: the buffers are registered for writing, and come back only through a completion.
        self.has_failed = unsafe { self.queues.post_receives(&batch) }.is_err();
    }
}
