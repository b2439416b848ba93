//! The engine's calls, each under the worker's lock.

use std::time::Instant;

use super::handle::Worker;
use crate::datatype::{Block, BlockMut, Buffer};
use crate::memory::stillness;
use crate::proto::snapshot::{Pending, Snapshot, UnexpectedInfo};
use crate::types::address::Address;
use crate::types::completion::{CompletionHandler, Matched, Request, SendMode, Started, Token};
use crate::types::endpoint::Endpoint;
use crate::types::envelope::{Envelope, Message, Pattern, Revocation};
use crate::types::error::Error;
use crate::types::statistics::{Choice, Stats};

/// A new peer takes one round to be let in, and another to be heard.
const QUIET_ROUNDS: usize = 3;
/// Ends the rounds although a peer keeps sending.
const MAX_ROUNDS: usize = 10_000;

impl Worker {
    /// Lets peers on other hosts connect. A worker publishes all its addresses, but at first listens
    /// only within its host.
    pub fn listen_everywhere(&self) -> Result<(), Error> {
        self.lock().engine.link().listen_everywhere()
    }

    /// Listens beyond this host if the worker with that address needs that to reach this one.
    pub fn expect_calls_from(&self, address: &[u8]) -> Result<(), Error> {
        let address = Address::decode(address)?;
        self.lock().engine.link().expect_calls_from(&address)
    }

    /// Whether [`Worker::listen_everywhere`] has anything left to open.
    pub fn has_closed_ports(&self) -> bool {
        self.lock().engine.link().has_closed_ports()
    }

    /// The endpoint of the worker called `name`. If that is new, `look_up` is asked for its
    /// address with no lock held. Nothing is opened until the first send.
    pub fn endpoint(
        &self,
        name: u64,
        look_up: impl FnOnce() -> Result<Vec<u8>, Error>,
    ) -> Result<Endpoint, Error> {
        let known = self.lock().engine.find_endpoint(name);
        known.map_or_else(|| self.endpoint_at(name, &look_up()?), Ok)
    }

    /// The endpoint of the worker at `address`, which from now on is the one called `name`.
    pub fn endpoint_at(&self, name: u64, address: &[u8]) -> Result<Endpoint, Error> {
        let address = Address::decode(address)?;
        if address.name != name {
            return Err(Error::BadAddress);
        }
        let engine = &mut self.lock().engine;
        engine.link().expect_calls_from(&address)?;
        Ok(engine.add_endpoint(address))
    }

    /// Makes sure that the peer's loss is noticed, even if nothing is ever sent to it.
    pub fn watch(&self, peer: Endpoint) {
        self.lock().engine.watch(peer);
    }

    /// Sends a few bytes in standard mode by the shortest path, if everything is ready for that.
    #[inline(always)]
    pub fn try_send_tiny(&self, to: Endpoint, envelope: Envelope, block: Block) -> bool {
        let Some(mut core) = self.try_lock() else {
            return false;
        };
        core.engine.try_send_tiny(to, envelope, block)
    }

    /// Sends a short message in standard mode if that can be done at once, with no request.
    #[inline(always)]
    pub fn try_send(&self, to: Endpoint, envelope: Envelope, block: Block) -> bool {
        let is_sent = self.lock().engine.try_send_to_ring(to, envelope, block);
        // A thread may be asleep, waiting for a message from its own process.
        self.wake_waiters();
        is_sent || self.try_send_anywhere(to, envelope, block)
    }

    #[inline(never)]
    fn try_send_anywhere(&self, to: Endpoint, envelope: Envelope, block: Block) -> bool {
        self.act(|engine| engine.try_send(to, envelope, &mut block.into()))
    }

    /// Messages to one peer match in the order of these calls.
    pub fn send(
        &self,
        to: Endpoint,
        envelope: Envelope,
        buffer: Buffer,
        mode: SendMode,
        token: Option<Token>,
    ) -> Started {
        self.act(|engine| engine.send(to, envelope, buffer, mode, token))
    }

    /// Posts a receive by the shortest path, if everything is ready for that. Its token is completed
    /// later. With `may_leave` the caller would otherwise call [`Worker::receive_in_background`].
    #[inline(always)]
    pub fn try_post(
        &self,
        pattern: Pattern,
        from: Option<Endpoint>,
        block: BlockMut,
        token: Token,
        may_leave: bool,
    ) -> bool {
        let Some(mut core) = self.try_lock() else {
            return false;
        };
        (core.covers_receives() || !may_leave) && core.engine.try_post(pattern, from, block, token)
    }

    /// As [`Worker::receive`], quicker for a block of bytes. Returns the message if the receive is
    /// done at once; any other end completes the token.
    #[inline(always)]
    pub fn receive_block(
        &self,
        pattern: Pattern,
        from: Option<Endpoint>,
        block: BlockMut,
        token: Token,
    ) -> Option<Message> {
        let message = self
            .lock()
            .engine
            .receive_block(pattern, from, block, token);
        self.wake_waiters();
        message
    }

    /// Receives the oldest waiting message that `pattern` accepts, if it is all here and fits the block.
    #[inline(always)]
    pub(crate) fn try_receive(&self, pattern: Pattern, block: BlockMut) -> Option<Message> {
        self.lock().engine.try_receive(pattern, block)
    }

    /// `from` is the peer that `pattern` names, if it names one; its loss fails the receive.
    pub fn receive(
        &self,
        pattern: Pattern,
        from: Option<Endpoint>,
        buffer: Buffer,
        token: Option<Token>,
    ) -> Started {
        self.act(|engine| engine.receive(pattern, from, buffer, token))
    }

    /// The message that a receive with `pattern` would get now.
    #[inline(always)]
    pub fn probe(
        &self,
        pattern: Pattern,
        from: Option<Endpoint>,
    ) -> Result<Option<Message>, Error> {
        self.lock().engine.probe(pattern, from)
    }

    /// As [`Worker::probe`], but reserves the message for [`Worker::receive_matched`].
    #[inline(always)]
    pub fn probe_and_match(
        &self,
        pattern: Pattern,
        from: Option<Endpoint>,
    ) -> Result<Option<Matched>, Error> {
        self.lock().engine.probe_and_match(pattern, from)
    }

    /// Receives it at once, if it is all here and fits the block. Otherwise it is given back.
    #[inline(always)]
    pub fn try_receive_matched(
        &self,
        matched: Matched,
        block: BlockMut,
    ) -> Result<Message, Matched> {
        self.act(|engine| engine.try_receive_matched(&matched, block))
            .ok_or(matched)
    }

    #[inline(always)]
    pub fn message_of(&self, matched: &Matched) -> Message {
        self.lock().engine.message_of(matched)
    }

    pub fn receive_matched(
        &self,
        matched: Matched,
        buffer: Buffer,
        token: Option<Token>,
    ) -> Started {
        self.act(|engine| engine.receive_matched(matched, buffer, token))
    }

    /// Ends a receive or a send that has not matched as cancelled. Anything else goes on.
    /// A send ends with its receiver's answer, unless it needs no match and so is done.
    pub fn cancel(&self, request: Request) {
        self.act(|engine| engine.cancel(request));
    }

    /// As [`Worker::cancel`], and a send to this worker itself has had its answer on return. The lock is kept
    /// meanwhile, since a poll would give way to the progress thread.
    pub fn cancel_and_progress(&self, request: Request, handler: impl CompletionHandler) {
        let mut core = self.lock();
        core.engine.cancel(request);
        while core.engine.progress(|_, _| false) > 0 && core.engine.link().has_frames_to_self() {}
        self.run_completions(core, handler);
        self.wake_waiters();
    }

    /// Cancels the receive that was started with `token`, unless it has matched.
    pub fn cancel_receive(&self, token: Token) {
        self.act(|engine| engine.cancel_receive(token));
    }

    /// Drops the waiting messages of a context that is gone.
    pub fn drop_context(&self, context: u64) {
        self.act(|engine| engine.drop_context(context));
    }

    /// Replaces the context's revocation. It applies to the messages that wait already, too.
    pub fn set_revocation(&self, context: u64, revocation: Option<Revocation>) {
        self.act(|engine| engine.set_revocation(context, revocation));
    }

    /// Takes the worker called `name` for lost, if it is known here.
    pub fn give_up(&self, name: u64, cause: &str) {
        self.act(|engine| {
            engine
                .find_endpoint(name)
                .map(|peer| engine.give_up(peer, cause))
        });
    }

    /// Why no further frame will come from the peer.
    pub fn loss_of(&self, peer: Endpoint) -> Option<Error> {
        self.lock().engine.loss_of(peer).cloned()
    }

    /// The name of a peer that can no longer be reached, and why. Each is given once.
    pub fn next_failed_peer(&self) -> Option<(u64, Error)> {
        self.lock().engine.next_failed_peer()
    }

    /// Declines all messages that have no receive. The request ends when every send and matched
    /// receive has, after which the worker may be dropped.
    pub fn close(&self, token: Option<Token>) -> Started {
        self.act(|engine| engine.close(token))
    }

    /// Lets a request without a token go on unobserved. A flush of its scope reports a failed access.
    pub fn detach(&self, request: Request) {
        self.lock().engine.detach(request);
    }

    /// Whether a region can be pinned for RDMA.
    pub fn has_adapters(&self) -> bool {
        Address::decode(self.address()).is_ok_and(|address| !address.verbs.is_empty())
    }

    /// Runs `work` while rucx's threads touch no memory of the program's, and no peer writes any by
    /// cross-memory attach. `None` if a message that is arriving prevents that.
    pub fn while_still<R>(&self, work: impl FnOnce() -> R) -> Option<R> {
        let mut core = self.lock();
        let is_receiving = |(pending, _)| matches!(pending, Pending::Receiving { .. });
        let is_still = !core.engine.snapshot().pending.into_iter().any(is_receiving);
        let _others = stillness::lock();
        is_still.then(work)
    }

    pub fn stats(&self) -> Stats {
        self.lock().engine.stats().clone()
    }

    /// The ways of copying that timing has chosen, with each peer.
    pub(super) fn choices(&self) -> Vec<Choice> {
        let engine = &mut self.lock().engine;
        let mut choices = Vec::from_iter(engine.choices());
        choices.extend(engine.link().choices());
        choices
    }

    /// One line for each choice that timing has made.
    pub fn describe_choices(&self) -> Vec<String> {
        let mut lines = Choice::lines(self.choices());
        lines.extend((self.cadence.learnt()).map(|pauses| format!("for=spin pauses={pauses}")));
        lines
    }

    /// One line for each peer that a way was opened to.
    pub fn describe_routes(&self) -> Vec<String> {
        self.lock().engine.describe_routes()
    }

    /// All that waits now. It makes no progress.
    pub fn snapshot(&self) -> Snapshot {
        self.lock().engine.snapshot()
    }

    /// The messages that [`Worker::drop_context`] would drop, the oldest first.
    pub fn unmatched_in(&self, context: u64) -> Vec<UnexpectedInfo> {
        self.lock().engine.unmatched_in(context)
    }

    /// The label of the worker called `name`, if it is known here.
    pub fn label_of(&self, name: u64) -> Option<String> {
        let engine = &self.lock().engine;
        Some(
            engine
                .address_of(engine.find_endpoint(name)?)?
                .label
                .clone(),
        )
    }

    /// Takes in whatever lies in the links, which one poll does only for peers that are active.
    /// Completions are left for [`Worker::progress`]. No other thread may be blocked in the worker.
    pub fn read_all_links(&self) {
        let mut quiet_rounds = 0;
        for _ in 0..MAX_ROUNDS {
            let mut core = self.lock();
            core.end_sleep();
            core.run_timers(Instant::now());
            let polls = 0..=core.engine.peer_count();
            let events: usize = polls.map(|_| core.engine.progress(|_, _| false)).sum();
            quiet_rounds = if events > 0 { 0 } else { quiet_rounds + 1 };
            if quiet_rounds == QUIET_ROUNDS {
                break;
            }
        }
        self.wake_waiters();
    }
}
