//! The protocols: matching, eager and rendezvous transfers, streams, remote memory access, flow control
//! and failure.
//!
//! Nothing here makes a system call or reads a clock. A link hands frames to [`State`], which
//! queues any replies; [`Engine`] then writes those to the link.

#![forbid(unsafe_code)]

mod arrival;
mod background;
mod burst;
mod cancel;
mod closing;
mod credit;
mod declining;
mod frame;
mod landing;
mod lanes;

mod loss;
mod matching;
mod operation;
mod outbox;
mod peer;
mod pull;
mod push;
mod receive;
mod rma;
mod select;
mod send;
pub(crate) mod snapshot;
mod stream;
mod transfer;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use rucx_params::{Config, LinkKind};
use rustc_hash::FxHashMap;

use self::arrival::Arrivals;
use self::background::Deferred;
use self::cancel::ReceiveId;
use self::credit::Budget;
use self::lanes::{Failover, Lanes};
use self::matching::{PostedQueue, UnexpectedQueue};
use self::operation::Operations;
use self::peer::{Path, Peer};
use self::receive::{Receiver, Unexpected};
pub(crate) use self::rma::{Access, Observer, Place};
pub(crate) use self::select::{ProtocolTable, Tuning};
pub(crate) use self::stream::Chunk;
use crate::link::Links;
use crate::memory::MappedRange;
use crate::types::address::Address;
use crate::types::completion::{Request, Status, Token};
use crate::types::endpoint::Endpoint;
use crate::types::envelope::{Message, Revocation};
use crate::types::error::Error;
use crate::types::slab::{Slab, SlabKey};
use crate::types::statistics::Stats;

/// How often the link's slow work is done. It bounds how late a new peer is noticed.
const LINK_INTERVAL: Duration = Duration::from_micros(250);
/// A peer that leaves a transfer untouched this long is taken to be computing.
const PATIENCE: Duration = Duration::from_micros(50);

/// Everything but the link.
struct State {
    config: Config,
    peers: Vec<Peer>,
    /// A name may pass from a worker that has ended to a new one, which has another key.
    by_identity: FxHashMap<(u64, [u8; 16]), Endpoint>,
    /// The latest worker of each name.
    by_name: FxHashMap<u64, Endpoint>,
    /// Peers with something to send or copy.
    busy: Vec<Endpoint>,
    operations: Operations,
    lost: Vec<Endpoint>,
    /// Peers whose path has closed, which the caller has yet to ask for.
    newly_failed: VecDeque<Endpoint>,
    /// Peers whose path has closed, which the link has yet to learn.
    severed: Vec<Endpoint>,
    /// Peers that are waited for, and when to open a way to each.
    unwatched: VecDeque<(Endpoint, Option<Instant>)>,
    posted: PostedQueue<Receiver, ReceiveId>,
    unexpected: UnexpectedQueue,
    /// Messages that no receive has taken, including those that a probe has matched.
    held: Slab<Unexpected>,
    /// Those in matching whose senders wait for the match, by the sender and the bits of its send.
    retractable: FxHashMap<(Endpoint, u64), SlabKey>,
    /// By context.
    bars: FxHashMap<u64, Revocation>,
    /// A context that was last found to have no bar, while the worker is not closing.
    unbarred: Option<u64>,
    budget: Budget,
    /// The request to close, once made.
    closing: Option<SlabKey>,
    /// Why frames from unknown peers may be missing.
    fault: Option<Error>,
    regions: Slab<MappedRange>,
    /// Peers whose accesses may need a flush.
    accessed: Vec<Endpoint>,
    flushes: rma::Flushes,
    /// Whether this is a turn of the helper in which it leaves messages alone.
    is_restricted: bool,
    deferred: VecDeque<Deferred>,
    serves_library: bool,
    /// Peers whose streams may have something to read.
    readable: Vec<Endpoint>,
    has_newly_readable: bool,
}

impl State {
    fn endpoint_of(&mut self, address: Address) -> Endpoint {
        let identity = (address.name, address.key);
        *self.by_identity.entry(identity).or_insert_with(|| {
            let endpoint = Endpoint(self.peers.len() as u32);
            self.by_name.insert(address.name, endpoint);
            self.peers.push(Peer::new(address));
            endpoint
        })
    }
}

pub(crate) struct Engine<L> {
    lanes: Lanes<L>,
    state: State,
    link_tended: Option<Instant>,
    transfers_checked: Option<Instant>,
}

/// Whether `interval` has passed since `last`, which then becomes `now`.
fn is_due(last: &mut Option<Instant>, now: Instant, interval: Duration) -> bool {
    let due = last.is_none_or(|last| now >= last + interval);
    if due {
        *last = Some(now);
    }
    due
}

impl<L: Links> Engine<L> {
    pub fn new(link: L, config: &Config) -> Self {
        let state = State {
            config: config.clone(),
            peers: Vec::new(),
            by_identity: FxHashMap::default(),
            by_name: FxHashMap::default(),
            busy: Vec::new(),
            operations: Operations::default(),
            lost: Vec::new(),
            newly_failed: VecDeque::new(),
            severed: Vec::new(),
            unwatched: VecDeque::new(),
            posted: PostedQueue::default(),
            unexpected: UnexpectedQueue::default(),
            held: Slab::default(),
            retractable: FxHashMap::default(),
            bars: FxHashMap::default(),
            unbarred: None,
            budget: Budget::new(config.unexpected_budget),
            closing: None,
            fault: None,
            regions: Slab::default(),
            accessed: Vec::new(),
            flushes: rma::Flushes::default(),
            is_restricted: false,
            deferred: VecDeque::new(),
            serves_library: false,
            readable: Vec::new(),
            has_newly_readable: false,
        };
        Self {
            lanes: Lanes::new(link),
            state,
            link_tended: None,
            transfers_checked: None,
        }
    }

    pub fn link(&mut self) -> &mut L {
        &mut self.lanes.link
    }

    pub fn find_endpoint(&self, name: u64) -> Option<Endpoint> {
        self.state.by_name.get(&name).copied()
    }

    /// Makes a peer known. Nothing is opened until the first frame.
    pub fn add_endpoint(&mut self, address: Address) -> Endpoint {
        self.state.endpoint_of(address)
    }

    pub fn name_of(&self, peer: Endpoint) -> Option<u64> {
        Some(self.state.peers.get(peer.index())?.address.name)
    }

    /// The link of the open way to a peer.
    pub fn link_to(&self, to: Endpoint) -> Option<LinkKind> {
        let peer = &self.state.peers[to.index()];
        matches!(peer.path, Path::Open).then_some(peer.lane.kind)
    }

    /// Adapts a new engine to the safe interface. Its callers have no ranks, so a message's source is its
    /// sender's endpoint. And no peer on this host learns a buffer's address: nothing could stop it from
    /// copying there after a failure has given the buffer back.
    pub fn serve_library(&mut self) {
        self.state.serves_library = true;
    }

    /// Handles what has arrived and sends what can leave. Returns how much happened. `shortcut`
    /// may take the report of a receive that is done, and returns whether it did.
    #[inline(always)]
    pub fn progress(&mut self, shortcut: impl FnMut(Token, Message) -> bool) -> usize {
        let frames = if self.lanes.link.has_only_rings() {
            let state = &mut self.state;
            self.lanes
                .link
                .poll_rings(&mut Arrivals { state, shortcut })
        } else {
            self.poll_all_links(shortcut)
        };
        if self.state.busy.is_empty() {
            return frames;
        }
        frames + self.serve_busy_peers()
    }

    /// Out of line, so that a job on one host keeps its poll in registers.
    #[inline(never)]
    fn poll_all_links(&mut self, shortcut: impl FnMut(Token, Message) -> bool) -> usize {
        let state = &mut self.state;
        self.lanes.poll(&mut Arrivals { state, shortcut })
    }

    /// Does whatever is due at `now`. Call it every few microseconds while waiting.
    pub fn run_timers(&mut self, now: Instant) {
        self.state.catch_up();
        if is_due(&mut self.link_tended, now, LINK_INTERVAL) {
            let (state, shortcut) = (&mut self.state, |_, _| false);
            let outcome = self
                .lanes
                .run_timers(now, &mut Arrivals { state, shortcut });
            self.state.set_fault(outcome.err());
            self.open_watches(now);
        }
        if is_due(&mut self.transfers_checked, now, PATIENCE) {
            for busy in &self.state.busy {
                self.state.peers[busy.index()].check_for_stalls();
            }
        }
        self.sever();
        self.finish_closing();
    }

    /// Makes the next [`Engine::run_timers`] reach the link, which has reported work.
    pub fn hasten_link(&mut self) {
        self.link_tended = None;
    }

    /// `None` once the request has been released or reported.
    pub fn status(&self, request: Request) -> Option<Status> {
        self.state.operations.status(request.0)
    }

    /// Forgets a request that has ended, and returns how it ended.
    pub fn release(&mut self, request: Request) -> Option<Status> {
        self.state.operations.release(request.0)
    }

    pub fn detach(&mut self, request: Request) {
        self.state.operations.detach(request.0);
    }

    /// Whether something waits for a later call to send it.
    #[inline]
    pub fn has_work(&mut self) -> bool {
        (0..self.state.busy.len()).any(|index| {
            let busy = self.state.busy[index];
            self.state.peers[busy.index()].has_work() || self.is_gathering(busy)
        })
    }

    /// Whether something that has been started would wait for a later call here.
    #[inline]
    pub fn needs_progress(&mut self) -> bool {
        self.state.operations.offers_need_sender()
            || self.has_work()
            || self.lanes.link.is_connecting()
    }

    /// How many requests have yet to end, watches aside.
    pub fn awaited(&self) -> usize {
        self.state.posted.len() + self.state.operations.under_way()
    }

    /// Something that the user should know, although nothing has failed.
    pub fn next_warning(&mut self) -> Option<String> {
        let Some(Failover { peer, lane, cause }) = self.lanes.next_failover() else {
            return self.lanes.link.next_warning();
        };
        let peer = &self.state.peers[peer.index()].address.label;
        Some(format!(
            "lane {lane} to {peer} failed: {cause}; going on over the other lanes"
        ))
    }

    /// Notes how one of a peer's regions is reached. Returns whether another is reached otherwise.
    pub fn note_path(&mut self, owner: Endpoint, is_mapped: bool) -> bool {
        let paths = &mut self.state.peers[owner.index()].paths;
        paths[usize::from(is_mapped)] = true;
        *paths == [true; 2]
    }

    #[inline(always)]
    pub fn has_reports(&self) -> bool {
        !self.state.operations.reports.is_empty()
    }

    /// The next request with a token that has ended.
    #[inline(always)]
    pub fn next_report(&mut self) -> Option<(Token, Status)> {
        self.state.operations.reports.pop_front()
    }

    pub fn stats(&self) -> &Stats {
        &self.state.operations.stats
    }

    /// One line for each peer that a way was opened to.
    pub fn describe_routes(&self) -> Vec<String> {
        let open = self
            .state
            .peers
            .iter()
            .zip(0..)
            .filter(|(peer, _)| matches!(peer.path, Path::Open));
        let describe = |(peer, index): (&Peer, u32)| {
            let lanes = self
                .lanes
                .describe(Endpoint(index))
                .map_or(peer.lane.kind.to_string(), |lanes| lanes.join(", "));
            format!("reached {} over {lanes}", peer.address.label)
        };
        open.map(describe).collect()
    }

    /// The payload that waits for receives.
    #[cfg(test)]
    pub fn held_bytes(&self) -> usize {
        self.state.held.iter().map(|(_, held)| held.bytes()).sum()
    }
}
