//! One process's end of all its connections.

use std::fmt;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;
use std::time::Duration;

use rucx_params::Config;

use super::buffer::Loan;
use super::driver::{Driver, warn};
use super::request::Queue;
use super::{Endpoint, Error, Outcome, PeerId, Request, Sink, Tags};
use crate::datatype::BlockMut;
use crate::sys::random;
use crate::types::address::Address;
use crate::types::completion::{Status, Token};
use crate::types::endpoint;
use crate::types::envelope::Pattern;
use crate::types::error::Error as Cause;
use crate::worker::{self as raw, Identity};

/// One end of any number of connections. Its clones are handles to the same worker, and any thread
/// may call it.
///
/// A worker has no thread that moves data. That happens while some thread is in a blocking call, in
/// [`Request::wait`], in [`progress`](Self::progress) or in [`wait`](Self::wait).
///
/// The worker ends when its last handle is dropped, counting endpoints, regions and requests. Unless
/// [`close`](Self::close) is done by then, it tries for a second to finish its sends, and fails those
/// that are left.
#[derive(Clone)]
pub struct Worker(pub(super) Arc<Driver>);

fn read_parameters(parameters: &[(&str, &str)]) -> Result<Config, Error> {
    let variable = |name: &str| format!("RUCX_{}", name.to_ascii_uppercase());
    let mut environment: Vec<_> = (parameters.iter().rev())
        .map(|&(name, value)| (variable(name), value.to_owned()))
        .collect();
    let resolve =
        |environment: &[_]| rucx_params::resolve(&|_| None, environment).map_err(Error::invalid);
    if let Some(unknown) = resolve(&environment)?.warnings.first() {
        return Err(Error::invalid(unknown.replace(" is ignored", "")));
    }
    let text = |bytes: std::ffi::OsString| bytes.to_string_lossy().into_owned();
    // The first entry of a name counts.
    environment.extend(std::env::vars_os().map(|(name, value)| (text(name), text(value))));
    let resolved = resolve(&environment)?;
    resolved.warnings.iter().for_each(|warning| warn(warning));
    Ok(resolved.config)
}

/// What a receive or probe accepts.
#[derive(Clone, Copy)]
pub(super) struct Wanted {
    pub pattern: Pattern,
    pub from: Option<endpoint::Endpoint>,
}

impl Worker {
    /// Starts a worker, with the parameters that `RUCX_*` variables set.
    pub fn new() -> Result<Self, Error> {
        Self::with_parameters(&[])
    }

    /// Starts a worker, with parameters whose names and values come before the environment's.
    ///
    /// ```
    /// let worker = rucx::Worker::with_parameters(&[("devices", "lo"), ("peer_timeout", "5s")])?;
    /// # Ok::<(), rucx::Error>(())
    /// ```
    pub fn with_parameters(parameters: &[(&str, &str)]) -> Result<Self, Error> {
        let config = read_parameters(parameters)?;
        let host = rustix::system::uname();
        let identity = Identity {
            name: u64::from_ne_bytes(random().map_err(Error::of)?),
            label: format!(
                "the worker on {} (pid {})",
                host.nodename().to_string_lossy(),
                std::process::id()
            ),
            local_peers: 1,
            warn,
        };
        let core = raw::Worker::for_library(&config, identity).map_err(Error::of)?;
        Driver::new(core, config).map(Self)
    }

    /// What a peer needs for [`connect`](Self::connect). It holds a secret key, so whoever can read
    /// it can become a peer. The address may go anywhere, so from now on the worker listens beyond loopback.
    pub fn address(&self) -> &[u8] {
        if let Err(error) = self.0.core.listen_everywhere() {
            warn(&error.to_string());
        }
        self.0.core.address()
    }

    /// The endpoint of the worker with that address, which may be this one. The call does not wait:
    /// if the peer cannot be reached, operations and [`Endpoint::on_error`] say so. Only one of two
    /// workers needs to connect.
    ///
    /// Two workers share one such connection, whoever asks for it. Once it has been [closed](Endpoint::close) or lost, and
    /// all that it has brought is read, this makes a new one.
    pub fn connect(&self, address: &[u8]) -> Result<Endpoint, Error> {
        self.0.check_open()?;
        self.0.core.expect_calls_from(address).map_err(Error::of)?;
        let mut address = Address::decode(address).map_err(Error::of)?;
        let handle = self.0.core.act(|engine| {
            address.connection = engine.shared_connection(address.name);
            engine.connect(address, None)
        });
        Ok(Endpoint::new(&self.0, handle))
    }

    /// The endpoint of a peer that one of this worker's receives has named.
    /// If that one is lost and has been forgotten, its operations fail.
    pub fn endpoint(&self, peer: PeerId) -> Endpoint {
        Endpoint::new(
            &self.0,
            self.0.core.act(|engine| engine.handle_with(peer.0)),
        )
    }

    /// How many connections it keeps anything for. One that is closed or lost counts until its handles are
    /// dropped, all that it has brought is read, and there has been some progress.
    pub fn connection_count(&self) -> usize {
        self.0.core.act(|engine| engine.connection_count())
    }

    #[inline(always)]
    pub(super) fn wanted(&self, from: Option<&Endpoint>, tags: Tags) -> Result<Wanted, Cause> {
        if from.is_some_and(|from| !Arc::ptr_eq(&from.driver, &self.0)) {
            return Err(Cause::ForeignEndpoint);
        }
        let pattern = tags.pattern(from.map(|from| from.handle.serial));
        let from = from.map(|from| from.handle.peer);
        Ok(Wanted { pattern, from })
    }

    #[inline(always)]
    fn post(
        &self,
        Wanted { pattern, from }: Wanted,
        loan: Loan<BlockMut>,
        token: Token,
    ) -> Option<Status> {
        let core = &self.0.core;
        match loan.block() {
            Some(block) => (core.receive_block(pattern, from, block, token)).map(Status::Done),
            None => (core.receive(pattern, from, loan.into_buffer(), Some(token))).finished(),
        }
    }

    /// Waits for the oldest message from that peer with one of those [`Tags`]; `None` accepts any. The loss of a
    /// named peer fails the receive, but one from any peer goes on waiting.
    #[inline]
    pub fn receive(
        &self,
        from: Option<&Endpoint>,
        tags: impl Into<Tags>,
        buffer: &mut (impl Sink + ?Sized),
    ) -> Result<Outcome, Error> {
        let wanted = self.wanted(from, tags.into()).map_err(Error::of)?;
        (self.0).run_into(buffer, |loan, token| self.post(wanted, loan, token))
    }

    /// Starts a [receive](Self::receive) as a request. Receives get their messages in the order in which they were started.
    #[inline]
    pub fn start_receive<B: Sink + Send + 'static>(
        &self,
        from: Option<&Endpoint>,
        tags: impl Into<Tags>,
        mut buffer: B,
    ) -> Request<B> {
        match self.wanted(from, tags.into()) {
            Ok(wanted) => {
                let at_once = |loan: Loan<BlockMut>| {
                    self.0
                        .core
                        .try_receive(wanted.pattern, loan.block()?)
                        .map(Status::Done)
                };
                if let Some(status) = self.0.try_filling(&mut buffer, at_once) {
                    return Request::ended(status, buffer);
                }
                let queue = Some(Queue::Receives);
                Request::start_into(&self.0, buffer, queue, |loan, token| {
                    self.post(wanted, loan, token)
                })
            }
            Err(cause) => Request::ended(Status::failed(&cause), buffer),
        }
    }

    /// The endpoints whose [streams](Endpoint::stream) have bytes that no receive waits for, or an end
    /// or a failure that none has met. It makes no progress.
    pub fn readable(&self) -> Vec<Endpoint> {
        self.0.core.act(|engine| {
            let peers = engine.readable().to_vec().into_iter();
            Vec::from_iter(peers.map(|peer| Endpoint::new(&self.0, engine.handle_of(peer))))
        })
    }

    /// Done when all earlier puts, gets and atomics are complete, here and at their targets.
    pub fn flush(&self) -> Request<()> {
        Request::start(&self.0, (), None, |(), token| {
            self.0.scope.flush_all(Some(token)).finished()
        })
    }

    /// Cancels the receives that wait, drops what has arrived unread, and refuses new operations. Done
    /// when the earlier sends have left. Peers learn of it once all handles are dropped, as a loss;
    /// only [`Stream::finish`](crate::Stream::finish) gives a stream a clean end.
    pub fn close(&self) -> Request<()> {
        Request::start(&self.0, (), None, |(), token| {
            self.0.close(Some(token)).finished()
        })
    }

    /// Moves data, greets callers, and runs callbacks and handlers, without waiting. Returns whether anything happened.
    #[inline]
    pub fn progress(&self) -> bool {
        self.0.progress()
    }

    /// Makes [progress](Self::progress), and waits up to about `timeout` for something to happen, such as a message or a new
    /// [caller](crate::Caller). It spins for 2 ms, and
    /// then sleeps. A progress thread is a loop around this.
    pub fn wait(&self, timeout: Duration) -> bool {
        let is_woken = || self.0.is_woken.load(Relaxed) && self.0.is_woken.swap(false, SeqCst);
        let news = self.0.wait_for(timeout, |has_events| {
            (has_events || is_woken()).then_some(())
        });
        news.is_some()
    }

    /// Ends one thread's [`wait`](Self::wait), or an event loop's sleep. If there is none, the next does not begin.
    pub fn wake(&self) {
        self.0.is_woken.store(true, SeqCst);
        // Pairs with the fence in `arm`: either this sees that it is armed, or that sees the flag.
        fence(SeqCst);
        self.0.core.wake_waiters();
        self.0.fd.wake_if_armed();
    }

    /// Prepares an event loop's sleep on the worker's [descriptor](AsFd). Returns false if there is
    /// work, in which case the loop calls [`progress`](Self::progress) and tries again.
    ///
    /// After true, the descriptor becomes readable when a peer sends or dials, when another thread starts an
    /// operation, and at least every 50 ms for the worker's timers. It stays so until the next call, so
    /// only one loop can sleep on it.
    pub fn arm(&self) -> bool {
        let is_quiet = self.0.arm();
        fence(SeqCst);
        is_quiet && !self.0.is_woken.swap(false, SeqCst)
    }
}

/// The descriptor that [`Worker::arm`] prepares. It is only to be polled.
impl AsFd for Worker {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.fd.as_fd()
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker").finish_non_exhaustive()
    }
}
