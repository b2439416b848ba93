//! What a port's connections share. It is set up when the first is made.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::process::{Resource, getrlimit};

use super::channel::RECEIVES_PER_CHANNEL;
use super::device::Found;
use super::objects::{Domain, Queues, Span};
use super::pool::{BUFFER, Buffer, Pool, SLAB};

/// With more connections than these serve, a sender may have to wait for a buffer.
const MAX_RECEIVES: usize = 4096;
const MAX_COMPLETIONS: usize = 16 << 10;
/// Buffers for sends and short transfers.
const MAX_SENDING: usize = 1024;
/// Receives are posted again in batches of this many.
const REFILL: usize = 4;

/// Why `action` failed. If that may be the limit on locked memory, it says so, with the `need`.
pub(super) fn explain(action: &str, cause: &io::Error, need: usize) -> String {
    let limit = getrlimit(Resource::Memlock).current;
    match (cause.raw_os_error(), limit) {
        (Some(libc::ENOMEM | libc::EPERM | libc::EAGAIN), Some(limit)) => format!(
            "cannot {action}: `ulimit -l` allows {} KiB of locked memory, and this needs a further {} KiB; raise it, best to unlimited",
            limit >> 10,
            need.div_ceil(1024)
        ),
        _ => format!("cannot {action}: {cause}"),
    }
}

pub(super) struct Port {
    pub queues: Arc<Queues>,
    pub pool: Pool,
    /// Takes the bytes of reads that serve only as a fence.
    scratch: Buffer,
    pub channels: usize,
    /// Receives that are posted, or whose bytes have yet to be read.
    receives: usize,
    max_receives: usize,
    /// Requests of all send queues that have not been seen to complete. After a failure each gives
    /// a completion, so they must fit the completion queue beside the receives.
    pub requests: usize,
    pub max_requests: usize,
    /// Why the pool has stopped growing, until that is reported.
    pub shortage: Option<String>,
    can_grow: bool,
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

    pub fn scratch(&self) -> Span {
        self.pool.span(&self.scratch, 1)
    }

    /// Takes back a buffer that a receive had.
    pub fn recycle(&mut self, buffer: Buffer) {
        self.receives -= 1;
        self.pool.give_back(buffer);
    }

    /// Posts enough receives for every connection's credits. Where memory is short, half of the
    /// buffers are kept for sending.
    pub fn refill(&mut self) {
        let wanted = (self.channels * RECEIVES_PER_CHANNEL + REFILL).min(self.max_receives);
        if self.receives + REFILL > wanted || self.has_failed {
            return;
        }
        let mut batch = Vec::new();
        while self.receives < wanted
            && (self.pool.available() > 0 || self.grow())
            && (self.can_grow || self.receives < self.pool.total() / 2)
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
